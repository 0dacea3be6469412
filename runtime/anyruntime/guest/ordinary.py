"""What an ordinary script expects of its machine: files, commands and a keyboard.

A run that release 0.1.0 began gets none of it, since its records were made without.
"""

import _sqlite3
import builtins
import gc
import getpass
import importlib.util
import io
import os
import sys
import tokenize
import traceback
from importlib.machinery import SourceFileLoader
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from anyruntime.guest import failures, files, modules, output, package_loader, processes
from anyruntime.guest.door import WriteWasLost, effect, given, lost_write, stable_repr
from anyruntime.guest.files import disk, places
from anyruntime.guest.launch import for_lack_of, launch


class _Mail(io.RawIOBase):
    """Each message is a line. What was piped in is taken as it is."""

    name = "<stdin>"

    def __init__(self) -> None:
        self._waiting = io.BytesIO()
        self._has_ended = False
        self.prompt: str | None = None
        """What input() is asking."""

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 0

    def readinto(self, buffer: Any) -> int:
        while not (count := self._waiting.readinto(buffer)):
            # A chat's mail is for its model, and not for the cell that the model wrote.
            if self._has_ended or output.captures:
                return 0
            output.flush()
            payload = given(wait=True, stdin=True, prompt=self.prompt)
            items = effect("mailbox.drain", payload)["items"]
            self._waiting = io.BytesIO(b"".join(map(self._take, items)))
        return count

    def _take(self, item: dict[str, Any]) -> bytes:
        if item["kind"] == "stdin":
            return str(item["text"]).encode(item.get("encoding", "utf-8"))
        if item["kind"] == "inject":
            return str(item["text"]).removesuffix("\n").encode() + b"\n"
        self._has_ended = True
        return b""


_mail = _Mail()
_stdin = io.TextIOWrapper(io.BufferedReader(_mail), "utf-8", "surrogateescape", newline=None)


def input(prompt: object = "") -> str:
    """Python's input. The run waits, or parks, until somebody answers."""
    sys.stdout.write(str(prompt))
    _mail.prompt = str(prompt)
    try:
        line = sys.stdin.readline()
    finally:
        _mail.prompt = None
    if not line:
        raise EOFError("EOF when reading a line")
    return line.removesuffix("\n")


_import_from_library = importlib.import_module
_spec_from_file = importlib.util.spec_from_file_location
_connect = _sqlite3.connect


def import_module(name: str, package: str | None = None) -> ModuleType:
    """Python's own, which also finds the files beside the program that calls it."""
    scope = sys._getframe(1).f_builtins
    try:
        return _import_from_library(name, package)
    except ModuleNotFoundError as error:
        absolute = importlib.util.resolve_name(name, package)
        is_the_one_wanted = f"{absolute}.".startswith(f"{error.name}.")
        if "use" not in scope or not is_the_one_wanted:
            raise
    except TypeError as error:
        if cause := package_loader.placeholder_behind(error):
            raise cause from None
        raise
    module: ModuleType = scope["__import__"](absolute, None, None, ("__name__",))
    return module


class _FileLoader(SourceFileLoader):
    """Reads a module with open(), and runs it as more of the program's own code."""

    scope: dict[str, Any]

    def exec_module(self, module: ModuleType) -> None:
        with tokenize.open(self.path) as file:
            source = file.read()
        failures.remember_source(self.path, source)
        vars(module)["__builtins__"] = self.scope
        exec(compile(source, self.path, "exec"), vars(module))


def spec_from_file_location(name: str, location: Any = None, **options: Any) -> Any:
    scope = sys._getframe(1).f_builtins
    if "use" in scope and location is not None and "loader" not in options:
        location = os.path.abspath(location)
        options["loader"] = _FileLoader(name, location)
        options["loader"].scope = scope
    return _spec_from_file(name, location, **options)


def connect(database: Any, *arguments: Any, **options: Any) -> Any:
    """SQLite opens its files itself, where no effect can stand in."""
    name = os.fsdecode(database)
    if name and ":memory:" not in name and "mode=memory" not in name:
        raise for_lack_of(
            "files",
            _sqlite3.OperationalError,
            f"unable to open database file {name!r}: SQLite works in memory here; load a file "
            "with Connection.deserialize(), and save what Connection.serialize() gives",
        )
    return _connect(database, *arguments, **options)


def _no_passwords(*arguments: Any, **options: Any) -> NoReturn:
    raise OSError("a program's input is recorded, so it takes no password; see `anyconsole secret`")


def _report_unraisable(report: Any) -> None:
    """Python's own would open each file of the traceback, at a moment that the collector chose."""
    lost_write.note_unheard(report.exc_value)
    if report.exc_value is lost_write.error or isinstance(report.exc_value, WriteWasLost):
        return
    subject = "" if report.object is None else f" {stable_repr(report.object)}"
    sys.stderr.write(f"{report.err_msg or 'Exception ignored in'}{subject}:\n")
    traceback.print_exception(report.exc_type, report.exc_value, report.exc_traceback)


def boot() -> None:
    if not launch.is_like_python:
        return
    files.boot()
    processes.boot()
    vars(builtins)["input"] = input
    vars(sys).update(stdin=_stdin, __stdin__=_stdin)
    vars(importlib)["import_module"] = import_module
    vars(importlib.util)["spec_from_file_location"] = spec_from_file_location
    sys.unraisablehook = _report_unraisable
    vars(getpass)["getpass"] = _no_passwords
    for name in {"_sqlite3", "sqlite3", "sqlite3.dbapi2"} & sys.modules.keys():
        vars(sys.modules[name])["connect"] = connect


def finish() -> None:
    """Do what Python does as it exits."""
    try:
        processes.finish()
    finally:
        if launch.is_strict and launch.has_files:
            _release_globals()
            places.tell_of_libraries_files()
        files.finish()


def _release_globals() -> None:
    """Let go of what the program holds, so that a zip, a shelf or a gzip finishes its file.

    The newest name goes first, and code goes last, since a finalizer may use what came before it.
    """
    for keeps_code in (True, False):
        for scope in map(vars, reversed(modules.made)):
            for name in reversed(list(scope)):
                is_code = isinstance(scope.get(name), ModuleType | FunctionType | type)
                if not (name.startswith("__") or (is_code and keeps_code)):
                    scope.pop(name, None)
        if not any(file.writers for file in disk.open_files):
            return
        gc.collect()
