"""`anyconsole trace`: list, read, search, compare, move and prune recorded runs."""

import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import click

from anyconsole.cli.common import connect, json_option, print_json, print_table, say, tell
from anyconsole.cli.completion import files, run_ids
from anyconsole.views import figures, labels
from anyconsole.views.copies import Folded, folded
from anyconsole.views.outline import PrintedTree, heading
from anyconsole.views.receipt import receipt
from anyruntime.client import Client
from anyruntime.client.system import replace_file
from anyruntime.client.traces import Trace
from anyruntime.model.errors import UsageError
from anyruntime.model.moments import parse_age
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, parse

_COUNT = click.IntRange(0, 2**31)
_TURN_COUNTS = ("in", "out", "cacheRead", "cacheWrite", "cells", "effects")

_RECEIPT_ENTRIES = 50


@click.command("ls")
@click.argument("terms", metavar="[FILTER]", nargs=-1)
@click.option("--limit", type=_COUNT, default=50, metavar="N", help="Default 50; 0 for all.")
@json_option
def ls_command(terms: tuple[str, ...], limit: int, as_json: bool) -> None:
    """List runs, newest first.

    FILTER is words from a run's program, title or id, and terms such as
    'status:parked folder:app program:triage origin:fork cost>0.10 writes>0 calls<10 age<2d'.
    folder:. is this folder.
    """
    client = connect()
    listing = client.runs.listing(" ".join(terms))
    client.runs.notice_crashes()
    found = listing.after(None, limit + 1 if limit else -1)
    shown = found[: limit or None]
    if as_json:
        print_json([client.traces.of(run).overview() for run in shown])
    elif shown:
        held = set(client.holds.pending_runs().values())
        headings = ("RUN", "STATUS", "PROGRAM", "STARTED", "TOOK", "CALLS", "WRITES", "COST")
        rows = (_run_cells(run, held) for run in shown)
        print_table((*headings, "FOLDER", "TITLE"), rows, spare=("TOOK", "CALLS", "COST"))
    else:
        say("No run matches." if terms else "There are no runs yet. Try `anyconsole demo`.")
    if len(found) > len(shown):
        tell(f"These are the newest {limit:,}; --limit 0 lists all.")


def _run_cells(run: RunSummary, held: set[str]) -> tuple[object, ...]:
    times = (figures.age(run.started_at), figures.duration(run.elapsed_ms))
    totals = (f"{run.totals.effects:,}", f"{run.sent:,}", figures.cost(run.totals))
    state, program = labels.run_state(run, held), labels.program_name(run)
    return (run.id, state, program, *times, *totals, labels.folder_name(run), labels.run_title(run))


@click.command("query")
@click.argument("pipeline")
@click.option("--coll", default="records", metavar="NAME", help="records (default), runs or blobs.")
@json_option
def query_command(pipeline: str, coll: str, as_json: bool) -> None:
    """Aggregate over every recorded run. Always prints a JSON array.

    PIPELINE is a JSON array of stages, such as
    '[{"$group": {"_id": "$effect", "calls": {"$count": {}}}}]'.
    """
    try:
        stages = parse(pipeline)
    except ValueError as error:
        raise UsageError(
            f"the pipeline is not JSON: {error}. Put it in single quotes, as in "
            """'[{"$limit": 5}]'."""
        ) from error
    print_json(connect().history.query(stages, coll))


@click.command("stats")
@click.argument("reference", metavar="RUN", shell_complete=run_ids)
@json_option
def stats_command(reference: str, as_json: bool) -> None:
    """Show a run's tokens and cost, turn by turn."""
    trace = connect().traces.find(reference)
    run, found = trace.run, trace.stats()
    if as_json:
        print_json(found)
        return
    about = (run.id, run.program, run.status, figures.duration(run.elapsed_ms))
    say(" · ".join((*about, *figures.run_tally(run))).replace("\n", " "))
    if not (found["turns"] or found["run"]["model"] or found["total"]["in"]):
        say(
            "It called no model."
            if run.abilities.can_replay and not run.totals.unpriced
            else "No call to a model is on its record."
        )
        return
    say(f"Model: {found['run']['model'] or 'unknown'}".replace("\n", " ") + "\n")
    tallies = (*enumerate(found["turns"], 1), ("total", {**found["total"], "stop": None}))
    print_table(
        (
            "TURN",
            "IN",
            "OUT",
            "CACHE READ",
            "CACHE WRITE",
            "CELLS",
            "CALLS",
            "LLM",
            "COST",
            "STOP",
        ),
        ((label, *_turn_cells(turn)) for label, turn in tallies),
    )


