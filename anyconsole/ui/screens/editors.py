"""The dialogs behind `e` and `a`. Neither has a button, so Enter can never approve."""

import json
import os
import re
import shlex
import sqlite3
import subprocess
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static, TextArea

from anyconsole.display import displayable
from anyconsole.ui import drawing
from anyconsole.ui.review import Review
from anyruntime.client import control
from anyruntime.files import read_text
from anyruntime.gate import patterns
from anyruntime.model.errors import UsageError
from anyruntime.store.runs import get_run, options_of

if TYPE_CHECKING:
    from anyconsole.ui.app import ConsoleApp


def _escaped(text: str) -> str:
    """A TextArea shows its text raw, so hidden characters go in as the file format's escapes."""

    def escape(match: re.Match[str]) -> str:
        return match[0] if displayable(match[0]) == match[0] else json.dumps(match[0])[1:-1]

    return re.sub(r"[^\n -~]", escape, text)


class Editor(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "cancel")]

    def __init__(self, review: Review, title: str, advice: str, text: str) -> None:
        super().__init__()
        self.review = review
        self._title, self._advice = title, advice
        self.area = TextArea(_escaped(text), compact=True, highlight_cursor_line=False)
        self._complaint = Static(classes="complaint")

    @property
    def console(self) -> "ConsoleApp":
        return cast("ConsoleApp", self.app)

    def compose(self) -> ComposeResult:
        palette = self.console.palette
        keys = [
            piece
            for binding in (*self.BINDINGS, *Editor.BINDINGS)
            if isinstance(binding, Binding)
            for piece in ((binding.key, palette.key), (f" {binding.description}  ", palette.faint))
        ]
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = Content(displayable(self._title))
            yield Static(Content(self._advice), classes="advice")
            yield self.area
            yield self._complaint
            yield Static(drawing.content(keys))

    def complain(self, error: Exception) -> None:
        self._complaint.update(Content(displayable(str(error))))


class PayloadEditor(Editor):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "keep", "back to the card"),
        Binding("ctrl+o", "external", "open in $EDITOR"),
    ]

    def __init__(self, review: Review) -> None:
        question = review.as_shown(review.hold).question
        advice = "Nothing is sent until you approve the edited card. *** keeps a masked value."
        text = json.dumps(question.input, indent=2, ensure_ascii=False)
        super().__init__(review, f"Edit · {question.facts.action}", advice, text)

    def on_mount(self) -> None:
        # What people change is nearly always the content, which comes last.
        last_value = re.sub(r'"?[\s\]}]*\Z', "", self.area.text).split("\n")
        self.area.cursor_location = (len(last_value) - 1, len(last_value[-1]))

    def action_keep(self) -> None:
        try:
            edited = control.parse_edit(self.area.text)
            self.review.edit(
                edited, control.check_edit(self.console.store, self.review.hold, edited)
            )
        except UsageError as error:
            self.complain(error)
        else:
            self.dismiss()

    def action_external(self) -> None:
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        # In the data folder, which no program's command can reach.
        with tempfile.TemporaryDirectory(dir=self.console.places.data) as folder:
            path = Path(folder, "payload.json")
            path.write_text(self.area.text, encoding="utf-8")
            try:
                with self.app.suspend():
                    failure = _edit(editor, path)
                if failure:
                    raise UsageError(f"{editor} failed: {failure}. Set $EDITOR, or edit here.")
                self.area.text = _escaped(read_text(path))
            except (UsageError, SuspendNotSupported) as error:
                self.complain(error)
                return
        self.action_keep()


def _edit(editor: str, path: Path) -> Exception | None:
    # Returned, not raised: an exception would leave the app suspended.
    try:
        subprocess.run([*shlex.split(editor), str(path)], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        return error
    return None


class PatternEditor(Editor):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "allow(False)", "for this run"),
        Binding("ctrl+t", "allow(True)", "save to policy.toml"),
    ]

    def __init__(self, review: Review) -> None:
        if review.hold.id in review.edits:
            raise UsageError("this call is edited, and a pattern would approve the original.")
        advice = "Approves this call, and lets later ones that match pass unasked."
        rule = patterns.propose(review.hold.question.facts)
        super().__init__(review, "Allow a pattern", advice, patterns.to_text(rule))

    def action_allow(self, is_saved: bool) -> None:
        console, hold = self.console, self.review.hold
        try:
            rule = patterns.from_text(self.area.text, "policy.toml" if is_saved else "this run")
            options = options_of(console.store, get_run(console.store, hold.run))
            places = options.places(console.places) if options and is_saved else None
            control.allow_pattern(console.store, hold, rule, places)
        except (UsageError, OSError, sqlite3.OperationalError) as error:
            self.complain(error)
        else:
            console.go_on_with(hold.run)
            self.dismiss()
