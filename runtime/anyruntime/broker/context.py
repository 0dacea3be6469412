"""What effects may use: the setting of a run, and its live parts."""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from anyruntime.auth.refs import environment_secrets
from anyruntime.auth.scrub import Scrubber
from anyruntime.broker.stop import Stop
from anyruntime.environment import Environment
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.values import Object
from anyruntime.store.database import Store
from anyruntime.store.journal import Journal
from anyruntime.store.runs import RunSummary

if TYPE_CHECKING:
    from anyruntime.broker.pipeline import Pipeline


T = TypeVar("T")

CELL = "main"


class Context(Environment):
    pipeline: "Pipeline"
    fuel_remaining: Callable[[], int]

    def __init__(
        self,
        environment: Environment,
        store: Store,
        run: RunSummary,
        front_end: FrontEnd,
        stop: Stop,
    ) -> None:
        vars(self).update(vars(environment))
        self.store = store
        self.run = run
        self.front_end = front_end
        self.stop = stop
        self.journal = Journal(store, run.no)
        self.scrubber = Scrubber().including(environment_secrets(self.config))
        self._services: dict[Any, Any] = {}
        self._services_lock = threading.RLock()

    def service(self, create: Callable[["Context"], T]) -> T:
        """The run's one instance of `create`. Its `close`, if any, is called as the run ends."""
        with self._services_lock:
            if create not in self._services:
                self._services[create] = create(self)
            found: T = self._services[create]
            return found

    def close(self) -> None:
        for service in reversed(list(self._services.values())):
            if hasattr(service, "close"):
                service.close()

    def elapsed_ms(self) -> int:
        return int((time.time() - self.run.started_at) * 1000)

    def envelope(self, kind: str, **fields: Any) -> Object:
        """The start of a record made at this point of the run."""
        envelope = {"kind": kind, "seq": 0, "cell": CELL, **fields}
        if spans := self.journal.open_spans:
            envelope["span"] = spans[-1].envelope["span"]
        return envelope
