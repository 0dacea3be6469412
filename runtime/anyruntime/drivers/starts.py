"""What a run is to do: start afresh, or be served from a recorded one. Checks come first."""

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
from anyruntime.model.options import EDITION, Options
from anyruntime.model.runs import RESUMABLE, Driver, RunSummary
from anyruntime.model.values import canonical
from anyruntime.store import holds, intents, runs
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import find_run, options_of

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
    options = Options(program=name, entry=entry, workspace=str(Path.cwd()), edition=EDITION)
    options = replace(options, args_given=settings.get("args") is not None)
    return Start("live", amended(store, options, settings))


def foreign(store: Store, driver: Driver, program: str, **settings: Any) -> Start:
    """A run whose calls come from outside the cage. `program` is what lists call it."""
    options = Options(program=program, workspace=str(Path.cwd()), driver=driver, edition=EDITION)
    return Start("live", amended(store, options, settings))


def resume(store: Store, run: RunSummary, **settings: Any) -> Start:
    options = options_of(store, run)
    if why := why_not_resumable(run, options):
        raise UsageError(f"{run.id} cannot be resumed: {why}.")
    assert options is not None
    rest_of_fork(store, run)
    return Start("resume", amended(store, options, settings), run)


def rest_of_fork(store: Store, run: RunSummary) -> Source | None:
    """The parent's records, for a fork that was stopped before it went live."""
    if run.origin != "fork" or holds.unclosed(store, run.id) or intents.open_intents(store, run.no):
        return None
    header = runs.beginning_of(store, run)
    reloads_sources = header.reloads_sources
    for record in Records(store, run.no).effects():
        if record.meta.mocked or record.name == "kernel.boot":
            continue
        if record.name != "module.resolve":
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
    if not run.is_program:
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
    if not run.is_program:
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
            edition=about.edition,
        )
    # A plan was approved for one run alone.
    return replace(options, entry=_entry(program) if program else options.entry, plan=None)


def _entry(program: str) -> str:
    path = Path(program)
    if not path.is_file():
        raise UsageError(f"{program} is not a file. Give a Python file, or a spec such as name@v1.")
    return str(path.absolute())


def amended(store: Store, options: Options, settings: dict[str, Any]) -> Options:
    given = {name: value for name, value in settings.items() if value is not None}
    if policy := given.pop("policy", None):
        given["rules"] = options.rules + snapshot_rules(Path(policy))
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
    if "unmatched" in given and not options.mock:
        raise UsageError("--unmatched says what --mock RUN does with a miss; add --mock.")
    try:
        canonical(msgspec.structs.asdict(options) | {"plan": None})
    except (ValueError, TypeError) as error:
        raise UsageError(f"the run's args and paths must be JSON in UTF-8: {error}") from error
    return options