def _turn_cells(turn: Object) -> tuple[str, ...]:
    counts = (f"{turn[name]:,}" for name in _TURN_COUNTS)
    spent = (figures.duration(turn["llmMs"]), figures.spent(turn["costUsd"]))
    return (*counts, *spent, turn["stop"] or "")


@click.command("search")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option(
    "--run", "reference", metavar="RUN", shell_complete=run_ids, help="Look in this run only."
)
@click.option("--limit", type=_COUNT, default=50, metavar="N", help="Default 50; 0 for all.")
@json_option
def search_command(
    words: tuple[str, ...], reference: str | None, limit: int, as_json: bool
) -> None:
    """Find the records that hold every word of TEXT: newest first, and copies last."""
    client = connect()
    client.runs.notice_crashes()
    only = None if reference is None else client.runs.find(reference)
    found = client.history.search(
        " ".join(words), run=only, limit=limit + 1 if limit else -1, progress=_show_progress
    )
    hits = found[: limit or None]
    rows = [
        {
            "runId": run.id,
            "program": run.program,
            "seq": record.seq,
            "name": record.name or record.kind,
            "snippet": snippet,
            **({"copy": True} if run.is_copy(record) else {}),
        }
        for run, record, snippet in hits
    ]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(("RUN", "PROGRAM", "SEQ", "RECORD", "TEXT"), map(_hit_cells, folded(hits)))
    else:
        say("No record matches.")
    if len(found) > len(rows):
        tell(f"These are the newest {limit:,}; --limit 0 lists all.")


def _hit_cells(item: Folded) -> tuple[object, ...]:
    run, record, snippet = item.hit
    name = (record.name or record.kind) + (f" ({item.mark})" if item.mark else "")
    return (run.id, run.program, record.seq, name, snippet)


def _show_progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        line = f"Indexing: {done:,} of {total:,} runs" if done < total else ""
        click.echo(f"\r\x1b[K{line}", err=True, nl=False)


@click.group("trace", commands=[ls_command, query_command, search_command, stats_command])
def trace_command() -> None:
    """List, read, compare, export and prune recorded runs."""


def _write(pieces: Iterable[str], *, eagerly: bool = False) -> None:
    """Stream text that is already safe for a terminal. A reader that leaves is no error."""
    try:
        for piece in pieces:
            sys.stdout.write(piece)
            if eagerly:
                sys.stdout.flush()
        sys.stdout.flush()
    except BrokenPipeError:
        sys.stdout = None


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _array(items: Iterable[Object]) -> Iterator[str]:
    yield "["
    for index, item in enumerate(items):
        yield ("," if index else "") + _json(item)
    yield "]\n"


def _tree(client: Client, trace: Trace, records: Iterable[Record]) -> Iterator[str]:
    outline = PrintedTree(trace)
    yield heading(trace.run, client.plans.count_sent(trace.run)) + "\n"
    for record in records:
        yield outline.line(record) + "\n"
    yield "\n"
    for line in receipt(client.traces.find(trace.run.id), _RECEIPT_ENTRIES):
        yield line.text + "\n"


_all_option = click.option(
    "--all", "with_upkeep", is_flag=True, help="Show upkeep too: imports, clock, status and so on."
)


@trace_command.command("show")
@click.argument("reference", metavar="RUN", shell_complete=run_ids)
@click.option("--seq", type=click.IntRange(1, 2**63 - 1), metavar="N", help="Only record N, whole.")
@_all_option
@json_option
def show(reference: str, seq: int | None, with_upkeep: bool, as_json: bool) -> None:
    """Print a run's tree, then its receipt."""
    client = connect()
    trace = client.traces.find(reference)
    if seq is None:
        records = trace.each("all" if with_upkeep or as_json else "no upkeep")
        _write(_array(map(trace.as_json, records)) if as_json else _tree(client, trace, records))
    elif (record := trace.at(seq)) is None:
        last = trace.last()
        count = last.seq if last else 0
        raise UsageError(f"{trace.run.id} has records #1 to #{count}, so not #{seq}.")
    elif as_json:
        print_json([trace.as_json(record)])
    else:
        say(json.dumps(trace.as_json(record), indent=2, ensure_ascii=False))


@trace_command.command("follow")
@click.argument("reference", metavar="RUN", shell_complete=run_ids)
@_all_option
@click.option("--json", "as_json", is_flag=True, help="Print each record as a line of JSON.")
def follow(reference: str, with_upkeep: bool, as_json: bool) -> None:
    """Print a run's records as they are made, until it ends."""
    client = connect()
    trace = client.traces.find(reference)
    records = trace.follow("all" if with_upkeep or as_json else "no upkeep")
    lines = (_json(trace.as_json(record)) + "\n" for record in records)
    _write(lines if as_json else _tree(client, trace, records), eagerly=True)


