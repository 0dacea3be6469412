"""The runs that this console has started, each on a thread of its own."""

import threading
from collections.abc import Callable
from typing import Any

from anyruntime.client import Client
from anyruntime.client.starts import OwnRun, Start
from anyruntime.model.front_end import FrontEnd, InputQuestion
from anyruntime.model.holds import Hold
from anyruntime.model.result import Result


class _AtTheConsole(FrontEnd):
    """Someone is there to type a key, give consent or answer `input()`."""

    takes_secrets = takes_input = True


class OwnRuns:
    """They end with the console, and only they can be handed a secret. Safe from any thread."""

    def __init__(self) -> None:
        self.by_id: dict[str, OwnRun] = {}
        self._is_leaving = False
        self._lock = threading.Lock()

    @staticmethod
    def claim(client: Client, start: Start, progress: Callable[[str], None] | None) -> OwnRun:
        return client.starts.claim(start, _AtTheConsole("wait"), progress)

    def begin(self, own: OwnRun) -> None:
        with self._lock:
            if self._is_leaving:
                own.leave()
            own.begin()
            self.by_id[own.run.id] = own

    def result(self, run_id: str) -> Result | None:
        own = self.by_id.get(run_id)
        return own.result if own else None

    def prompt(self, hold: Hold) -> Any:
        """What takes secret input for `hold`, if its run is one of these."""
        own = self.by_id.get(hold.run)
        return own.prompt(hold) if own else None

    def question(self, run_id: str) -> InputQuestion | None:
        own = self.by_id.get(run_id)
        return own.question if own else None

    def leave(self) -> None:
        """Park or interrupt every run, and wait until each is on record."""
        with self._lock:
            self._is_leaving = True
            begun = list(self.by_id.values())
        for own in begun:
            own.leave()
        for own in begun:
            own.wait()
