"""What `q` asks while a run of this console is making writes."""

import time

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.session import ConsoleSession
from anyconsole.ui.textual_internals import textual_name
from anyconsole.ui.theming import palette_of
from anyconsole.ui.widgets.base import Bar, caption, clickable
from anyconsole.views import figures, labels, wording
from anyruntime.model.runs import RunSummary

_POLL_SECONDS = 0.1


def writing_runs(session: ConsoleSession) -> list[RunSummary]:
    """The runs that leaving would stop in the middle of their writes, or end for good."""
    found = ((own, session.client.runs.get(own.run.id)) for own in session.own_runs.unended())
    return [
        run
        for own, run in found
        if own.is_writing or (run.sent and not own.is_waiting) or run.driver == "sandbox"
    ]


class LeavingDialog(ModalScreen[None], inherit_bindings=False):
    """Asks, then waits for the writes that are under way. The runs go on until it is answered."""

    def __init__(self, session: ConsoleSession) -> None:
        super().__init__()
        self._session = session
        self._text, self._keys = Static(), Bar()
        self._leaving_since: float | None = None

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            caption(dialog, "Leave?")
            yield from (self._text, self._keys)

    def on_mount(self) -> None:
        self._poll()
        self.set_interval(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        session, palette = self._session, palette_of(self)
        if self._leaving_since and not session.own_runs.unended():
            session.closing.set()
        lines: list[Pieces] = []
        for run in writing_runs(session):
            sent = f" is still running, with {figures.counted(run.sent, 'write')} so far."
            lines.append([(labels.program_name(run), palette.strong), (sent, palette.plain)])
            if run.driver == "sandbox":
                lines.append([("It is in the sandbox, so it cannot be resumed.", palette.held)])
            for intent in session.client.traces.of(run).unsettled_writes()[:3]:
                lines.append([(f"◆ under way: {wording.of_intent(intent)}"[:200], palette.mutate)])
        advice = "Leaving lets a write that is under way end, then stops the run."
        if self._leaving_since:
            advice = "Waiting for that to end. If you cut it off, its outcome stays unknown."
        elif not lines:
            advice = "No run is writing any more."
        self._text.update(
            Content("\n").join(map(drawing.content, [*lines, [(advice, palette.faint)], []]))
        )
        keys: Pieces = []
        for key_id, word in self._choices().items():
            click = clickable(key_id)
            keys += [(session.keymap.shown(key_id), palette.key + click)]
            keys += [(f" {word}  ", palette.plain + click)]
        self._keys.show((keys, []))

    def _choices(self) -> dict[str, str]:
        if self._leaving_since:
            return {"stop": "cut it off"}
        return {"approve": "leave", "deny": "stay"}

    def on_key(self, event: events.Key) -> None:
        event.stop()
        for key_id in ("approve", "leave", "deny", "back", "stop"):
            if event.key in map(textual_name, self._session.keymap.keys(key_id)):
                is_ctrl_c_again = self._leaving_since and event.key == "ctrl+c"
                self._press("stop" if is_ctrl_c_again else key_id)

    def on_bar_key_clicked(self, click: Bar.KeyClicked) -> None:
        self._press(click.key_id)

    def _press(self, key_id: str) -> None:
        own_runs = self._session.own_runs
        if self._leaving_since:
            # A key that is held down, or a double click, must not go on to cut a write off.
            if key_id == "stop" and self._session.key_timing.was_armed(self._leaving_since):
                for own in own_runs.unended():
                    own.leave()
        elif key_id in ("approve", "leave"):
            self._leaving_since = time.monotonic()
            own_runs.begin_to_leave(patiently=True)
            self._poll()
        elif key_id in ("deny", "back") and self.is_active:
            self.dismiss()