@trace_command.command("diff")
@click.argument("first", metavar="A", shell_complete=run_ids)
@click.argument("second", metavar="B", shell_complete=run_ids)
@json_option
def diff(first: str, second: str, as_json: bool) -> None:
    """Show where two runs first differ, and what B added, dropped or changed."""
    from anyconsole.views.comparison import comparison, step_json
    from anyruntime.client.comparisons import align

    a, b = map(connect().traces.find, (first, second))
    steps = align(a, b)
    if as_json:
        _write(_array(step_json(a, b, step) for step in steps if step.change != "same"))
    else:
        _write(line + "\n" for line in comparison(a, b, steps))


@trace_command.command("export")
@click.argument("reference", metavar="RUN", shell_complete=run_ids)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    metavar="FILE",
    help="Write to FILE, not stdout.",
)
@click.option("--otlp", metavar="URL", help="Send it to an OpenTelemetry collector (OTLP/HTTP).")
@click.option("--bodies", is_flag=True, help="With --otlp, send payloads and prints too.")
def export(reference: str, output: Path | None, otlp: str | None, bodies: bool) -> None:
    """Print a run as JSON Lines, with its blobs."""
    if otlp is not None and output:
        raise UsageError("--otlp sends the run and -o saves it; give one of them.")
    if bodies and otlp is None:
        raise UsageError("--bodies goes with --otlp. JSON Lines always hold the bodies.")
    client = connect()
    run = client.runs.find(reference)
    if otlp is not None:
        _send(client, run, otlp, bodies)
    elif output and str(output) != "-":
        _save(output, client.history.export(run, tell))
    else:
        lines = client.history.export(run, tell)
        _write(lines)
        lines.close()


def _save(path: Path, lines: Iterable[str]) -> None:
    pieces = (line.encode("ascii") for line in lines)
    try:
        replaces = path.is_file()
        if path.exists() and (
            not replaces or path.is_relative_to("/dev/fd") or path.match("/dev/*")
        ):
            with path.open("wb") as stream:
                stream.writelines(pieces)
            return
        replace_file(Path(os.path.realpath(path)), pieces)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    if replaces:
        tell(f"Replaced {path}.")


def _send(client: Client, run: RunSummary, url: str, bodies: bool) -> None:
    from anyruntime.client.history import ExportFailed

    try:
        sent = client.history.send_to_collector(run, url, bodies=bodies)
    except ExportFailed as error:
        tell(f"Error: {error}")
        sys.exit(1)
    tell(f"Sent {figures.counted(sent, 'span')}.")


@trace_command.command("import")
@click.argument("file", metavar="FILE", shell_complete=files)
def import_(file: str) -> None:
    """Add an exported run to this store, and print its id. `-` reads stdin."""
    client = connect()
    imported = (
        client.history.import_stream(sys.stdin.buffer, "stdin")
        if file == "-"
        else client.history.import_file(Path(file))
    )
    for warning in imported.warnings:
        tell(f"Warning: {warning}")
    say(imported.run.id)


def _age(context: click.Context, option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if (seconds := parse_age(text)) is None:
        raise click.BadParameter("give a number and a unit (s, m, h, d or w), such as 30d")
    return seconds


@trace_command.command("prune")
@click.option("--older-than", callback=_age, metavar="AGE", help="Such as 30d, 12h or 2w.")
@click.option("--keep", type=click.IntRange(0), metavar="N", help="Spare the newest N runs.")
@click.option("--dry-run", is_flag=True, help="List the runs, and delete nothing.")
@json_option
def prune(older_than: float | None, keep: int | None, dry_run: bool, as_json: bool) -> None:
    """Delete old runs, but none that is live, waits for you or has an unsettled write."""
    if older_than is None and keep is None:
        raise UsageError("say what to prune: --older-than 30d, --keep 100, or both.")
    client = connect()
    runs = client.runs.prunable(older_than=older_than, keep=keep)
    if dry_run:
        summary = f"Would prune {figures.counted(len(runs), 'run')}."
    else:
        runs, freed = client.runs.prune(runs)
        summary = f"Pruned {figures.counted(len(runs), 'run')} and freed {figures.size(freed)}."
    if as_json:
        print_json([{"id": run.id, "program": run.program, "status": run.status} for run in runs])
    else:
        _write([*(heading(run) + "\n" for run in runs), summary + "\n"])
