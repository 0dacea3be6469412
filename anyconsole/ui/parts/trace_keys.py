"""The keys that find, fold and copy things in a trace."""

import json
import mimetypes
from typing import Literal

from anyconsole.ui.messages import (
    Copy,
)
from anyconsole.ui.parts import ScreenPart
from anyconsole.ui.parts.run_keys import saver
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.widgets.base import QuestionLine
from anyconsole.ui.widgets.outline import NodeTree
from anyconsole.ui.widgets.trace_tree import TraceTree
from anyconsole.views.curl import as_curl
from anyruntime.client import Client
from anyruntime.model.errors import UsageError
from anyruntime.model.values import Object, blob_refs

_MOST_MATCHES = 2_000
_RESULT_FIELDS = ("output", "text", "value")


class TraceKeys(ScreenPart):
    """Works on the tree, or on the details beside it when those have the focus."""

    def __init__(
        self, session: ConsoleSession, line: QuestionLine, tree: TraceTree, detail: NodeTree
    ) -> None:
        self.session, self.line, self.tree, self.detail = session, line, tree, detail

    @property
    def _focused(self) -> object:
        return self.tree.screen.focused

    def _fold(self, folded: bool | None) -> None:
        (self.detail if self._focused is self.detail else self.tree).set_folded(folded)

    def action_toggle_fold(self) -> None:
        self._fold(None)

    def action_fold(self) -> None:
        self._fold(True)

    def action_unfold(self) -> None:
        self._fold(False)

    def action_fold_all(self) -> None:
        self.tree.toggle_all()

    def action_follow(self) -> None:
        self.tree.toggle_following()

    def action_cycle_filter(self) -> None:
        if self.tree.filter_name == "Writes only":
            self.tree.show_only("Errors only", self.tree.errors)
        elif self.tree.filter_name:
            self.tree.show_all()
        else:
            self.tree.show_only("Writes only", "writes")

    def step_back(self) -> bool:
        if is_filtered := bool(self.tree.filter_name) and self._focused is self.tree:
            self.tree.show_all()
        return is_filtered

    def action_toggle_upkeep(self) -> None:
        self.tree.toggle_upkeep()

    def _jump(self, noun: Literal["writes", "errors"], *, backwards: bool = False) -> None:
        if not self.tree.jump(self.tree.errors if noun == "errors" else noun, backwards=backwards):
            self.session.say(f"This run has no {noun}.")

    def action_next_write(self) -> None:
        self._jump("writes")

    def action_previous_write(self) -> None:
        self._jump("writes", backwards=True)

    def action_next_error(self) -> None:
        self._jump("errors")

    def action_previous_error(self) -> None:
        self._jump("errors", backwards=True)

    def action_go_to(self) -> None:
        self.line.ask("Record number", self._go_to)

    def _go_to(self, text: str) -> None:
        digits = text.strip().lstrip("#").replace(",", "")
        record = (
            self.tree.trace.at(int(digits)) if digits.isdecimal() and len(digits) < 18 else None
        )
        if record is None:
            raise UsageError(f"this run has no record #{digits}.")
        self.tree.go_to(record)

    def action_find(self) -> None:
        self.line.ask("Search this run", self._find)

    def _find(self, text: str) -> None:
        if text.lstrip().startswith("#") and text.strip()[1:].isdecimal():
            self._go_to(text)
            return
        run, is_closing = self.tree.run, self.session.closing.is_set

        def find(client: Client) -> list[int]:
            hits = client.history.search(text, run=run, limit=_MOST_MATCHES, should_stop=is_closing)
            return [hit.record.seq for hit in hits]

        def show(seqs: list[int]) -> None:
            count = f"the last {len(seqs):,}" if len(seqs) == _MOST_MATCHES else f"{len(seqs):,}"
            self.tree.show_only(f"Matches for {text} ({count})", seqs)
            self.tree.to_first()

        if text.strip():
            self.session.in_background(find, show)

    def _record(self) -> Object:
        if self.tree.selected is None or self.tree.is_at_card:
            raise UsageError("no record is selected. Move the cursor to one.")
        return self.tree.trace.as_json(self.tree.selected)

    def _copy(self, text: str) -> None:
        self.session.post(Copy(text))
        self.session.say(f"Copied {len(text):,} characters.")

    def action_copy_value(self) -> None:
        with self.session.reporting():
            line = self.detail.selected if self._focused is self.detail else None
            if line and line.node.value is not None:
                value = line.node.value
            else:
                record = self._record()
                value = next((record[name] for name in _RESULT_FIELDS if name in record), None)
                value = record if value is None else value
            is_text = isinstance(value, str)
            self._copy(value if is_text else json.dumps(value, indent=2, ensure_ascii=False))

    def action_copy_curl(self) -> None:
        with self.session.reporting():
            self._copy(as_curl(self._record()))

    def action_save_blob(self) -> None:
        with self.session.reporting():
            line = self.detail.selected if self._focused is self.detail else None
            record = self._record()
            places = [line and line.node.value, record.get("output"), record]
            if (ref := next(blob_refs(places), None)) is None:
                raise UsageError("this record holds no blob.")
            self.session.client.traces.require_blob(ref)
            self.line.ask(
                "File to save the blob to",
                saver(self.session, lambda client: client.traces.read_blob(ref)),
                f"blob-{ref['__blob'][7:15]}{mimetypes.guess_extension(ref['mime']) or ''}",
            )
