"""`trace ls`, `query`, `stats` and `search`: questions about recorded runs."""

import sys

import click

from anyconsole.cli.completion import run_ids
from anyconsole.cli.connection import connect
from anyconsole.cli.output import json_option, print_json, print_table, say, tell
from anyconsole.views import figures, labels
from anyconsole.views.copies import Folded, folded
from anyruntime.model.errors import UsageError
from anyruntime.model.runs import RunSummary
from anyruntime.model.values import Object, parse

_COUNT = click.IntRange(0, 2**31)
_TURN_COUNTS = ("in", "out", "cacheRead", "cacheWrite", "cells", "effects")


@click.command("ls")
@click.argument("terms", metavar="[FILTER]", nargs=-1)
@click.option("--limit", type=_COUNT, default=50, metavar="N", help="Default 50; 0 for all.")
@json_option
def ls_command(terms: tuple[str, ...], limit: int, as_json: bool) -> None:
    """List runs, newest first.

    FILTER is words from a run's program, title or id, and terms such as
    'status:parked program:triage origin:fork cost>0.10 writes>0 effects<10 duration>5s age<2d'.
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
        headings = ("RUN", "STATUS", "PROGRAM", "STARTED", "TOOK", "EFFECTS", "WRITES", "COST")
        print_table((*headings, "TITLE"), (_run_cells(run, held) for run in shown))
    else:
        say("No run matches." if terms else "There are no runs yet. Try `anyconsole demo`.")
    if len(found) > len(shown):
        tell(f"These are the newest {limit:,}; --limit 0 lists all.")


def _run_cells(run: RunSummary, held: set[str]) -> tuple[object, ...]:
    times = (figures.age(run.started_at), figures.duration(run.elapsed_ms))
    totals = (f"{run.totals.effects:,}", f"{run.sent:,}", figures.cost(run.totals))
    state, program = labels.run_state(run, held), labels.program_name(run)
    return (run.id, state, program, *times, *totals, labels.run_title(run))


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
        say("It called no model.")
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
            "EFFECTS",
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
