"""`anyconsole inspect`."""

import json
from pathlib import Path

import click

from anyconsole.cli.common import json_option, print_json, say
from anyconsole.display import displayable
from anyruntime.client.inspection import Inspection, inspect_effect
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object, parse

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE")


@click.command("inspect", context_settings={"allow_interspersed_args": False})
@json_option
@click.option(
    "--policy", type=click.Path(path_type=Path), metavar="FILE", help="Rules added to your own."
)
@click.option("--http", nargs=2, metavar="METHOD URL", help="Inspect a raw request.")
@click.option("--body", metavar="TEXT", help="The body of that request.")
@click.option("--sh", "command", metavar="COMMAND", help="Inspect a shell command.")
@click.option("--mcp", nargs=2, metavar="SERVER TOOL", help="Inspect a call to an MCP tool.")
@click.option("--arguments", metavar="JSON", help="The arguments of that call.")
@click.argument("words", nargs=-1, metavar="[-- TOOL ARG...]")
def inspect_command(
    as_json: bool,
    policy: Path | None,
    http: tuple[str, str] | None,
    body: str | None,
    command: str | None,
    mcp: tuple[str, str] | None,
    arguments: str | None,
    words: tuple[str, ...],
) -> None:
    """Show what a call is and what the gate would do. Nothing is executed.

    Exits 0 whatever the verdict.
    """
    if [bool(words), bool(http), command is not None, bool(mcp)].count(True) != 1:
        raise UsageError(
            "give one of `-- TOOL ARG...`, `--http METHOD URL`, `--sh COMMAND` and "
            "`--mcp SERVER TOOL`."
        )
    if arguments is not None and not mcp:
        raise UsageError("--arguments goes with --mcp.")
    if body is not None and not http:
        raise UsageError("--body goes with --http.")
    if http:
        name, payload = _request(*http, body)
    elif mcp:
        name, payload = "mcp.call", _tool_call(*mcp, arguments)
    elif words:
        name, payload = "tool.run", {"tool": words[0], "argv": list(words[1:])}
    else:
        name, payload = "sh.run", {"cmd": command}
    inspection = inspect_effect(name, payload, policy=policy)
    if as_json:
        print_json(inspection.as_json())
    else:
        _show(inspection)


def _request(method: str, url: str, body: str | None) -> tuple[str, Object]:
    if method.upper() not in _METHODS:
        raise UsageError(f"{method} is not a method; use one of {', '.join(_METHODS)}.")
    payload: Object = {"url": url}
    if body is not None:
        payload.update(body=body, headers={"content-type": _content_type(body)})
    return f"http.{method.lower()}", payload


def _tool_call(server: str, tool: str, arguments: str | None) -> Object:
    try:
        return {"server": server, "tool": tool, "arguments": parse(arguments or "{}")}
    except ValueError as error:
        raise UsageError(f"--arguments is not valid JSON: {error}") from error


def _content_type(body: str) -> str:
    try:
        parse(body)
    except ValueError:
        return "application/x-www-form-urlencoded"
    return "application/json"


def _show(it: Inspection) -> None:
    flags = [
        f"{name} = {json.dumps(flag.value, ensure_ascii=False)}{'' if flag.set else ' (default)'}"
        for name, flag in it.flags.items()
        if flag.set or flag.value not in (None, [])
    ]
    rows = [
        ("action", it.action),
        ("writes", _yes_or_no(it.side_effect)),
        ("runnable", _yes_or_no(it.runnable)),
        ("parsed", _yes_or_no(it.parsed)),
        *([("because", it.why_unparsed)] if it.why_unparsed else []),
        ("help", _yes_or_no(it.help)),
        *(("" if index else "flags", flag) for index, flag in enumerate(flags or ["none"])),
        ("class", "write" if it.effect_class == "mutate" else it.effect_class),
        ("capability", it.capability),
        ("decision", f"{it.decision} ({_why(it)})"),
        *([("hint", it.hint)] if it.hint else []),
    ]
    for label, text in rows:
        say(f"{label:<13}{displayable(text)}")
    for line in ["", *it.usage.splitlines()] if it.usage else ():
        say(displayable(line))


def _yes_or_no(fact: bool) -> str:
    return "yes" if fact else "no"


def _why(it: Inspection) -> str:
    if it.rule:
        return it.rule
    if it.help or not it.runnable:
        return "it only returns usage"
    if it.decision == "allow":
        return "no rule applies, and reads pass"
    if not it.parsed:
        return "no rule can allow an unparsed call"
    what = "writes ask" if it.effect_class == "mutate" else "a read of such a place asks"
    return f"no rule applies, and {what}"
