"""The guard on every key that decides something at a card."""

from collections.abc import Callable

from anyconsole.ui import key_timing
from anyconsole.ui.session import Session
from anyconsole.ui.widgets.hold_card import HoldCard


def when_meant(session: Session, card: HoldCard, decide: Callable[[], object]) -> None:
    """Call `decide` only for a key that was pressed at this card, on purpose."""
    timing, shown_at = session.key_timing, card.shown_at
    pressed_at = timing.pressed_at

    def decide_if_still_quiet() -> None:
        if (timing.pressed_at, card.shown_at) == (pressed_at, shown_at):
            with session.reporting():
                decide()

    if not timing.was_armed(shown_at):
        return
    if timing.may_be_repeat:
        card.set_timer(key_timing.NEXT_REPEAT_SECONDS, decide_if_still_quiet)
    else:
        decide_if_still_quiet()
