"""Telling a deliberate key from one that was typed ahead or held down."""

QUIET_SECONDS = 0.35
"""A decision key counts only after this long with the card in sight and no key pressed."""

FIRST_REPEAT_SECONDS = 1.0
"""A held key's first repeat can come as late as this, and so can pass for a fresh press."""

NEXT_REPEAT_SECONDS = 0.15
"""Its next repeat would follow within this."""


class KeyTiming:
    """When the last two keys were pressed."""

    def __init__(self) -> None:
        self._key = self._earlier_key = ""
        self.pressed_at = self._earlier_at = float("-inf")

    def note(self, key: str, at: float) -> None:
        self._earlier_key, self._earlier_at = self._key, self.pressed_at
        self._key, self.pressed_at = key, at

    @property
    def is_character(self) -> bool:
        """Could the latest key be part of a text?"""
        return self._key != "escape" and not self._key.startswith("ctrl+")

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
