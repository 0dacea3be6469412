"""What an open console has its terminal put on the desktop."""

import time
from collections.abc import Iterator

from anyconsole.ui.session import Session
from anyruntime.model.notifications import Bursts, Notification


class ConsoleAlerts:
    """Tells of any run's new holds, and of the end of each run that this console started."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._events = session.client.settings.alerted_events()
        self._bursts = Bursts(session.client.holds.pending_runs())
        self._ended: set[str] = set()

    def due(self) -> list[str]:
        return [each.text for each in self._news() if each and each.event in self._events]

    def _news(self) -> Iterator[Notification | None]:
        session, client = self._session, self._session.client
        if ids := self._bursts.due(session.pending, time.monotonic()):
            holds = [hold for hold in client.holds.pending() if hold.id in ids]
            yield Notification.of_holds(client.runs.get(holds[0].run), holds) if holds else None
        for own in list(session.own_runs.by_id.values()):
            if own.result and own.run.id not in self._ended:
                self._ended.add(own.run.id)
                yield Notification.of_ending(own.run, own.result)
