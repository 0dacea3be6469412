"""The line at the foot of a screen, in which a short question is answered."""

from collections.abc import Callable

from textual.widget import Widget
from textual.widgets import Input

from anyconsole.ui.session import Session


class QuestionLine(Input):
    """Hidden until it asks. When it closes, the focus goes back to `home`."""

    def __init__(self, session: Session, home: Widget) -> None:
        super().__init__(id="line", compact=True, select_on_focus=False)
        self.display = False
        self._session, self._home = session, home
        self._when_submitted: Callable[[str], object] | None = None
        self._when_changed: Callable[[str], object] | None = None

    def ask(
        self,
        question: str,
        when_submitted: Callable[[str], object],
        value: str = "",
        when_changed: Callable[[str], object] | None = None,
    ) -> None:
        self._when_submitted, self._when_changed = when_submitted, when_changed
        self.placeholder, self.value, self.display = question, value, True
        self.cursor_position = len(value)
        self.screen.set_focus(self)

    def close(self) -> None:
        self._when_submitted = self._when_changed = None
        self.screen.set_focus(self._home)
        self.display = False

    def on_input_changed(self, event: Input.Changed) -> None:
        if self._when_changed:
            self._when_changed(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if submit := self._when_submitted:
            self.close()
            with self._session.reporting():
                submit(event.value)
