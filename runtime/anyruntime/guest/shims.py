"""The parts of the standard library that would look for an operating system."""

import builtins
import functools
import http
import io
import os
import select
import socket
import sys
import tempfile
import uuid
import zoneinfo
from collections.abc import Iterator, MutableMapping
from typing import Any, NoReturn

from anyruntime.guest import library, package_files, web
from anyruntime.guest.blobs import OCTET_STREAM, blob
from anyruntime.guest.door import effect
from anyruntime.guest.launch import launch


class Environ(MutableMapping[str, str]):
    """Looks names up with `env.get`. It lists what the user has allowed, and the program set."""

    def __init__(self) -> None:
        self._changed: dict[str, str | None] = {}

    def __getitem__(self, name: str) -> str:
        value = self._changed[name] if name in self._changed else _variable(name)
        if value is None:
            raise KeyError(name)
        return value

    def __setitem__(self, name: str, value: str) -> None:
        self._changed[name] = value

    def __delitem__(self, name: str) -> None:
        self._changed[name] = None

    def __iter__(self) -> Iterator[str]:
        values = dict.fromkeys(launch.variables, "") | self._changed
        return iter([name for name, value in values.items() if value is not None])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def copy(self) -> dict[str, str]:
        return dict(self)

    def is_inherited(self, name: str, value: str) -> bool:
        """Whether every command gets this variable, with this value, from the host."""
        return name in launch.variables and _look_up_once(name) == value

    def __repr__(self) -> str:
        return f"environ({self.copy()})"


environ = Environ()


def _variable(name: str) -> str | None:
    """A package may ask once for each class or file that it has, and each asking is a record."""
    is_asked_often = package_files.top_level_names or name in launch.variables
    return (_look_up_once if is_asked_often else _look_up)(name)


def _look_up(name: str) -> str | None:
    variable = effect("env.get", {"name": name})
    value: str | None = variable["value"] if variable["present"] else variable.get("standIn")
    return value


_look_up_once = functools.cache(_look_up)


def _open(file: Any, *args: Any, **options: Any) -> NoReturn:
    raise PermissionError(
        f"cannot open {file!r}: a program has no files; use fs.read() and fs.write(), with --shell"
    )


def _input(prompt: object = "") -> NoReturn:
    raise EOFError("a program has no keyboard; take args, or wait with mailbox.drain(wait=True)")


def _temporary_file(mode: str = "w+b", mime: str = OCTET_STREAM, **ignored: Any) -> Any:
    return blob.open(mime, text="b" not in mode)


def _spooled_file(*arguments: Any, **options: Any) -> Any:
    """Python's own takes a size first, which means nothing to a file that stays in memory."""
    has_size = arguments and not isinstance(arguments[0], str)
    return _temporary_file(*(arguments[1:2] if has_size else arguments), **options)


def _zone_file(key: str) -> io.BytesIO:
    try:
        return io.BytesIO(library.read(f"tzdata/zoneinfo/{key}"))
    except KeyError:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}") from None


def _zone_names() -> set[str]:
    return set(library.read("tzdata/zones").decode().split())


def _http_member(name: str) -> Any:
    """`import http.cookies` binds the name `http`; http.get must survive that."""
    if name.startswith("_") or not hasattr(web.http, name):
        raise AttributeError(f"module 'http' has no attribute {name!r}")
    return getattr(web.http, name)


def install() -> None:
    os.environ.clear()
    vars(os).update(environ=environ, times=lambda: os.times_result((0.0,) * 5))
    vars(builtins).update(open=_open, input=_input, exit=sys.exit, quit=sys.exit)
    vars(io).update(open=_open)
    vars(sys).update(stdin=io.StringIO(), __stdin__=None)
    vars(tempfile).update(TemporaryFile=_temporary_file, NamedTemporaryFile=_temporary_file)
    vars(tempfile).update(SpooledTemporaryFile=_spooled_file)
    zoneinfo.reset_tzpath([])
    vars(sys.modules["zoneinfo._common"]).update(load_tzdata=_zone_file)
    vars(zoneinfo).update(available_timezones=_zone_names)
    # With no way to find a network address, uuid1 draws its node from the seed.
    vars(uuid).update(_GETTERS=[])
    # email.utils.make_msgid asks for the machine's name.
    vars(socket).update(
        gethostname=lambda: "localhost", getfqdn=lambda name="": name or "localhost"
    )
    # Importing selectors tries it out, and would trap.
    del select.poll
    vars(http).update(__getattr__=_http_member)
