"""The relay's two ends. What they hear is posted to the run's thread, and they send from there."""

import threading
from collections.abc import Callable
from functools import partial
from typing import IO, Any

from anyruntime.auth.scrub import Scrubber
from anyruntime.call import Call
from anyruntime.drivers.switchboard import Switchboard
from anyruntime.effects.mcp import messages
from anyruntime.effects.mcp.access import Access
from anyruntime.effects.mcp.messages import Closed, Event, Hear, Link, Message
from anyruntime.effects.mcp.stdio import Outbox, read_messages
from anyruntime.model import limits
from anyruntime.model.errors import EffectError

_READ_AHEAD = 8
_FLUSH_SECONDS = 5


class Intake:
    """Lets a reader get only a few messages ahead, so that a flood starves nothing else."""

    def __init__(self, switchboard: Switchboard, handle: Hear) -> None:
        self._switchboard, self._handle = switchboard, handle
        self._room = threading.Semaphore(_READ_AHEAD)
        self._is_closed = False

    def hear(self, event: Event) -> None:
        if not self._is_closed:
            self._room.acquire()
            self._switchboard.post(partial(self._take, event))

    def _take(self, event: Event) -> None:
        self._room.release()
        self._handle(event)

    def close(self) -> None:
        self._is_closed = True
        self._room.release(_READ_AHEAD)


class ClientEnd:
    """The client's pipes. No key gets through to it."""

    def __init__(
        self,
        pipes: tuple[IO[bytes], IO[bytes]],
        intake: Intake,
        scrubber: Scrubber,
        fail: Callable[[str], None],
    ) -> None:
        self._input, self._intake, self._scrubber, self._fail = pipes[0], intake, scrubber, fail
        self._outbox = Outbox(pipes[1], partial(intake.hear, Closed("the client left")))

    def open(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        try:
            why = read_messages(self._input, messages.from_client, self._intake.hear)
        except OSError:
            why = None
        if why:
            self._fail(f"the client {why}")
        else:
            self._intake.hear(Closed("the client left"))

    def send(self, message: Message) -> None:
        if not self._outbox.put(self._scrubber.json(message.text)):
            size = limits.MCP_BACKLOG_BYTES // limits.MIB
            self._fail(f"the server sends faster than the client reads, and is {size} MiB ahead")

    def close(self) -> None:
        self._intake.close()
        self._outbox.close(_FLUSH_SECONDS)


class ServerEnd:
    """The link to the server, with the headers that each message needs on it."""

    def __init__(self, access: Access, intake: Intake, upkeep: Call[Any]) -> None:
        """A token that is refreshed for anything but a tool's call is refreshed for `upkeep`."""
        self.access, self._intake, self._upkeep = access, intake, upkeep
        self._link: Link | None = None

    def open(self, log: Callable[[str], None]) -> None:
        self._link = self.access.open(self._intake.hear, log)

    def send(self, message: Message, credentials: dict[str, str] | None = None) -> None:
        """Raises EffectError if it cannot sign in."""
        assert self._link is not None
        if credentials is None:
            credentials = self.access.credentials(self._upkeep)
        self._link.send(message, self.access.headers(message, credentials))

    def tell(self, message: Message) -> None:
        """For a message that has no answer, so that nobody can be told of a failure."""
        try:
            self.send(message)
        except EffectError:
            return

    def close(self) -> None:
        self._intake.close()
        if self._link:
            self._link.close()
