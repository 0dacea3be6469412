"""Replacing text in a file whose lines end in LF, in CRLF, or in both."""

import re
from itertools import takewhile

_ENDING = re.compile(rb"\r?\n")


def occurrences(text: bytes, old: bytes) -> re.Pattern[bytes]:
    """Finds `old`, whichever way its lines end in `text`."""
    if b"\r\n" not in text and old in text:
        return re.compile(re.escape(old))
    return re.compile(_ENDING.pattern.join(map(re.escape, _ENDING.split(old))))


def replace_all(text: bytes, old: re.Pattern[bytes], new: bytes) -> bytes:
    if b"\n" not in new or b"\r\n" not in text:
        return old.sub(lambda found: new, text)
    lines, line_end = _ENDING.split(new), -1
    last_end = text.rfind(b"\n")

    def fitted(found: re.Match[bytes]) -> bytes:
        nonlocal line_end
        if line_end < found.end() <= last_end:
            line_end = text.find(b"\n", found.end())
        at = line_end if line_end >= found.end() else last_end
        return _ended_like(found[0], lines, b"\r\n" if text[at - 1 : at] == b"\r" else b"\n")

    return old.sub(fitted, text)


def _ended_like(replaced: bytes, lines: list[bytes], next_ending: bytes) -> bytes:
    """Each line ends as the one that it stands for did; one that is added, as its neighbour."""
    *old_lines, _ = _ENDING.split(replaced)
    *ended, rest = lines
    endings = _ENDING.findall(replaced)
    kept = sum(takewhile(bool, map(bytes.__eq__, reversed(old_lines), reversed(ended))))
    changed, tail = endings[: len(endings) - kept], endings[len(endings) - kept :]
    neighbour = (changed[-1:] or tail or [next_ending])[0]
    head = (changed + [neighbour] * len(ended))[: len(ended) - kept]
    return b"".join(map(bytes.__add__, ended, head + tail)) + rest
