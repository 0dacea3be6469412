"""Unified diffs that show the whole change, in time that stays near linear."""

import stat
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import groupby, takewhile
from typing import NamedTuple

from anyruntime.history.looking import DIFFED_BYTES
from anyruntime.model.errors import EffectError
from anyruntime.model.file_changes import ChangedFile, FileChange, FileState, spelled
from anyruntime.store.contents import Contents

_CONTEXT = 3
_MIXED = "a mix of LF and CRLF"
# Matching is cubic at worst. A longer stretch is shown as removed and added whole.
_MATCHED_LINES = 1000


def hunks(before: bytes, after: bytes) -> str | None:
    """The diff without its heading. None unless both are text."""
    contents, remarks = [before, after], ""
    had_mark, has_mark = (content.startswith(BOM_UTF8) for content in contents)
    if before and after and had_mark != has_mark:
        remarks += f"\\ The byte order mark is {'added' if has_mark else 'removed'}\n"
        contents = [content.removeprefix(BOM_UTF8) for content in contents]
    were, are = map(_line_endings, contents)
    # Among mixed endings each one matters, so the diff must show them.
    if are != _MIXED:
        contents = [content.replace(b"\r\n", b"\n") for content in contents]
        if were and are and were != are:
            remarks += f"\\ The line endings change from {were} to {are}\n"
    if any(b"\0" in content for content in contents):
        return None
    try:
        old, new = ([line.decode() for line in _lines(content)] for content in contents)
    except UnicodeDecodeError:
        return None
    return (remarks or "\\ No change\n") if old == new else remarks + "".join(_hunks(old, new))


class FileDiff(NamedTuple):
    """The change to one file."""

    name: str
    heading: str
    """As git writes it, so that `git apply` takes `heading + hunks`."""
    hunks: str = ""
    """Empty unless its text changed."""

    @property
    def under_its_name(self) -> str:
        """For a card or a receipt."""
        return self.hunks and "\\ " + self.name.replace("\n", "\\n") + "\n" + self.hunks


def file_diffs(files: Mapping[ChangedFile, FileChange], contents: Contents) -> Iterator[FileDiff]:
    """A repository's own files are left out, but for those that run later."""
    for file, (path, before, after, _) in files.items():
        if file.repository and not file.runs_later:
            continue
        # A patch needs the name's own bytes, where `file.path` spells out those that are not UTF-8.
        name = "/".join(path.split("/")[-1 - file.path.count("/") :])
        old, new = (side if side and not side.is_folder else None for side in (before, after))
        if old and new and old.is_link != new.is_link:
            yield _file_diff(name, old, None, contents)
            yield _file_diff(name, None, new, contents)
        elif old or new:
            yield _file_diff(name, old, new, contents)


def _file_diff(
    name: str, old: FileState | None, new: FileState | None, contents: Contents
) -> FileDiff:
    a, b = (_quoted(f"{side}/{name.lstrip('/')}") for side in "ab")
    name, heading = spelled(name), f"diff --git {a} {b}\n"
    if old and new:
        heading += f"old mode {_mode(old)}\nnew mode {_mode(new)}\n" if old.mode != new.mode else ""
    elif side := old or new:
        heading += f"{'deleted' if old else 'new'} file mode {_mode(side)}\n"
    if old and old.holds_the_same_as(new):
        return FileDiff(name, heading)
    a, b = a if old else "/dev/null", b if new else "/dev/null"
    were, are = _text_lines(old, contents), _text_lines(new, contents)
    if were is None or are is None:
        return FileDiff(name, f"{heading}Binary files {a} and {b} differ\n")
    if were == are:
        return FileDiff(name, heading)
    # `patch` takes a space for the end of a name, unless a tab follows.
    tab = "\t" if " " in name else ""
    return FileDiff(name, f"{heading}--- {a}{tab}\n+++ {b}{tab}\n", "".join(_hunks(were, are)))


def _mode(state: FileState) -> str:
    return f"{stat.S_IFLNK if state.is_link else state.mode:06o}"


def _quoted(name: str) -> str:
    escapes = {code: f"\\{code:03o}" for code in (*range(32), 127, *b'"\\')}
    escapes |= {0xDC00 + byte: f"\\{byte:03o}" for byte in range(128, 256)}
    return name if name.translate(escapes) == name else f'"{name.translate(escapes)}"'


def _text_lines(state: FileState | None, contents: Contents) -> list[str] | None:
    """None for what is not text, or was not kept."""
    with suppress(EffectError, UnicodeError):
        if state is None or state.is_link:
            return [line.decode() for line in _lines(state.digest.encode() if state else b"")]
        if state.is_file and state.digest and state.size <= DIFFED_BYTES:
            content = contents.read(state.digest)
            return None if b"\0" in content else [line.decode() for line in _lines(content)]
    return None


def _line_endings(content: bytes) -> str | None:
    returns, feeds = content.count(b"\r\n"), content.count(b"\n")
    if not feeds:
        return None
    return {0: "LF", feeds: "CRLF"}.get(returns, _MIXED)


def _lines(content: bytes) -> list[bytes]:
    *ended, last = content.split(b"\n")
    unended = [last + b"\n\\ No newline at end of file\n"] if last else []
    return [line + b"\n" for line in ended] + unended


def _shared(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))


class _Matcher(SequenceMatcher[str]):
    """Leaves only the stretch between the common head and tail to difflib."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        self._old, self._new = old, new

    def get_opcodes(self) -> list:  # type: ignore[type-arg]
        old, new = self._old, self._new
        head = _shared(old, new)
        tail = _shared(old[head:][::-1], new[head:][::-1])
        was, now = old[head : len(old) - tail], new[head : len(new) - tail]
        steps: list[tuple[str, int, int, int, int]]
        if max(len(was), len(now)) <= _MATCHED_LINES:
            steps = list(SequenceMatcher(None, was, now).get_opcodes())
        elif len(was) == len(now):
            steps = list(_line_by_line(was, now))
        else:
            steps = [("replace", 0, len(was), 0, len(now))]
        return [
            ("equal", 0, head, 0, head),
            *((tag, *(head + at for at in span)) for tag, *span in steps),
            ("equal", len(old) - tail, len(old), len(new) - tail, len(new)),
        ]


def _line_by_line(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    start = 0
    for is_same, run in groupby(map(str.__eq__, old, new)):
        end = start + len(list(run))
        yield "equal" if is_same else "replace", start, end, start, end
        start = end


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for group in _Matcher(old, new).get_grouped_opcodes(_CONTEXT):
        first, last = group[0], group[-1]
        yield f"@@ -{_range(first[1], last[2])} +{_range(first[3], last[4])} @@\n"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_end])
            if tag != "equal":
                yield from ("+" + line for line in new[new_start:new_end])


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"
