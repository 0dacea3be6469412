"""Telling a person that a run waits for them, or has ended."""

import sqlite3
import threading
import time
from contextlib import suppress

from anyruntime.config import Notify
from anyruntime.model.front_end import FrontEnd
from anyruntime.model.notifications import Bursts, Notification
from anyruntime.model.result import Result
from anyruntime.model.runs import RunSummary
from anyruntime.store import holds, plans
from anyruntime.store.database import Store


class Notifier:
    """Learns of one run's holds from the store, so the run's own thread never waits for it."""

    def __init__(
        self, settings: Notify, store: Store, run: RunSummary, front_end: FrontEnd
    ) -> None:
        self._settings = settings
        self._run = run
        self._front_end = front_end
        self._has_channels = bool(settings.command or settings.urls)
        self._alerts = settings.terminal and front_end.can_alert
        self._is_on = (self._has_channels or self._alerts) and run.origin != "replay"
        self._turn = threading.Lock()
        self._bursts = Bursts(self._pending(store))

    def _pending(self, store: Store) -> list[str]:
        is_wanted = self._is_on and self._front_end.on_ask != "deny"
        waiting = holds.pending_runs(store).items() if is_wanted else ()
        return [hold for hold, run in waiting if run == self._run.id]

    def look(self, store: Store) -> None:
        with self._turn:
            if self._is_on:
                self._tell_of(store, self._bursts.due(self._pending(store), time.monotonic()))

    def ended(self, result: Result, store: Store | None) -> None:
        """A run that has failed may have no store to read. Nothing here may change its result."""
        with self._turn, suppress(sqlite3.Error):
            if self._is_on:
                self._tell_of_ending(result, store)
            self._is_on = False

    def _tell_of_ending(self, result: Result, store: Store | None) -> None:
        if store and result.queued and (count := plans.waiting(store).get(self._run.no)):
            self._send(Notification.of_queue(self._run, count))
            if result.status == "ok" and "hold" in self._settings.events:
                return
        if result.status == "parked" and store:
            pending = self._pending(store)
            self._tell_of(store, self._bursts.untold(pending))
            if not pending:
                run = self._run
                text = f"{run.program} is parked, and waits for you ({run.id})"
                self._send(Notification("hold", run.id, run.program, None, None, text))
        elif notification := Notification.of_ending(self._run, result):
            self._send(notification)

    def _tell_of(self, store: Store, ids: list[str]) -> None:
        waiting = holds.pending(store, self._run.id) if ids else ()
        if chosen := [hold for hold in waiting if hold.id in ids]:
            self._send(Notification.of_holds(self._run, chosen))

    def _send(self, notification: Notification) -> None:
        if notification.event not in self._settings.events:
            return
        if self._has_channels:
            from anyruntime import notifying

            notifying.send_off(self._settings, notification)
        if self._alerts:
            self._front_end.alert(notification.text)
