"""What a run is to do: start afresh, or be served from a recorded one. Checks come first."""

import os
import shlex
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from anyruntime.broker.cursor import Source
from anyruntime.drivers.requirements import checked, in_file
from anyruntime.effects.modules import SPEC
from anyruntime.gate.policy import snapshot_rules
from anyruntime.gate.rules import is_pattern
from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.model.file_changes import spelled
from anyruntime.model.front_end import OnAsk
from anyruntime.model.options import GUEST_VERSION, Options
from anyruntime.model.plans import PlanApproval
from anyruntime.model.runs import RESUMABLE, Driver, RunSummary
from anyruntime.model.values import canonical
from anyruntime.store import holds, ledger, plans, runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import find_run, options_of

_OF_THE_CAGE = ("args", "programs", "mock", "unmatched", "fuel", "memory")
_FLAGS = {
    "packages": "--with",
    "env": "--env",
    "grants": "--grant",
    "guard": "--guard",
    "max_cost": "--max-cost",
    "max_mutations": "--max-mutations",
    "timeout": "--timeout",
}
"""The options that mean the same in the cage and in the sandbox."""
_ENTRY_EFFECT = 3
"""Every run opens with `kernel.boot`, `runtime.get` and its entry file's `module.resolve`."""


class Start(msgspec.Struct, frozen=True):
    """A run that is about to begin or go on: its options, and the run that serves it, if any."""

    mode: Literal["live", "resume", "replay", "fork"]
    options: Options
    source: RunSummary | None = None
    before: int | None = None
    """A fork serves the records before this seq."""
    reloads_sources: bool = False
    packages: Any = None
    """The lock for the header, once the driver has resolved it."""
    seed: str | None = None
    """A dry run's, so that applying it draws the same random numbers."""
    unless_waiting: bool = False


def fresh(store: Store, program: str, **settings: Any) -> Start:
    """`settings` are fields of Options, with `policy` for a rules file. None means unset."""
    is_spec = SPEC.fullmatch(program) and not Path(program).is_file()
    entry = None if is_spec else _entry(program)
    name = Path(program).name if entry else program
    options = Options(
        program=name, entry=entry, workspace=str(Path.cwd()), guest_version=GUEST_VERSION
    )
    options = replace(options, args_given=settings.get("args") is not None)
    if settings.get("sandbox"):
        if not entry:
            raise UsageError(f"{program} runs in the cage alone. --sandbox takes a Python file.")
        options = replace(options, driver="sandbox")
    if mock := settings.get("mock"):
        # Only the guest that made a mock's calls is sure to make the same ones.
        recorded = runs.beginning_of(store, find_run(store, mock)).guest_version
        options = replace(options, guest_version=max(recorded, 2))
    return Start("live", amended(store, options, settings))


def in_sandbox(store: Store, run: RunSummary) -> Start:
    """Start a caged run's script afresh in the sandbox, under the same rules and limits."""
    caged = options_of(store, run)
    if not (caged and caged.entry) or caged.dry_run or caged.mock:
        raise UsageError(f"{run.id} was no real run of a script here. Use `run --sandbox FILE`.")
    names = (*_FLAGS, "argv", "rules", "workspace", "queue")
    kept = {name: getattr(caged, name) for name in names}
    return fresh(store, caged.entry, sandbox=True, policy_file=caged.policy_file, **kept)


def sandbox_command(options: Options, on_ask: OnAsk) -> str:
    """The command that does what `in_sandbox` does. A rehearsal queues its writes there."""
    entry = Path(options.entry or options.program)
    is_inside = entry.is_relative_to(options.workspace)
    name = str(entry.relative_to(options.workspace) if is_inside else entry)
    words = ["anyconsole", "run", "--sandbox", f"./{name}" if name.startswith("-") else name]
    for field, flag in (*_FLAGS.items(), ("policy_file", "--policy")):
        value = getattr(options, field)
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for each in value if isinstance(value, list) else [value]:
                words += [flag, str(each)]
    if options.dry_run or options.mock or options.queue:
        words += ["--on-ask", "queue"]
    elif on_ask == "deny":
        words += ["--on-ask", "deny"]
    return shlex.join([*words, "--", *options.argv] if options.argv else words)


