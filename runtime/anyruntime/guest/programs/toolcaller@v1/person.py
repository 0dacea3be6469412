"""The person's side of a chat: mail from them, messages and a status line to them."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anyruntime.guest.door import EffectError
    from anyruntime.guest.facades import Bao, Mailbox
    from anyruntime.guest.spans import span

    bao: Bao
    mailbox: Mailbox


class Person:
    """Whoever the agent works for, reached through the mailbox and the trace."""

    def __init__(self) -> None:
        self.unread: list[str] = []
        """What they said that the model has not been given yet."""
        self._wants_stop = False
        self._refused: set[str] = set()

    @property
    def has_interrupted(self) -> bool:
        return self._wants_stop or bool(self.unread)

    def show(self, role: str, text: str) -> None:
        with span("chat.message", input={"role": role, "text": text}):
            pass

    def status(self, line: str) -> None:
        self._if_granted(bao.status, line)

    def says(self, text: str) -> None:
        self.show("user", text)
        self.unread.append(text)
        self._wants_stop = False

    def check(self) -> None:
        self._receive(self._if_granted(mailbox.drain) or [])

    def wait(self) -> bool:
        """Block until they say something. False if they end the chat instead."""
        self.status("Waiting for your message")
        while not self.has_interrupted:
            self._receive(mailbox.drain(wait=True))
        return bool(self.unread)

    def take_unread(self) -> list[str]:
        texts, self.unread = self.unread, []
        return texts

    def take_stop(self) -> bool:
        wanted, self._wants_stop = self._wants_stop, False
        return wanted

    def _receive(self, items: list[dict[str, Any]]) -> None:
        for item in items:
            if item["kind"] == "break":
                self._wants_stop = True
            elif item.get("text", "").strip():
                self.says(item["text"])

    def _if_granted(self, action: Any, *args: object) -> Any:
        """A task can be done without a status line or mail, so one refusal of either is enough."""
        if action.__name__ not in self._refused:
            with suppress(EffectError):
                return action(*args)
            self._refused.add(action.__name__)
        return None
