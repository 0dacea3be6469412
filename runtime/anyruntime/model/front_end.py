"""Whoever watches a run from its own process: a console, a terminal, a test."""

from dataclasses import dataclass
from typing import Any, Literal

from anyruntime.model.holds import Hold
from anyruntime.model.record import Record

OnAsk = Literal["park", "wait", "deny"]


@dataclass(eq=False)
class InputQuestion:
    """One wait for a line of input. The next is another, even with the same prompt."""

    prompt: str


class FrontEnd:
    """Its methods are called on the run's thread. Decisions go through the store alone."""

    takes_secrets = False
    """Whether someone can type a key or answer a consent card, as in the console."""

    takes_input = False
    """Whether someone is there to write to a program that reads its standard input."""

    can_alert = False
    """Whether it has a terminal, which `alert` can ask to get the person's attention."""

    def __init__(self, on_ask: OnAsk = "park") -> None:
        self.on_ask = on_ask
        self.prompts: dict[str, Any] = {}
        """By hold id, what takes secret input for a prompt. It never passes through the store."""
        self.question: InputQuestion | None = None
        """What the program waits to be told, while it does."""

    def held(self, hold: Hold) -> None:
        """The run has reached `hold`."""

    def alert(self, text: str) -> None:
        """Unlike the others, this is called on any thread."""

    def printed(self, text: str) -> None:
        """The program printed `text`."""

    def recorded(self, record: Record) -> None:
        """A mutate or a failed effect is on record."""

    def input_wanted(self, question: InputQuestion | None) -> None:
        """The program waits for a line, which any message will be; or with None, it has one."""
        self.question = question

    def read_stdin(self) -> bytes | None:
        """What has come on this process's standard input: None for nothing yet, b"" at its end."""
        return b""

    def notice(self, text: str) -> None:
        """The host has something to say to the person."""
