"""The end of what a command printed. The text is raw: whoever shows it makes it displayable."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def last_lines(text: str, count: int) -> list[str]:
    """As a terminal would leave them: a progress bar shows its latest state, without colours."""
    lines = text.rstrip().split("\n")[-count:] if text.strip() else []
    return [_COLOUR.sub("", line).rstrip().rpartition("\r")[2].expandtabs(4) for line in lines]
