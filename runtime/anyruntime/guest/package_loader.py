"""Imports from the run's packages, through Python's own path machinery."""

import gc
import marshal
import os
import sys
import warnings
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, ModuleType
from typing import Any

from anyruntime.guest import library, package_files, placeholders
from anyruntime.guest.package_files import FOLDER, NATIVE, SITE

_LINKED_ENDING = ".cpython-314-wasm32-wasi.so"
_ALLOWED_ENDING = ".cpython-314-wasm32-emscripten.so"


def precompile(path: str, source: str) -> str:
    """Base64 in and out. Nothing comes of bad source, whose error belongs to its import."""
    warnings.simplefilter("ignore")
    try:
        code = compile(a2b_base64(source), path, "exec", dont_inherit=True)
        return b2a_base64(marshal.dumps(code)).decode()
    except Exception:
        return ""


class _Loader(SourceFileLoader):
    """Loads the bytecode that was made when the package was fetched."""

    def get_data(self, path: str) -> bytes:
        return package_files.read(path)

    def get_code(self, fullname: str | None) -> CodeType:
        if bytecode := package_files.ask("bytecode", self.path):
            code: CodeType = marshal.loads(a2b_base64(bytecode))
            return code
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _Folder:
    """Finds the modules in one folder of the packages."""

    def __init__(self, path: str) -> None:
        if not package_files.owns(path):
            raise ImportError("not a folder of the packages", path=path)
        self.path = os.path.normpath(path)
        self._entries = package_files.entries(self.path)
        self._native = {n.partition(".")[0]: n for n, e in self._entries.items() if e == NATIVE}

    def find_spec(self, name: str, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = name.rpartition(".")[2]
        path, is_folder = f"{self.path}/{stem}", self._entries.get(stem) == FOLDER
        if is_folder and "__init__.py" in package_files.entries(path):
            return _spec(name, _Loader(name, f"{path}/__init__.py"), [path])
        # Source wins over its own compiled form.
        if f"{stem}.py" in self._entries:
            return _spec(name, _Loader(name, f"{path}.py"))
        if native := self._native.get(stem):
            if native.endswith(_ALLOWED_ENDING):
                linked = library.PACKAGES + path.removeprefix(SITE) + _LINKED_ENDING
                return _spec(name, ExtensionFileLoader(name, linked))
            return _spec(name, _Compiled(name, f"{self.path}/{native}"))
        if not is_folder:
            return None
        namespace = ModuleSpec(name, None)
        namespace.submodule_search_locations = [path]
        return namespace

    def iter_modules(self, prefix: str = "") -> Iterator[tuple[str, bool]]:
        """For pkgutil, by which packages find their plug-ins."""
        for name, entry in self._entries.items():
            if entry == FOLDER and "__init__.py" in package_files.entries(f"{self.path}/{name}"):
                yield prefix + name, True
            elif name.endswith(".py") and name != "__init__.py":
                yield prefix + name.removesuffix(".py"), False


class _Compiled(_Loader):
    """Stands for a module of machine code, which cannot be loaded."""

    def get_code(self, fullname: str | None) -> CodeType:
        owner = package_files.ask("owner", self.path)
        message = f"{owner} needs compiled code ({fullname}), which the cage cannot run"
        # With the module's own name, `from . import module` would lose the message.
        raise placeholders.NeedsCompiledCode(message, name=self.name.partition(".")[0])


class _Finder(PathFinder):
    """Python's path finder, which looks for metadata in the packages alone."""

    @staticmethod
    def find_distributions(context: Any) -> Any:  # type: ignore[override]
        folders = list(filter(package_files.owns, context.path))
        return PathFinder.find_distributions(type(context)(name=context.name, path=folders))


def _spec(name: str, loader: Any, folders: list[str] | None = None) -> ModuleSpec | None:
    return spec_from_file_location(
        name, loader.path, loader=loader, submodule_search_locations=folders
    )


def _forget_built_in_copies() -> None:
    replaced = set(package_files.top_level_names)
    if "bs4" in replaced:
        replaced |= {"markdownify", "soupsieve"}  # They hold classes of the built-in bs4.
    for name in [name for name in sys.modules if name.partition(".")[0] in replaced]:
        del sys.modules[name]


def boot() -> None:
    """Only in a run that has packages."""
    package_files.boot()
    _forget_built_in_copies()
    sys.path.append(SITE)
    sys.path_hooks[:] = [_Folder]
    sys.path_importer_cache.clear()
    sys.meta_path.append(_Finder)
    placeholders.boot()
    # Importing an SDK makes a million objects that last, and each collection would walk them.
    gc.set_threshold(100_000)
