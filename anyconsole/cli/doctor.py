"""`anyconsole doctor`: what works on this machine, and the fix for what does not."""

import shutil
import sqlite3
import sys
import textwrap
from collections.abc import Callable
from typing import Literal, NamedTuple

import click

from anyconsole.cli.output import json_option, print_json, say
from anyconsole.cli.progress import BuildProgress
from anyconsole.views import figures
from anyruntime.model.errors import UsageError
from anyruntime.places import Places

Status = Literal["ok", "warning", "error"]

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "error": ("✗", "red")}
_LOW_DISK_BYTES = 200 * 2**20
_INDENT = 15


class Finding(NamedTuple):
    check: str
    status: Status
    detail: str


class Limited(Exception):
    """One feature will not work. Runs that do not use it are unharmed."""


def _interpreter(places: Places) -> str:
    from anyruntime.drivers.program.cage import Cage, ensure_interpreter

    with BuildProgress() as progress:
        interpreter = ensure_interpreter(places.cache, progress.show)
    cage = Cage(interpreter, seed="00", clock=0.0, fuel=10**10, memory_mib=256)
    requests: list[str] = []

    def shut_door(request: str) -> str:
        requests.append(request)
        return "!"

    cage.run("doctor", {}, shut_door)
    if not requests:
        raise UsageError(f"it loads but does not start. Delete {interpreter.path} to rebuild it.")
    return f"starts; kept in {places.cache}"


def _store(places: Places) -> str:
    from anyruntime.store.database import Store

    try:
        with Store(places) as store:
            with store.transaction():
                (runs,) = store.execute("SELECT count(*) FROM runs").fetchone()
            (verdict,) = store.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        raise UsageError(
            f"{places.store} cannot be written ({error}). End the process that holds its lock, "
            "or check the disk and the file's owner."
        ) from error
    except sqlite3.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise UsageError(
            f"{places.store} is damaged ({' '.join(verdict.split())}). Restore a copy, or save "
            "what `trace export` can still read and move it aside."
        )
    if (free := shutil.disk_usage(places.data).free) < _LOW_DISK_BYTES:
        raise Limited(
            f"only {figures.size(free)} is free beside {places.store}, and a full disk stops "
            "every run. Free some, for example with `trace prune`."
        )
    return f"{figures.counted(runs, 'run')} in {places.store}"


def _config(places: Places) -> str:
    from anyconsole.ui.keys import Keymap
    from anyruntime.auth import providers, refs
    from anyruntime.config import load_config

    config = load_config(places)
    Keymap(config.keys)
    for name in config.oauth:
        providers.find_provider(config, name)
    refs.bound_hosts(config)
    path = places.config_file
    return str(path) if path.exists() else f"the defaults; yours go in {path}"


def _policy(places: Places) -> str:
    from anyruntime.client.inspection import offline_environment
    from anyruntime.effects import rule_checks
    from anyruntime.gate.policy import user_rules

    rules = user_rules(places)
    if not rules:
        return "no rules: reads pass and writes ask"
    environment = offline_environment(places)
    rule_checks.check_rules(rules, environment)
    if warnings := list(rule_checks.warnings(rules, environment)):
        raise Limited(f"{figures.counted(len(warnings), 'warning')}; `policy check` explains.")
    return f"{figures.counted(len(rules), 'rule')} in {places.policy_file}"


def _catalogs(places: Places) -> str:
    from anyruntime.client.inspection import offline_environment

    return ", ".join(row["id"] for row in offline_environment(places).catalogs.listing())


def _themes(places: Places) -> str:
    from anyconsole.ui.theming import find_themes

    themes = find_themes(places.themes)
    if themes.faults:
        raise Limited("\n".join(themes.faults))
    return ", ".join(themes.by_name)


def _keyring(places: Places) -> str:
    from anyruntime.auth.vault import keyring_problem

    if problem := keyring_problem():
        raise Limited(f"{problem} Until then, keys come from variables and a grant lasts one run.")
    return "answers"


def _browser(places: Places) -> str:
    from anyruntime.auth.browser import browser_name

    if name := browser_name():
        return name
    raise Limited(
        "none was found. Set $BROWSER, or open the consent URL on any machine and paste the "
        "final address back."
    )


def _shell(places: Places) -> str:
    from anyruntime.effects.sh.confinement import confinement_problem

    if problem := confinement_problem():
        raise Limited(f"commands run unconfined: {problem}")
    return "commands are confined by bubblewrap"


_CHECKS: dict[str, Callable[[Places], str]] = {
    "interpreter": _interpreter,
    "store": _store,
    "config": _config,
    "policy": _policy,
    "catalogs": _catalogs,
    "themes": _themes,
    "keyring": _keyring,
    "browser": _browser,
    "shell": _shell,
}


def _examine(check: str, places: Places) -> Finding:
    try:
        return Finding(check, "ok", _CHECKS[check](places))
    except Limited as limit:
        return Finding(check, "warning", str(limit))
    except (UsageError, OSError) as error:
        return Finding(check, "error", str(error))


def _show(finding: Finding) -> None:
    mark, colour = _MARKS[finding.status]
    click.echo(f"{click.style(mark, fg=colour)} {finding.check:<{_INDENT - 2}}", nl=False)
    width = max(40, min(shutil.get_terminal_size().columns, 100) - _INDENT)
    lines = textwrap.wrap(finding.detail, width, break_long_words=False, break_on_hyphens=False)
    say(("\n" + " " * _INDENT).join(lines))


@click.command("doctor")
@json_option
def doctor_command(as_json: bool) -> None:
    """Check this machine and your files, with a fix for each fault.

    Exits 1 if something would stop a run. A warning limits one feature, and exits 0.
    """
    places = Places.find()
    findings = []
    for check in _CHECKS:
        findings.append(_examine(check, places))
        if not as_json:
            _show(findings[-1])
    if as_json:
        print_json([finding._asdict() for finding in findings])
    sys.exit(any(finding.status == "error" for finding in findings))
