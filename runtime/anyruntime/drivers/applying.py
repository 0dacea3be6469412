"""The start of a run that applies a plan, and why some runs have none."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from anyruntime.drivers import starts
from anyruntime.drivers.starts import Start
from anyruntime.model.errors import UsageError
from anyruntime.model.options import Options
from anyruntime.model.plans import PlanApproval
from anyruntime.model.runs import RESUMABLE, RunSummary
from anyruntime.store import plans, runs
from anyruntime.store.database import Store

_AGAIN = "Run the program with --dry-run"


def why_no_plan(store: Store, run: RunSummary) -> str | None:
    options = runs.options_of(store, run)
    if options is None:
        return f"it was imported, and an export carries no plan. {_AGAIN} here"
    if not (options.dry_run or options.queue):
        applied = options.plan and f"it applies the plan of {options.plan.run}"
        return applied or f"it is not a dry run. {_AGAIN} or --on-ask queue first"
    if run.origin == "replay":
        return f"it is a replay. The plan is that of {run.parent}"
    if options.queue:
        return None
    if run.is_live:
        return "it is still running. Wait for it to end"
    if not run.abilities.can_replay:
        return "its calls came from outside the cage, so there is no program to run again"
    if options.mock:
        return f"it was answered by a mock. {_AGAIN} and without --mock"
    if options.demo and not Path(options.config_folder or "/-").is_dir():
        return "the demo's service ended with it"
    if run.origin == "fork" and (why := _why_no_fork(store, run)):
        return why
    if options.guest_version == 1 and not plans.has_steps(store, run.no):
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
        raise UsageError(f"#{unknown[0]} is no write of {run.id}, which has {listed or 'none'}.")


def send_queue(store: Store, run: RunSummary, approval: PlanApproval, **settings: Any) -> Start:
    """Send a run's queue. An apply that was cut short goes on, so that it asks about its intent."""
    options = runs.options_of(store, run)
    assert options is not None
    for earlier in applies_of(store, run):
        if earlier.is_live:
            raise UsageError(f"{earlier.id} is sending the queue of {run.id} now.")
        if earlier.status in RESUMABLE:
            start = starts.resume(store, earlier, **settings)
            return replace(start, options=replace(start.options, plan=approval))
    sending = Options(
        program=options.program,
        workspace=options.workspace,
        driver="queue",
        queued_by=options.driver,
        plan=approval,
        guest_version=options.guest_version,
        rules=options.rules,
        policy_file=options.policy_file,
        grants=options.grants,
        # A review shows how many writes there are, but not what a model call will cost.
        max_cost=options.max_cost,
        # No step has files, but a stand-in may be for a key in the workspace's `.env`.
        files=options.has_files or options.sandbox,
        env=options.env,
        connect=options.connect,
        servers=options.servers,
        queued_keys=options.queued_keys,
        queued_settings=options.queued_settings,
    )
    return Start("live", starts.amended(store, sending, settings))


def applies_of(store: Store, run: RunSummary) -> list[RunSummary]:
    """The runs that have applied the plan, as far as they are stored, oldest first."""
    runs.notice_crashes(store)
    found = (runs.run_called(store, each) for each in plans.applies(store, run.no))
    return [each for each in found if each]


def apply(store: Store, run: RunSummary, approval: PlanApproval, **settings: Any) -> Start:
    """The same program, options, packages and random numbers, live. A fork is forked again."""
    options, header = runs.options_of(store, run), runs.beginning_of(store, run)
    assert options is not None
    options = replace(starts.amended(store, options, settings), dry_run=False, plan=approval)
    if run.origin == "fork":
        parent = runs.get_run(store, run.parent or "")
        return Start("fork", options, parent, header.fork_at, header.reloads_sources)
    return Start("live", options, packages=header.packages, seed=header.seed)
