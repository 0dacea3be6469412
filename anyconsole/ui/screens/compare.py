"""Two runs side by side, aligned step by step."""

from collections.abc import Iterator
from functools import partial

from textual.app import ComposeResult
from textual.containers import Vertical

from anyconsole.ui import drawing
from anyconsole.ui.details import SummaryPage
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.messages import (
    OpenRun,
)
from anyconsole.ui.screens.page import Page
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets import record_rows
from anyconsole.ui.widgets.base import Bar, caption
from anyconsole.ui.widgets.outline import Node, NodeTree
from anyconsole.ui.widgets.window import Listed, Window
from anyconsole.views import figures, labels, text_diffs
from anyruntime.client import Client
from anyruntime.client.comparisons import AlignedPair, align, differences
from anyruntime.model.record import Record
from anyruntime.model.runs import RunSummary

_MARKS = {"same": " ", "changed": "≠", "added": "+", "dropped": "-"}


class Steps(Window[AlignedPair]):
    """One line for each pair of records."""

    empty_text = ("Aligning…",)

    def draw(self, item: AlignedPair, width: int) -> Pieces:
        half = (width - 3) // 2
        mark = (f" {_MARKS[item.change]} ", self.palette.held)
        return [*self._side(item.a, item, half), mark, *self._side(item.b, item, half)]

    def _side(self, record: Record | None, step: AlignedPair, width: int) -> Pieces:
        if record is None:
            return drawing.fit([], width)
        palette = self.palette
        lead = [(f"{record.seq:>3} ", palette.faint), ("│ " * min(record.depth, 4), palette.guide)]
        body = record_rows.record_pieces(record, palette)
        outcome = [(f" {labels.outcome(record)}", palette.plain)] if record.kind == "effect" else []
        pieces = drawing.spread(lead + body, outcome, width)
        return [(text, palette.faint) for text, _ in pieces] if step.change == "same" else pieces


class CompareScreen(Page):
    """The aligned steps, over what differs in the selected one."""

    KIND = "compare"

    def __init__(self, session: ConsoleSession, a: RunSummary, b: RunSummary) -> None:
        self.steps = Steps()
        super().__init__(session, self.steps)
        self.runs = (a, b)
        self.detail = NodeTree(id="detail")
        self._names = Bar()
        self._pane = Vertical(self._names, self.steps, id="list-pane")
        self._all: Listed[AlignedPair] = Listed([])

    def compose_body(self) -> ComposeResult:
        yield Vertical(self._pane, self.detail, id="stack")

    def on_mount(self) -> None:
        a, b = self.runs

        def aligned(client: Client) -> list[AlignedPair]:
            steps = align(client.traces.of(a), client.traces.of(b))
            return [step for step in steps if step.change != "same" or _is_worth_a_row(step.a)]

        self.session.in_background(aligned, self._show)

    def _show(self, steps: list[AlignedPair]) -> None:
        self.steps.source = self._all = Listed(steps)
        changes = [step for step in steps if step.change != "same"]
        caption(self._pane, "Comparison", figures.counted(len(changes), "difference"))
        self.steps.select(changes[0] if changes else None)

    def poll(self, is_changed: bool) -> None:
        palette, half = self.palette, (self.steps.size.width - 5) // 2
        names = [
            drawing.fit(
                [
                    (f"  {side} ", palette.key),
                    (f"{labels.program_name(run)} · {run.id}", palette.plain),
                ],
                half + 3,
            )
            for side, run in zip("AB", self.runs, strict=True)
        ]
        self._names.show((names[0] + names[1], []))
        super().poll(is_changed)

    def on_window_moved(self, message: Steps.Moved) -> None:
        if message.window is self.steps:
            self.restyle()

    def restyle(self) -> None:
        if step := self.steps.selected:
            words = {"added": "Only in B", "dropped": "Only in A"}
            caption(self.detail, words.get(step.change, step.change.capitalize()))
            self.detail.show(self._described(step))

    def _described(self, step: AlignedPair) -> Iterator[Node]:
        nodes = SummaryPage(self.palette)
        a, b = map(self.client.traces.of, self.runs)
        if step.change != "changed":
            trace, record = (a, step.a) if step.a else (b, step.b)
            yield from nodes.of(trace, record) if record else ()
        for difference in differences(a, b, step):
            if diff := text_diffs.line_diff(difference):
                yield nodes.section(difference["path"], partial(nodes.toned, diff), "- A, + B")
                continue
            pairs = (("A", "expected"), ("B", "actual"))
            sides = {side: difference[key] for side, key in pairs if key in difference}
            yield nodes.section(difference["path"], partial(nodes.body, sides))

    def _jump(self, by: int) -> None:
        if (current := self.steps.selected) is None:
            return
        steps, at = self._all.items, self._all.index(current)
        ahead = (steps[(at + by * distance) % len(steps)] for distance in range(1, len(steps) + 1))
        self.steps.select(next((step for step in ahead if step.change != "same"), current))

    def action_next_change(self) -> None:
        self._jump(1)

    def action_previous_change(self) -> None:
        self._jump(-1)

    def action_open_item(self) -> None:
        if self.focused is self.detail:
            self.detail.set_folded(None)
        elif step := self.steps.selected:
            self.session.post(OpenRun(self.runs[bool(step.b)], step.b or step.a))


def _is_worth_a_row(record: Record | None) -> bool:
    """Of a step that both runs share."""
    if record is None or record.kind == "end":
        return False
    return not record.is_upkeep
