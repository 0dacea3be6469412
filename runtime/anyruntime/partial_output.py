"""Letting a console see into a slow call, without that call touching the store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from anyruntime.model.runs import PartialKind, PartialOutput
from anyruntime.store import runs
from anyruntime.store.database import Store


class PartialOutputs:
    """Handlers offer them, from any thread. The run's watch stores one whenever it changes."""

    def __init__(self, run_no: int) -> None:
        self._run_no = run_no
        self._offers: list[tuple[PartialKind, Callable[[], str]]] = []
        self._stored: PartialOutput | None = None

    @contextmanager
    def offering(self, kind: PartialKind, look: Callable[[], str]) -> Iterator[None]:
        """`look` is called on the watch's thread, and must give scrubbed text."""
        self._offers.append((kind, look))
        try:
            yield
        finally:
            self._offers.remove((kind, look))

    def publish(self, store: Store) -> None:
        partial_output = None
        for kind, look in self._offers[:1]:
            after, text = runs.last_seq(store, self._run_no), look()
            # While the offer stands, the call's own record cannot be the last one yet.
            if text and (kind, look) in self._offers:
                partial_output = PartialOutput(kind, text.encode(errors="replace").decode(), after)
        self._put(store, partial_output)

    def withdraw(self, store: Store) -> None:
        self._put(store, None)

    def _put(self, store: Store, partial_output: PartialOutput | None) -> None:
        if partial_output != self._stored:
            runs.put_partial_output(store, self._run_no, partial_output)
            self._stored = partial_output
