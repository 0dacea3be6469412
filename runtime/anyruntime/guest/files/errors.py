"""The errors of files, in the words and types that Python on Linux has for them."""

import errno
import sys
from typing import Any

from anyruntime.guest.door import EffectError

_ON_LINUX = {
    "EPERM": (1, "Operation not permitted"),
    "ENOENT": (2, "No such file or directory"),
    "EIO": (5, "Input/output error"),
    "EBADF": (9, "Bad file descriptor"),
    "EACCES": (13, "Permission denied"),
    "EEXIST": (17, "File exists"),
    "EXDEV": (18, "Invalid cross-device link"),
    "ENOTDIR": (20, "Not a directory"),
    "EISDIR": (21, "Is a directory"),
    "EINVAL": (22, "Invalid argument"),
    "EFBIG": (27, "File too large"),
    "ENOSPC": (28, "No space left on device"),
    "ENAMETOOLONG": (36, "File name too long"),
    "ENOTEMPTY": (39, "Directory not empty"),
    "ELOOP": (40, "Too many levels of symbolic links"),
    "ENOTSUP": (95, "Operation not supported"),
}
_BY_TYPE = {
    "FileNotFoundError": "ENOENT",
    "FileExistsError": "EEXIST",
    "fs.too_large": "EFBIG",
    **dict.fromkeys(
        ("PermissionError", "approval_denied", "policy_denied", "capability_denied"), "EACCES"
    ),
}

_told: set[str] = set()


class _Number(int):
    """Equals the cage's own constant in `errno`, and prints as the number that people know."""

    def __repr__(self) -> str:
        return next(str(known) for c, (known, _) in _ON_LINUX.items() if vars(errno)[c] == self)


def failure(code: str, name: Any = None, other: Any = None, *, why: str | None = None) -> OSError:
    number, words = _Number(getattr(errno, code)), why or _ON_LINUX[code][1]
    return OSError(number, words) if name is None else OSError(number, words, name, None, other)


def from_effect(error: EffectError, name: Any, other: Any = None) -> OSError:
    for code, (_, words) in _ON_LINUX.items():
        if error.message.startswith(f"{words}: ") and " looks like " not in error.message:
            return failure(code, name, other)
    if error.type == "OSError" and " is a folder" in error.message:
        return failure("EISDIR", name, other)
    why = error.message if error.type.endswith("Error") else str(error)
    return failure(_BY_TYPE.get(error.type, "EIO"), name, other, why=why)


def tell(text: str) -> None:
    """For a refusal that `exists()`, `glob` or an `except OSError` would turn into a silent no."""
    if text not in _told and sys.__stderr__:
        _told.add(text)
        sys.__stderr__.write(f"anyconsole: {text}\n")
