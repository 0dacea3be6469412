"""`anyconsole doctor`: what works on this machine, and the fix for what does not."""

import shutil
import sys
import textwrap
from collections.abc import Callable
from typing import Literal, NamedTuple

import click

from anyconsole import alerts
from anyconsole.cli.common import BuildProgress, connect, json_option, print_json, say
from anyconsole.views import figures
from anyruntime.client import Client
from anyruntime.model.errors import UsageError

Status = Literal["ok", "warning", "error"]

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "error": ("✗", "red")}
_LOW_DISK_BYTES = 200 * 2**20
_INDENT = 15


class Finding(NamedTuple):
    """How one check went."""

    check: str
    status: Status
    detail: str


class Limited(Exception):
    """One feature will not work. Runs that do not use it are unharmed."""


def _interpreter(client: Client) -> str:
    with BuildProgress() as progress:
        client.machine.check_interpreter(progress.show)
    return f"starts; kept in {client.places.cache}"


def _store(client: Client) -> str:
    runs, path = client.machine.check_store(), client.places.store
    if (free := client.machine.free_bytes()) < _LOW_DISK_BYTES:
        raise Limited(
            f"only {figures.size(free)} is free beside {path}, and a full disk stops "
            "every run. Free some, for example with `trace prune`."
        )
    return f"{figures.counted(runs, 'run')} in {path}"


def _config(client: Client) -> str:
    from anyconsole.ui.keys import Keymap

    Keymap(client.settings.remapped_keys())
    client.machine.check_config()
    path = client.places.config_file
    return str(path) if path.exists() else f"the defaults; yours go in {path}"


def _policy(client: Client) -> str:
    if not any(number for number, _ in client.policy.rules()):
        return "no rules: reads pass and writes ask"
    rules, warnings = client.policy.check()
    if warnings:
        raise Limited(f"{figures.counted(len(warnings), 'warning')}; `policy check` explains.")
    return f"{figures.counted(len(rules), 'rule')} in {client.places.policy_file}"


def _catalogs(client: Client) -> str:
    return ", ".join(catalog["id"] for catalog in client.catalogs.listing())


def _mcp(client: Client) -> str:
    if problems := list(client.mcp.problems()):
        raise Limited(" ".join(problems))
    return ", ".join(client.mcp.names()) or "no servers are configured"


def _themes(client: Client) -> str:
    from anyconsole.ui.theming import find_themes

    themes = find_themes(client.places.themes)
    if themes.faults:
        raise Limited("\n".join(themes.faults))
    return ", ".join(themes.by_name)


def _keyring(client: Client) -> str:
    if problem := client.machine.keyring_problem():
        raise Limited(f"{problem} Until then, keys come from variables and a grant lasts one run.")
    return "answers"


def _browser(client: Client) -> str:
    if name := client.machine.browser():
        return name
    raise Limited(
        "none was found. Set $BROWSER, or open the consent URL on any machine and paste the "
        "final address back."
    )


def _proxy(client: Client) -> str:
    if skipped := client.machine.check_proxy():
        entries = ", ".join(map(ascii, skipped))
        raise Limited(f"NO_PROXY skips {entries}; write a domain, an address or a range.")
    return "the proxy and CA settings can be used"


def _notify(client: Client, *, sends: bool = False) -> str:
    channels, faults = client.machine.check_notifiers(sends=sends)
    if faults:
        raise Limited(" ".join(faults))
    if not channels:
        return "by the terminal alone; [notify] in config.toml adds a command or Apprise"
    counted = figures.counted(channels, "channel")
    return f"a test went to {counted}" if sends else f"{counted}; `doctor --notify` sends a test"


def _try_notifiers(client: Client) -> str:
    return _notify(client, sends=True)


def _shell(client: Client) -> str:
    if problem := client.machine.confinement_problem():
        raise Limited(f"commands run unconfined: {problem}")
    return "commands are confined by bubblewrap"


def _sandbox(client: Client) -> str:
    if problem := client.machine.sandbox_problem():
        raise Limited(problem)
    return "starts, with a network of its own"


_CHECKS: dict[str, Callable[[Client], str]] = {
    "interpreter": _interpreter,
    "store": _store,
    "config": _config,
    "policy": _policy,
    "catalogs": _catalogs,
    "mcp": _mcp,
    "themes": _themes,
    "keyring": _keyring,
    "browser": _browser,
    "proxy": _proxy,
    "shell": _shell,
    "sandbox": _sandbox,
    "notify": _notify,
}


def _examine(check: str, look: Callable[[Client], str], client: Client) -> Finding:
    try:
        return Finding(check, "ok", look(client))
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
@click.option("--notify", is_flag=True, help="Send a test notification to each channel.")
@json_option
def doctor_command(notify: bool, as_json: bool) -> None:
    """Check this machine and your files, with a fix for each fault.

    Exits 1 if something would stop a run. A warning limits one feature, and exits 0.
    """
    client = connect()
    findings = []
    if notify and sys.stderr.isatty():
        click.echo(alerts.sequence("a test from doctor"), nl=False, err=True, color=True)
    for check, look in (_CHECKS | {"notify": _try_notifiers} if notify else _CHECKS).items():
        findings.append(_examine(check, look, client))
        if not as_json:
            _show(findings[-1])
    if as_json:
        print_json([finding._asdict() for finding in findings])
    sys.exit(any(finding.status == "error" for finding in findings))
