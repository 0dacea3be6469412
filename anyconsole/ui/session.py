"""What the screens of one open console share. They know the app only as where messages go."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from anyconsole.ui.keys import Keymap
from anyconsole.ui.messages import Message, Reload, ShowNotice
from anyruntime.client import Client, StoreUnavailable
from anyruntime.client.starts import OwnRun, Start
from anyruntime.model.errors import EffectError, UsageError
from anyruntime.model.front_end import FrontEnd, InputQuestion
from anyruntime.model.holds import Hold
from anyruntime.model.plans import WaitingQueue
from anyruntime.model.result import Result

CLICK = "click"

QUIET_SECONDS = 0.35
"""A decision key counts only after this long with the card in sight and no key pressed."""

FIRST_REPEAT_SECONDS = 1.0
"""A held key's first repeat can come as late as this, and so can pass for a fresh press."""

NEXT_REPEAT_SECONDS = 0.15
"""Its next repeat would follow within this."""

T = TypeVar("T")


class KeyTiming:
    """When the last two keys were pressed. A click counts as one, as does gaining the focus."""

    def __init__(self) -> None:
        self._key = self._earlier_key = ""
        self.pressed_at = self._earlier_at = float("-inf")

    def note(self, key: str, at: float) -> None:
        self._earlier_key, self._earlier_at = self._key, self.pressed_at
        self._key, self.pressed_at = key, at

    @property
    def is_click(self) -> bool:
        return self._key == CLICK

    @property
    def is_character(self) -> bool:
        """Could the latest key be part of a text?"""
        return self._key not in ("escape", CLICK) and not self._key.startswith("ctrl+")

    def is_armed(self, shown_at: float, now: float) -> bool:
        """Would a key pressed `now` count?"""
        return now - max(shown_at, self.pressed_at) >= QUIET_SECONDS

    def was_armed(self, shown_at: float) -> bool:
        """Did the latest key count?"""
        return self.pressed_at - max(shown_at, self._earlier_at) >= QUIET_SECONDS

    @property
    def may_be_repeat(self) -> bool:
        is_soon = self.pressed_at - self._earlier_at < FIRST_REPEAT_SECONDS
        return is_soon and self._key == self._earlier_key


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

    def unended(self) -> list[OwnRun]:
        return [own for own in list(self.by_id.values()) if not own.has_ended]

    def begin_to_leave(self, *, patiently: bool) -> None:
        """Have each run park or stop, as soon as the write that it has under way has ended."""
        with self._lock:
            self._is_leaving = True
        for own in self.unended():
            own.leave_gently(patiently=patiently)

    def leave(self) -> None:
        """Park or interrupt every run, and wait until each is on record."""
        self.begin_to_leave(patiently=False)
        for own in list(self.by_id.values()):
            own.wait()


class ConsoleSession:
    """The client, the keys, and the ways to post a message and to work off the app's thread."""

    def __init__(
        self, client: Client, post: Callable[[Message], None], call_soon: Callable[..., object]
    ) -> None:
        client.decide_via("console")
        self.client = client
        """For the app's thread alone."""
        self.post = post
        self.keymap = Keymap(client.settings.remapped_keys())
        self.key_timing = KeyTiming()
        self.own_runs = OwnRuns()
        self.pending: dict[str, str] = {}
        """The run of each pending hold, by hold id, as of the latest poll."""
        self.approved: list[str] = []
        """The ids of the holds that are approved and not yet sent, likewise."""
        self.queues: list[WaitingQueue] = []
        self.closing = threading.Event()
        self._call_soon = call_soon

    def say(self, text: str) -> None:
        self.post(ShowNotice(text))

    def complain(self, text: str) -> None:
        self.post(ShowNotice(text, is_error=True))

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show a refusal to the person, and show the store as it is afterwards."""
        try:
            yield
        except (UsageError, EffectError) as error:
            self.complain(str(error))
        except StoreUnavailable as error:
            self.complain(f"Nothing was changed: {error}. Try again.")
        self.post(Reload())

    def in_background(
        self,
        work: Callable[[Client], T],
        then: Callable[[T], object] = lambda result: None,
        finally_: Callable[[], object] = lambda: None,
    ) -> None:
        """`work` gets a thread and a client of its own. The others are called on the app's."""

        def attempt() -> None:
            try:
                with Client(self.client.places, "console") as client:
                    self._call_soon(then, work(client))
            except (UsageError, EffectError, StoreUnavailable) as error:
                self.complain(str(error))
            except Exception as error:
                self._call_soon(_crash, error)
            self._call_soon(finally_)

        # A daemon, so that a keyring that hangs cannot keep the console from closing.
        threading.Thread(target=attempt, daemon=True).start()


def _crash(error: Exception) -> NoReturn:
    raise error
