"""The start of a run that applies a dry run's plan, and why some runs have none."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anyruntime.drivers import starts
from anyruntime.drivers.starts import Start
from anyruntime.model.errors import UsageError
from anyruntime.model.plans import PlanApproval
from anyruntime.model.runs import RunSummary
from anyruntime.store import plans, runs
from anyruntime.store.database import Store

_AGAIN = "Run the program with --dry-run"


def why_no_plan(store: Store, run: RunSummary) -> str | None:
    options = runs.options_of(store, run)
    if options is None:
        return f"it was imported, and an export carries no plan. {_AGAIN} here"
    if not options.dry_run:
        applied = options.plan and f"it applies the plan of {options.plan.run}"
        return applied or f"it is not a dry run. {_AGAIN} first"
    if run.origin == "replay":
        return f"it is a replay. The plan is that of {run.parent}"
    if run.is_live:
        return "it is still running. Wait for it to end"
    if not run.is_program:
        return "its calls came from outside the cage, so there is no program to run again"
    if options.mock:
        return f"it was answered by a mock. {_AGAIN} and without --mock"
    if options.demo and not Path(options.config_folder or "/-").is_dir():
        return "the demo's service ended with it"
    if run.origin == "fork" and (why := _why_no_fork(store, run)):
        return why
    if options.edition == 1 and not plans.has_steps(store, run.no):
        return f"it was begun by anyconsole 0.1.0, which kept no plans. {_AGAIN} again"
    return None


def _why_no_fork(store: Store, run: RunSummary) -> str | None:
    parent = runs.run_called(store, run.parent or "")
    if parent is None:
        return f"it is a fork of {run.parent}, which has been pruned"
    if (options := runs.options_of(store, parent)) and options.dry_run:
        return f"it is a fork of a dry run, whose writes it takes as made. {_AGAIN} afresh"
    return None


def require_plan(store: Store, run: RunSummary) -> None:
    if why := why_no_plan(store, run):
        raise UsageError(f"{run.id} has no plan to apply: {why}.")


def check_steps(store: Store, run: RunSummary, seqs: list[int]) -> None:
    steps = plans.terms(store, run.no)
    if unknown := [seq for seq in seqs if seq not in steps]:
        listed = ", ".join(f"#{seq}" for seq in list(steps)[:20]) + ", …" * (len(steps) > 20)
        raise UsageError(f"#{unknown[0]} is no step of {run.id}, which has {listed or 'none'}.")


def apply(store: Store, run: RunSummary, approval: PlanApproval, **settings: Any) -> Start:
    """The same program, options, packages and random numbers, live. A fork is forked again."""
    require_plan(store, run)
    check_steps(store, run, approval.left_out)
    options, header = runs.options_of(store, run), runs.beginning_of(store, run)
    assert options is not None
    options = replace(starts.amended(store, options, settings), dry_run=False, plan=approval)
    if run.origin == "fork":
        parent = runs.get_run(store, run.parent or "")
        return Start("fork", options, parent, header.fork_at, header.reloads_sources)
    return Start("live", options, packages=header.packages, seed=header.seed)
