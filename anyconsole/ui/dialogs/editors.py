"""The dialogs behind `e` and `a`. Neither has a button, so Enter can never approve."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static, TextArea

from anyconsole.display import displayable
from anyconsole.ui import drawing
from anyconsole.ui.hold_review import HoldReview
from anyconsole.ui.messages import (
    RunAnswered,
)
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.theming import palette_of
from anyconsole.views.trials import covered
from anyruntime.client import Client, StoreUnavailable, bodies
from anyruntime.client.holds import Edit
from anyruntime.client.system import read_text, suspending_safely
from anyruntime.model.errors import UsageError
from anyruntime.model.facts import FileAccess, ShellCommand
from anyruntime.model.trials import Coverage


def _escaped(text: str) -> str:
    """A TextArea shows its text raw, so hidden characters go in as the file format's escapes."""

    def escape(match: re.Match[str]) -> str:
        return match[0] if displayable(match[0]) == match[0] else json.dumps(match[0])[1:-1]

    return re.sub(r"[^\n -~]", escape, text)


def _is_plain(text: str) -> bool:
    return _escaped(text) == text


class Editor(ModalScreen[None]):
    """Text to edit, with a line of advice above it and any complaint below."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "cancel")]

    def __init__(
        self, session: ConsoleSession, review: HoldReview, title: str, advice: str, text: str
    ) -> None:
        super().__init__()
        self.session, self.review = session, review
        self._title, self._advice = title, advice
        self.area = TextArea(_escaped(text), compact=True, highlight_cursor_line=False)
        self.choices, self.remark = Static(), Static()
        self.choices.display = self.remark.display = False
        self._complaint = Static(classes="complaint")

    def key_words(self) -> dict[str, str]:
        every = (*self.BINDINGS, *Editor.BINDINGS)
        return {it.key: it.description for it in every if isinstance(it, Binding)}

    def compose(self) -> ComposeResult:
        palette = palette_of(self)
        keys = [
            piece
            for key, words in self.key_words().items()
            for piece in ((key, palette.key), (f" {words}  ", palette.faint))
        ]
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = Content(displayable(self._title))
            yield Static(Content(self._advice), classes="advice")
            yield self.choices
            yield self.area
            yield self.remark
            yield self._complaint
            yield Static(drawing.content(keys))

    def complain(self, error: Exception) -> None:
        self._complaint.update(Content(displayable(str(error))))


class PayloadEditor(Editor):
    """Edits what a held call will send."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "keep", "back to the card"),
        Binding("ctrl+o", "external", "open in $EDITOR"),
    ]

    def __init__(self, session: ConsoleSession, review: HoldReview) -> None:
        question = review.as_shown(review.hold).question
        advice = "Nothing is sent until you approve the edited card. *** keeps a masked value."
        text, subject = (
            json.dumps(question.input, indent=2, ensure_ascii=False),
            question.facts.subject,
        )
        holds, body = session.client.holds, None if review.is_raw else bodies.editable(question)
        self._check: Callable[[str], Edit | None] = partial(holds.check_edit, review.hold)
        # Only JSON has a way to show a hidden character. The raw view edits the other fields too.
        self._file_name = "payload.json"
        if isinstance(subject, ShellCommand) and not review.is_raw and _is_plain(subject.line):
            self._file_name, text = "command.sh", subject.line
            self._check = partial(holds.check_command, review.hold)
        elif body and (body.is_json or _is_plain(body.text)):
            self._file_name, text = "body.json" if body.is_json else "body.txt", body.text
            self._check = partial(holds.check_body, review.hold, question.input)
            advice += " This is the body; the raw view edits the URL and the headers."
        self._is_json = self._file_name.endswith(".json")
        super().__init__(session, review, f"Edit · {question.facts.action}", advice, text)

    def on_mount(self) -> None:
        # What people change is nearly always the content, which comes last.
        closing = r'"?[\s\]}]*\Z' if self._is_json else ""
        last_value = re.sub(closing, "", self.area.text).split("\n")
        self.area.cursor_location = (len(last_value) - 1, len(last_value[-1]))

    def action_keep(self) -> None:
        try:
            self.review.edit(self._check(self.area.text))
        except UsageError as error:
            self.complain(error)
        else:
            self.dismiss()

    def action_external(self) -> None:
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
        # In the data folder, which no program's command can reach.
        with tempfile.TemporaryDirectory(dir=self.session.client.places.data) as folder:
            path = Path(folder, self._file_name)
            path.write_text(self.area.text, encoding="utf-8")
            try:
                # Ctrl-Z in the editor reaches us too, and Textual would stop us mid-transaction.
                with self.app.suspend(), suspending_safely(take_over=True):
                    failure = _edit(editor, path)
                if failure:
                    raise UsageError(f"{editor} failed: {failure}. Set $EDITOR, or edit here.")
                text = read_text(path)
                if not (self._is_json or _is_plain(text)):
                    raise UsageError("it has a tab or a hidden character. Edit it in the raw view.")
                # Most editors end the last line of a file.
                ending = "" if self._is_json or self.area.text.endswith("\n") else "\n"
                self.area.text = _escaped(text.removesuffix(ending))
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
    """Edits the rule that will allow calls like the held one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "next_choice", "next", priority=True),
        Binding("ctrl+s", "allow(False)", "for this run"),
        Binding("ctrl+t", "allow(True)", "save to policy.toml"),
    ]

    def __init__(self, session: ConsoleSession, review: HoldReview) -> None:
        if review.hold.id in review.edits:
            raise UsageError("this call is edited, and a pattern would approve the original.")
        advice = "Approves this call, and lets later ones that match pass unasked."
        self._texts = session.client.holds.pattern_choices(review.hold)
        self._chosen = next(iter(self._texts))
        super().__init__(session, review, "Allow a pattern", advice, self._texts[self._chosen])
        self._is_counting = False

    def key_words(self) -> dict[str, str]:
        words = super().key_words()
        if len(self._texts) == 1:
            del words["tab"]
        if isinstance(self.review.hold.question.facts.subject, ShellCommand | FileAccess):
            words["ctrl+t"] = "for this workspace"
        return words

    def on_mount(self) -> None:
        self.remark.display, self.choices.display = True, len(self._texts) > 1
        self._draw_choices()
        self._count()

    def action_next_choice(self) -> None:
        """What was typed under one choice is still there on coming back to it."""
        labels = list(self._texts)
        self._texts[self._chosen] = self.area.text
        self._chosen = labels[(labels.index(self._chosen) + 1) % len(labels)]
        self.area.text = _escaped(self._texts[self._chosen])
        self._draw_choices()

    def _draw_choices(self) -> None:
        palette = palette_of(self)
        pieces = [
            (f"▶ {label}  ", palette.held)
            if label == self._chosen
            else (f"  {label}  ", palette.faint)
            for label in self._texts
        ]
        self.choices.update(drawing.content(pieces))

    def on_text_area_changed(self) -> None:
        self._count()

    def _count(self) -> None:
        """One count at a time, off the app's thread: a long history takes a moment."""
        self.remark.update(drawing.content([("Looking at past calls…", palette_of(self).faint)]))
        if self._is_counting:
            return
        self._is_counting, text, hold = True, self.area.text, self.review.hold

        def count(client: Client) -> Coverage | None:
            try:
                return client.policy.coverage(hold, text)
            except UsageError:  # Half typed.
                return None

        self.session.in_background(count, lambda coverage: self._show_count(text, coverage))

    def _show_count(self, text: str, coverage: Coverage | None) -> None:
        self._is_counting = False
        if not self.is_attached:
            return
        if text != self.area.text:
            self._count()
            return
        palette = palette_of(self)
        style = palette.held if coverage and coverage.denied else palette.faint
        self.remark.update(drawing.content([(covered(coverage) if coverage else "", style)]))

    def action_allow(self, is_saved: bool) -> None:
        try:
            self.session.client.holds.allow_pattern(self.review.hold, self.area.text, save=is_saved)
        except (UsageError, OSError, StoreUnavailable) as error:
            self.complain(error)
        else:
            self.session.post(RunAnswered(self.review.hold.run))
            self.dismiss()
