"""Letting a console see into a slow call, without that call touching the store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from anyruntime.model.glimpses import Glimpse, Kind
from anyruntime.store import glimpses
from anyruntime.store.database import Store


class Glimpses:
    """Handlers offer them, from any thread. The run's watch stores one whenever it changes."""

    def __init__(self, run_no: int) -> None:
        self._run_no = run_no
        self._offers: list[tuple[Kind, Callable[[], str]]] = []
        self._stored: Glimpse | None = None

    @contextmanager
    def offering(self, kind: Kind, look: Callable[[], str]) -> Iterator[None]:
        """`look` is called on the watch's thread, and must give scrubbed text."""
        self._offers.append((kind, look))
        try:
            yield
        finally:
            self._offers.remove((kind, look))

    def publish(self, store: Store) -> None:
        glimpse = None
        for kind, look in self._offers[:1]:
            after, text = glimpses.last_seq(store, self._run_no), look()
            # While the offer stands, the call's own record cannot be the last one yet.
            if text and (kind, look) in self._offers:
                glimpse = Glimpse(kind, text.encode(errors="replace").decode(), after)
        self._put(store, glimpse)

    def withdraw(self, store: Store) -> None:
        self._put(store, None)

    def _put(self, store: Store, glimpse: Glimpse | None) -> None:
        if glimpse != self._stored:
            glimpses.put(store, self._run_no, glimpse)
            self._stored = glimpse
