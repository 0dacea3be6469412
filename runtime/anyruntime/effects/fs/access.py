"""What all file effects share: their facts, and opening nothing but regular files."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

from msgspec.structs import replace

from anyruntime.call import Call, Effect
from anyruntime.effects.workspace import OUTSIDE, Location, os_errors
from anyruntime.model import limits
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import Binding, Facts, FileAccess, Flag
from anyruntime.model.record import Record
from anyruntime.posix.files import open_unlinked

P = TypeVar("P")

FILE_BYTES = 2048 * limits.MIB


class OnFiles(Effect[P]):
    """An effect on the user's files."""

    flags = ("path",)

    def private_read(self, call: Call[P], record: Record, run_id: str) -> str | None:
        """A write tells nothing, but an edit that fails tells what its file does not hold."""
        return "a file" if record.error or not self.mutates else None


def facts_at(location: Location, facts: Facts) -> Facts:
    return replace(
        facts,
        flags={"path": Flag(location.name)},
        target=("path",),
        sensitive=not facts.mutates and not location.is_inside,
        binding=Binding(path=str(location.path)),
        subject=FileAccess((location.name,)),
        warnings=() if location.is_inside else (OUTSIDE,),
        file=location.names,
    )


@contextmanager
def regular_file(path: Path) -> Iterator[IO[bytes]]:
    with os_errors(path):
        # Merely opening a device can act on it, so look first.
        _require_regular(path, path.lstat())
        with open_unlinked(path) as file:
            _require_regular(path, os.fstat(file.fileno()))
            yield file


def _require_regular(path: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise EffectError("OSError", f"{path} is a folder; fs.list shows what it holds")
    if not stat.S_ISREG(status.st_mode):
        raise EffectError("OSError", f"{path} is not a regular file")
    if status.st_size > FILE_BYTES:
        raise EffectError("fs.too_large", f"{path} is over 2 GiB; work on it with a command")


def not_text(path: Path) -> EffectError:
    message = f'{path} is not UTF-8 text; read it with encoding="blob"'
    return EffectError("UnicodeDecodeError", message)
