"""What the detail pane shows of a whole run: how it ended, its receipt and its cost."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from anyconsole.ui.details import RecordDetails
from anyconsole.ui.widgets.outline import Node
from anyconsole.views import figures, labels, wording
from anyconsole.views.receipt import receipt
from anyruntime.client import Client
from anyruntime.client.traces import Trace
from anyruntime.model.runs import RunSummary

_SURVEYED_AT_ONCE = 5_000
_GIST = 130
"""So much of an error leaves the receipt in sight on a small screen."""


class SummaryPage(RecordDetails):
    """Makes the outline of a whole run, or of one of its records."""

    def of_run(self, client: Client, run: RunSummary) -> Iterator[Node]:
        trace, totals = client.traces.of(run), run.totals
        status = labels.run_state(run, client.holds.pending_runs().values())
        mark, style = self.palette.status(status)
        state = f"{mark} {status} · {figures.duration(run.elapsed_ms)}"
        yield self.fact("status", " · ".join([state, *figures.run_tally(run)]), style)
        if run.parent:
            yield self.fact(run.origin, f"of {run.parent}")
        last = trace.last()
        closing = last if last and last.is_closing and not run.is_live else None
        error = closing.error if closing and run.status != "parked" else None
        if error:
            yield self.fact("error", labels.compact(wording.failure(error), _GIST), style)
        is_small = totals.writes + totals.denied + totals.errors < _SURVEYED_AT_ONCE
        yield self.section("Receipt", lambda: self.lines(receipt(trace)), is_open=is_small)
        if error and (error.traceback or error.differences or len(str(error)) > _GIST):
            yield from self.error(error)
        if closing and closing.brief_output is not None:
            yield self.section(
                "Value",
                lambda: self.body(trace.as_json(closing)["value"]),
                is_open=closing.output_bytes < _SURVEYED_AT_ONCE,
            )
        if price := figures.cost(totals):
            is_small = totals.effects < _SURVEYED_AT_ONCE
            yield self.section("Cost by turn", partial(self._turns, trace), price, is_open=is_small)
        yield self.section("Started", partial(self._start, client, run), _when(run), is_open=False)

    def _turns(self, trace: Trace) -> Iterator[Node]:
        for number, turn in enumerate(trace.stats()["turns"], 1):
            tokens = f"{turn['in']:,} in · {turn['cacheRead']:,} cached · {turn['out']:,} out"
            yield self.fact(f"turn {number}", f"{figures.spent(turn['costUsd'])} · {tokens}")

    def _start(self, client: Client, run: RunSummary) -> Iterator[Node]:
        yield self.fact("id", run.id)
        yield from self.body({"args": client.runs.args(run)})


def _when(run: RunSummary) -> str:
    return f"{datetime.fromtimestamp(run.started_at):%Y-%m-%d %H:%M:%S}"