def foreign(store: Store, driver: Driver, program: str, **settings: Any) -> Start:
    """A run whose calls come from outside the cage. `program` is what lists call it."""
    options = Options(
        program=program, workspace=str(Path.cwd()), driver=driver, guest_version=GUEST_VERSION
    )
    return Start("live", amended(store, options, settings))


def resume(store: Store, run: RunSummary, **settings: Any) -> Start:
    options = options_of(store, run)
    if why := why_not_resumable(run, options):
        raise UsageError(f"{run.id} cannot be resumed: {why}.")
    assert options is not None
    rest_of_fork(store, run)
    if options.plan:
        options = replace(options, plan=_as_last_reviewed(store, options.plan))
    return Start("resume", amended(store, options, settings), run)


def _as_last_reviewed(store: Store, approval: PlanApproval) -> PlanApproval:
    """Heed what a review has left out or edited since the apply stopped. It approves no more."""
    planned = runs.run_called(store, approval.run)
    left_out, edits = set(approval.left_out), dict(approval.edits)
    for step in plans.steps(store, planned.no) if planned else ():
        if step.is_left_out:
            left_out.add(step.seq)
        if not step.spent_by:
            edits.pop(step.seq, None)
            edits |= {step.seq: step.edit} if step.edit else {}
    return replace(approval, left_out=sorted(left_out), edits=edits)


def rest_of_fork(store: Store, run: RunSummary) -> Source | None:
    """The parent's records, for a fork that was stopped before it went live."""
    if run.origin != "fork" or holds.unclosed(store, run.id) or ledger.open_intents(store, run.no):
        return None
    header = runs.beginning_of(store, run)
    reloads_sources = header.reloads_sources
    for record in Records(store, run.no).effects():
        if record.meta.mocked or record.is_boot:
            continue
        if not record.is_source:
            return None
        # 0.1.0 has no word of --program in the header: the entry file's record tells.
        reloads_sources = reloads_sources or record.totals.effects == _ENTRY_EFFECT
    if not (parents := runs.ancestors(store, run)):
        raise UsageError(
            f"{run.id} cannot be resumed: it was still being served from {run.parent}, "
            "which has been pruned."
        )
    return Source(Records(store, parents[-1].no), header.fork_at, reloads_sources)


def why_not_resumable(run: RunSummary, options: Options | None) -> str | None:
    if not run.abilities.can_resume:
        return _why_no_program(run)
    if options is None:
        return "it was imported. `fork` starts a run of your own from it"
    if run.is_live:
        return "it is running now. `open` shows it"
    if run.origin == "replay":
        return f"it is a replay of {run.parent}"
    if options.dry_run:
        return "it is a dry run. `apply` makes its writes"
    if options.demo:
        return "the demo's service ended with it. Start `anyconsole demo` again"
    if run.status not in RESUMABLE:
        return f"it has finished ({run.status}). `fork` starts a new run from any of its records"
    return None


def _why_no_program(run: RunSummary) -> str:
    if run.driver == "queue":
        return "it sent the queue of another run, so there is no program to run again"
    if run.driver == "sandbox":
        return "it ran in the sandbox, whose record has its requests but not all that it saw"
    caller = "an MCP client" if run.driver == "mcp" else "a wrapped agent"
    return f"its calls came from {caller} outside the cage, so there is no program to run again"


def replay(store: Store, run: RunSummary, program: str | None = None) -> Start:
    options = _inherited(store, run, program)
    # No limit may cut short what once fitted. Rules and grants stay, for a fork of the replay.
    options = replace(options, timeout=None, fuel=max(options.fuel, limits.DEFAULT_FUEL))
    return Start("replay", options, run, reloads_sources=program is not None)


