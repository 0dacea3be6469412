"""The terminal's own way to put a notification on the desktop."""

import os

from anyconsole.display import displayable

_LONGEST = 200


def sequence(text: str) -> str:
    """A terminal that does not know the sequence ignores it."""
    # A semicolon would start another field, and in OSC 9 another command.
    words = displayable(text[:_LONGEST]).replace(";", ",")
    knows_only_777 = os.environ.get("TERM", "").startswith("rxvt") or any(
        name in os.environ for name in ("KONSOLE_VERSION", "VTE_VERSION")
    )
    alert = (
        f"\x1b]777;notify;anyconsole;{words}\a"
        if knows_only_777
        else f"\x1b]9;anyconsole: {words}\a"
    )
    # tmux hands on only what is wrapped for it, and only with `allow-passthrough`.
    return f"\x1bPtmux;\x1b{alert}\x1b\\" if "TMUX" in os.environ else alert
