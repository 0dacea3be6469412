"""What an ordinary script expects of its machine: files, commands and a keyboard.

A run that release 0.1.0 began gets none of it, since its records were made without.
"""

import _sqlite3
import getpass
import importlib.util
import os
import sys
import tokenize
import traceback
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

from anyruntime.guest import failures, files, keyboard, processes
from anyruntime.guest.launch import launch
from anyruntime.guest.text import stable_repr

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
        raise _sqlite3.OperationalError(
            f"unable to open database file {name!r}: SQLite works in memory here; load a file "
            "with Connection.deserialize(), and save what Connection.serialize() gives"
        )
    return _connect(database, *arguments, **options)


def _no_passwords(*arguments: Any, **options: Any) -> NoReturn:
    raise OSError("a program's input is recorded, so it takes no password; see `anyconsole secret`")


def _report_unraisable(report: Any) -> None:
    """Python's own would open each file of the traceback, at a moment that the collector chose."""
    subject = "" if report.object is None else f" {stable_repr(report.object)}"
    sys.stderr.write(f"{report.err_msg or 'Exception ignored in'}{subject}:\n")
    traceback.print_exception(report.exc_type, report.exc_value, report.exc_traceback)


def boot() -> None:
    if not launch.is_like_python:
        return
    for part in (files, keyboard, processes):
        part.boot()
    vars(importlib)["import_module"] = import_module
    vars(importlib.util)["spec_from_file_location"] = spec_from_file_location
    sys.unraisablehook = _report_unraisable
    vars(getpass)["getpass"] = _no_passwords
    for name in {"_sqlite3", "sqlite3", "sqlite3.dbapi2"} & sys.modules.keys():
        vars(sys.modules[name])["connect"] = connect


def finish() -> None:
    """What Python does as it exits."""
    try:
        processes.finish()
    finally:
        files.finish()
