"""Reading the files that people write, and replacing files safely."""

import os
import shutil
import tempfile
import tomllib
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from anyruntime.model import limits
from anyruntime.model.errors import UsageError
from anyruntime.posix.files import sync_file


def repository_top(folder: Path) -> Path | None:
    """Give the nearest folder, from `folder` up, that has a `.git`."""
    return next((it for it in (folder, *folder.parents) if os.path.exists(it / ".git")), None)


def read_text(path: Path, most_bytes: int = limits.USER_FILE_BYTES) -> str:
    try:
        if path.stat().st_size > most_bytes:
            size = most_bytes // limits.MIB
            raise UsageError(f"{path} is over {size} MiB; check that it is the file that you meant")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error


def replace_file(path: Path, content: bytes | Iterable[bytes], mode: int = 0o600) -> None:
    """Write `path` whole or not at all."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".anyconsole-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            sync_file(descriptor)
        os.chmod(draft, mode)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise


def rewrite_text(path: Path, text: str) -> None:
    """Replace a file that a person keeps. Its owner, mode, byte order mark and symlinks stay."""
    if not path.exists():
        replace_file(path, text.encode())
        return
    mark = BOM_UTF8 if path.read_bytes().startswith(BOM_UTF8) else b""
    was = path.stat()
    replace_file(path.resolve(), mark + text.encode(), was.st_mode & 0o777)
    with suppress(OSError):  # Only root can give a file away.
        shutil.chown(path, was.st_uid, was.st_gid)