def fork(
    store: Store, run: RunSummary, at: int, program: str | None = None, **settings: Any
) -> Start:
    inherited, last = _inherited(store, run, program), Records(store, run.no).last()
    if not last or not 1 <= at <= last.seq + 1:
        raise UsageError(f"{run.id} has records #1 to #{last.seq if last else 0}, so not #{at}.")
    options = amended(store, inherited, settings)
    return Start("fork", options, run, at, reloads_sources=program is not None)


def _inherited(store: Store, run: RunSummary, program: str | None) -> Options:
    if not run.abilities.can_replay:
        raise UsageError(f"{run.id} cannot be replayed or forked: {_why_no_program(run)}.")
    if run.is_live:
        raise UsageError(f"{run.id} is still running. Wait for it to end, or stop it.")
    options = options_of(store, run)
    if options is None:
        about = runs.beginning_of(store, run)
        options = Options(
            program=run.program,
            workspace=str(Path.cwd()),
            title=run.title,
            args=about.args,
            args_given=about.args_given,
            argv=about.argv,
            guest_version=about.guest_version,
        )
    # A plan was approved for one run alone.
    return replace(options, entry=_entry(program) if program else options.entry, plan=None)


def _entry(program: str) -> str:
    path = Path(program)
    if not path.is_file():
        raise UsageError(f"{program} is not a file. Give a Python file, or a spec such as name@v1.")
    return str(path.absolute())


def _check_wall(given: dict[str, Any]) -> None:
    """Refuse an option of the cage's in the sandbox, and the other way round."""
    if not given.get("sandbox"):
        if lent := [name for name in ("read", "write", "connect") if given.get(name)]:
            raise UsageError(f"--{lent[0]} lends something to the sandbox. Add --sandbox.")
    elif given.get("dry_run"):
        raise UsageError(
            "the sandbox has no dry run, since it cannot run a command again in the same way. "
            "Use --on-ask queue, which keeps its writes for you to review and `apply`."
        )
    elif caged := [name for name in _OF_THE_CAGE if name in given]:
        raise UsageError(f"--{caged[0]} is for the cage. Leave it out, or leave out --sandbox.")


def amended(store: Store, options: Options, settings: dict[str, Any]) -> Options:
    given = {name: value for name, value in settings.items() if value is not None}
    _check_wall(given)
    for name in given.keys() & {"read", "write"}:
        given[name] = [os.path.abspath(os.path.expanduser(path)) for path in given[name]]
    if policy := given.pop("policy", None):
        given["rules"] = options.rules + snapshot_rules(Path(policy))
        given["policy_file"] = os.path.abspath(policy)
    packages = [checked(each, "--with") for each in given.pop("packages", ())]
    packages += [each for file in given.pop("requirements", ()) for each in in_file(Path(file))]
    if packages:
        given["packages"] = packages
    if "programs" in given:
        if not Path(given["programs"]).is_dir():
            raise UsageError(f"--programs {given['programs']} is not a folder.")
        given["programs"] = str(Path(given["programs"]).resolve())
    if "mock" in given:
        given["mock"] = find_run(store, given["mock"]).id
    for grant in given.get("grants", ()):
        if not is_pattern(grant):
            raise UsageError(f"--grant {grant!r} must be a capability, or a prefix such as sh.*")
    options = replace(options, **given)
    if options.queue and options.dry_run:
        if given.get("queue"):
            raise UsageError("a dry run sends nothing, so it has no queue. Leave out --dry-run.")
        options = replace(options, queue=False)
    if "unmatched" in given and not options.mock:
        raise UsageError("--unmatched says what --mock RUN does with a miss; add --mock.")
    if (folder := spelled(options.workspace)) != options.workspace:
        raise UsageError(f"the name of this folder, {folder}, is not UTF-8. Rename it.")
    try:
        canonical(msgspec.structs.asdict(options) | {"plan": None})
    except (ValueError, TypeError) as error:
        raise UsageError(f"the run's args and paths must be JSON in UTF-8: {error}") from error
    return options
