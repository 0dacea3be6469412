"""`anyconsole tools`: list, lint, snapshot and draft service catalogs."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import msgspec

from anyconsole.cli.common import connect, json_option, print_json, print_table, say, tell
from anyruntime.client.system import read_text, replace_file
from anyruntime.model.errors import UsageError

Snapshot = dict[str, dict[str, Any]]
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group("tools")
def tools_command() -> None:
    """List, lint, snapshot and draft service catalogs."""


@tools_command.command("ls")
@click.argument("tool", required=False)
@json_option
def list_tools(tool: str | None, as_json: bool) -> None:
    """List the catalogs, or the actions of one TOOL."""
    catalogs = connect().catalogs
    rows = catalogs.listing() if tool is None else catalogs.commands(tool)
    if as_json:
        print_json(rows)
    elif tool is None:
        print_table(["TOOL", "SUMMARY"], ([row["id"], row["summary"]] for row in rows))
    else:
        print_table(
            ["ACTION", "CLASS", "SUMMARY"],
            ([r["action"], "write" if r["sideEffect"] else "read", r["summary"]] for r in rows),
        )


@tools_command.command()
@click.argument("files", nargs=-1, type=_FILE)
@json_option
def lint(files: tuple[Path, ...], as_json: bool) -> None:
    """Check FILES, or every installed catalog, against the tree rules. Exits 1 on a problem."""
    checked, problems = connect().catalogs.lint(files)
    if as_json:
        print_json([problem._asdict() for problem in problems])
    else:
        for problem in problems:
            say(problem.message)
        say(f"Catalogs checked: {checked}. Problems: {len(problems)}.")
    if problems:
        sys.exit(1)


@tools_command.command()
@click.argument("file", required=False, type=_FILE)
@click.option("--check", is_flag=True, help="Compare with FILE instead. Exits 1 on drift.")
def snapshot(file: Path | None, check: bool) -> None:
    """Write every action's classification to FILE, or print it."""
    current = connect().catalogs.snapshot()
    if check:
        if file is None:
            raise UsageError("name the snapshot to compare with: tools snapshot --check FILE")
        changes = list(_drift(_read_snapshot(file), current))
        say("\n".join(changes) or "No drift.")
        if changes:
            tell(f"Review these, then accept them with `anyconsole tools snapshot {file}`.")
            sys.exit(1)
        return
    # One line for each action, so that a diff shows just what changed.
    lines = (f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in current.items())
    text = "{\n" + ",\n".join(lines) + "\n}"
    if file is None:
        say(text)
        return
    if file.exists() and file.stat().st_size:
        _read_snapshot(file)  # Refuses to replace some other file.
    _write(file, text + "\n")


def _read_snapshot(path: Path) -> Snapshot:
    try:
        return msgspec.json.decode(read_text(path), type=Snapshot)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not a snapshot ({error}); name another file") from error


def _drift(before: Snapshot, after: Snapshot) -> Iterator[str]:
    for name in sorted(before.keys() | after.keys()):
        if name not in after:
            yield f"removed {name}"
        elif name not in before:
            bit = after[name].get("sideEffect")
            yield f"added {name}" + ("" if bit is None else " (write)" if bit else " (read)")
        else:
            for key in sorted(before[name].keys() | after[name].keys()):
                old, new = (json.dumps(entries[name].get(key)) for entries in (before, after))
                if old != new:
                    yield f"changed {name}: {key} {old} -> {new}"


@tools_command.command("import")
@click.argument("source", metavar="FILE|URL", type=click.Path(dir_okay=False))
@click.option("--id", "tool", help="The tool's id. Default: from the document's title.")
@click.option("--base-url", help="Default: the document's first server.")
@click.option(
    "--get-reads", is_flag=True, help="Mark GET and HEAD operations as reads, and draft inverses."
)
@click.option("--install", is_flag=True, help="Put it in your tools folder. The default for a URL.")
@click.option("-o", "--output", type=_FILE, help="Write this new file instead; - prints.")
def import_openapi(
    source: str,
    tool: str | None,
    base_url: str | None,
    get_reads: bool,
    install: bool,
    output: Path | None,
) -> None:
    """Draft a catalog from an OpenAPI or Swagger description.

    The draft of a URL is installed, and that of a FILE is printed. Every command starts as a write.
    """
    if install and output:
        raise UsageError("--install and -o both say where the draft goes; give one of them.")
    if output and output.exists():
        raise UsageError(f"{output} exists; remove it or name another file")
    client, is_url = connect(), re.match(r"https?://", source, re.IGNORECASE)
    draft = client.catalogs.draft(
        source if is_url else Path(source), tool, base_url, get_reads=get_reads
    )
    where = f"To use it, add --install, or save it in {client.places.tools}."
    if install or (is_url and not output):
        where = f"It is in use now, as {client.catalogs.install(draft)}"
    elif output and str(output) != "-":
        _write(output, draft.toml)
    else:
        say(draft.toml.rstrip("\n"))
    for reason in draft.skipped:
        tell(f"Skipped {reason}")
    for note in draft.notes:
        tell(note)
    if not get_reads:
        tell("No inverse is drafted without --get-reads, since an undo has to read first.")
    tell(f"Commands drafted: {draft.commands}. Review which of them write. {where}")


def _write(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, text.encode(), mode=0o644)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
