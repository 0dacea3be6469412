"""The keys that find, fold and copy things in a trace."""

import json
import mimetypes

from anyconsole.ui.screens.acting import save_new
from anyconsole.ui.screens.page import Page
from anyconsole.ui.widgets.outline import Outline
from anyconsole.ui.widgets.trace_tree import ERRORS, WRITES, TraceTree
from anyconsole.views.curl import as_curl
from anyruntime.analysis import search
from anyruntime.model.errors import UsageError
from anyruntime.model.record import OUTPUT_FIELD
from anyruntime.model.values import Object, blob_refs
from anyruntime.store.database import Store

_MOST_MATCHES = 2_000


class Browsing(Page):
    trace: TraceTree
    detail: Outline

    def _fold(self, folded: bool | None) -> None:
        (self.detail if self.focused is self.detail else self.trace).set_folded(folded)

    def action_toggle_fold(self) -> None:
        self._fold(None)

    def action_fold(self) -> None:
        self._fold(True)

    def action_unfold(self) -> None:
        self._fold(False)

    def action_fold_all(self) -> None:
        self.trace.toggle_all()

    def action_follow(self) -> None:
        self.trace.toggle_following()

    def action_cycle_filter(self) -> None:
        if self.trace.filter_name == "Writes only":
            self.trace.show_only("Errors only", ERRORS)
        elif self.trace.filter_name:
            self.trace.show_all()
        else:
            self.trace.show_only("Writes only", WRITES)

    def action_back(self) -> None:
        if self.trace.filter_name and self.focused is self.trace:
            self.trace.show_all()
        else:
            super().action_back()

    def _jump(self, where: str, what: str, *, backwards: bool = False) -> None:
        if not self.trace.jump(where, backwards=backwards):
            self.console.say(f"This run has no {what}.")

    def action_next_write(self) -> None:
        self._jump(WRITES, "writes")

    def action_previous_write(self) -> None:
        self._jump(WRITES, "writes", backwards=True)

    def action_next_error(self) -> None:
        self._jump(ERRORS, "errors")

    def action_previous_error(self) -> None:
        self._jump(ERRORS, "errors", backwards=True)

    def action_go_to(self) -> None:
        self.ask("Record number", self._go_to)

    def _go_to(self, text: str) -> None:
        digits = text.strip().lstrip("#").replace(",", "")
        row = (
            self.trace.records.row(int(digits)) if digits.isdecimal() and len(digits) < 18 else None
        )
        if row is None:
            raise UsageError(f"this run has no record #{digits}.")
        self.trace.go_to(row)

    def action_find(self) -> None:
        self.ask("Search this run", self._find)

    def _find(self, text: str) -> None:
        if text.lstrip().startswith("#") and text.strip()[1:].isdecimal():
            self._go_to(text)
            return
        run_no = self.trace.records.run_no

        def find(store: Store) -> list[int]:
            search.catch_up(store, self.console.is_closing)
            hits = search.search(store, text, run_no=run_no, limit=_MOST_MATCHES)
            return [hit.row.seq for hit in hits]

        def show(seqs: list[int]) -> None:
            count = f"the last {len(seqs):,}" if len(seqs) == _MOST_MATCHES else f"{len(seqs):,}"
            where = "seq IN (SELECT value FROM json_each(?))"
            self.trace.show_only(f"Matches for {text} ({count})", where, json.dumps(seqs))
            self.trace.to_first()

        if text.strip():
            self.console.in_background(find, show)

    def _record(self) -> Object:
        if self.trace.selected is None:
            raise UsageError("no record is selected.")
        return self.trace.records.record(self.trace.selected)

    def action_copy_value(self) -> None:
        with self.reporting():
            line = self.detail.selected if self.focused is self.detail else None
            if line and line.node.value is not None:
                value = line.node.value
            else:
                record = self._record()
                value = record.get(OUTPUT_FIELD.get(record["kind"], "output"))
                value = record if value is None else value
            is_text = isinstance(value, str)
            self.console.copy(value if is_text else json.dumps(value, indent=2, ensure_ascii=False))

    def action_copy_curl(self) -> None:
        with self.reporting():
            self.console.copy(as_curl(self._record()))

    def action_save_blob(self) -> None:
        with self.reporting():
            line = self.detail.selected if self.focused is self.detail else None
            record = self._record()
            places = [line and line.node.value, record.get("output"), record]
            if (ref := next(blob_refs(places), None)) is None:
                raise UsageError("this record holds no blob.")
            self.store.blobs.path(ref["__blob"])
            self.ask(
                "File to save the blob to",
                lambda name: self.console.in_background(
                    lambda store: save_new(name, store.blobs.pieces(ref["__blob"])),
                    self.console.say,
                ),
                f"blob-{ref['__blob'][7:15]}{mimetypes.guess_extension(ref['mime']) or ''}",
            )
