"""What the detail pane shows of a whole run: how it ended, its receipt and its cost."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from anyconsole.ui.details import RecordDetails
from anyconsole.ui.widgets.outline import Node
from anyconsole.views import figures, labels
from anyconsole.views.receipt import receipt
from anyruntime.analysis.stats import run_stats
from anyruntime.model.runs import RunSummary
from anyruntime.store import holds
from anyruntime.store.database import Store
from anyruntime.store.records import Records
from anyruntime.store.runs import header_of

_SURVEYED_AT_ONCE = 5_000


class SummaryPage(RecordDetails):
    def of_run(self, store: Store, run: RunSummary) -> Iterator[Node]:
        records, totals = Records(store, run.no), run.totals
        status = labels.run_state(run, holds.pending_runs(store).values())
        mark, style = self.palette.status(status)
        state = f"{mark} {status} · {figures.duration(run.elapsed_ms)}"
        yield self.fact("status", " · ".join([state, *figures.tally(totals)]), style)
        if run.parent:
            yield self.fact(run.origin, f"of {run.parent}")
        last = records.last()
        closing = last if last and last.kind == "cell" and not run.is_live else None
        if closing and closing.error and run.status != "parked":
            yield from self.error(closing.error)
        is_small = totals.writes + totals.denied + totals.errors < _SURVEYED_AT_ONCE
        yield self.section("Receipt", lambda: self.lines(receipt(store, run)), is_open=is_small)
        if closing and closing.brief_output is not None:
            yield self.section(
                "Value",
                lambda: self.body(records.record(closing)["value"]),
                is_open=closing.output_bytes < _SURVEYED_AT_ONCE,
            )
        if price := figures.cost(totals):
            is_small = totals.effects < _SURVEYED_AT_ONCE
            yield self.section(
                "Cost by turn", partial(self._turns, store, run), price, is_open=is_small
            )
        yield self.section("Started", partial(self._start, store, run), _when(run), is_open=False)

    def _turns(self, store: Store, run: RunSummary) -> Iterator[Node]:
        for number, turn in enumerate(run_stats(store, run)["turns"], 1):
            tokens = f"{turn['in']:,} in · {turn['cacheRead']:,} cached · {turn['out']:,} out"
            yield self.fact(f"turn {number}", f"{figures.spent(turn['costUsd'])} · {tokens}")

    def _start(self, store: Store, run: RunSummary) -> Iterator[Node]:
        yield self.fact("id", run.id)
        yield from self.body({"args": header_of(store, run)["run"].get("args")})


def _when(run: RunSummary) -> str:
    return f"{datetime.fromtimestamp(run.started_at):%Y-%m-%d %H:%M:%S}"
