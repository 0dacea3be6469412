"""What the screens of one open console share. They know the app only as where messages go."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

from anyconsole.ui.key_timing import KeyTiming
from anyconsole.ui.keys import Keymap
from anyconsole.ui.messages import Message, Notify, Reload
from anyconsole.ui.own_runs import OwnRuns
from anyruntime.client import Client, StoreUnavailable
from anyruntime.model.errors import EffectError, UsageError

T = TypeVar("T")


class Session:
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
        self.closing = threading.Event()
        self._call_soon = call_soon

    def say(self, text: str) -> None:
        self.post(Notify(text))

    def complain(self, text: str) -> None:
        self.post(Notify(text, is_error=True))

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
