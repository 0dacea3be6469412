"""The standard library and the built-in packages, for an interpreter with no file system.

Files are readable only while the interpreter is built. The usual modules are imported then, and
cost a run nothing. The rest are kept as bytecode, and run when first imported.
"""

import importlib
import marshal
import os
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from anyruntime.guest import lacking, package_files
from anyruntime.guest.launch import launch

STANDARD_LIBRARY = os.path.dirname(importlib.__path__[0])
KERNEL = os.path.dirname(os.path.dirname(__file__))
PACKAGES = os.path.dirname(KERNEL)

LEFT_OUT = {
    *("__pycache__", "__phello__", "anyruntime", "curses", "ensurepip", "idlelib"),
    *("pydoc_data", "test", "tkinter", "turtledemo", "venv"),
}
PRELOADED = """
    _strptime base64 bisect bs4 calendar collections contextlib copy csv dataclasses decimal difflib
    email.message email.mime.multipart email.mime.text email.parser email.policy email.utils
    encodings.ascii encodings.cp1252 encodings.idna encodings.latin_1 encodings.utf_8_sig fnmatch
    fractions gzip hashlib heapq hmac html.parser ipaddress logging markdownify mimetypes pathlib
    pickle pprint random secrets shlex statistics string struct textwrap tomllib unicodedata
    urllib.parse uuid xml.etree.ElementTree zipfile zoneinfo
"""

_files: dict[str, bytes] = {}
"""Compressed. A module is kept as its bytecode."""


def read(path: str) -> bytes:
    """A library file, by its path from the top of the library. Raises KeyError."""
    return zlib.decompress(_files[path])


def provides(top_level_name: str) -> bool:
    return (
        top_level_name in sys.stdlib_module_names
        or top_level_name in package_files.top_level_names
        or _source_of(top_level_name) is not None
    )


def _source_of(module: str) -> str | None:
    stem = module.replace(".", "/")
    return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in _files), None)


class _Importer:
    """Imports the library from memory."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        source = _source_of(name)
        top = name.partition(".")[0]
        if source is None or top in package_files.top_level_names:
            return None
        # pydoc, pdb and doctest need this one, and release 0.1.0 had none of them.
        if top == "_pyrepl" and not launch.is_like_python:
            return None
        spec = ModuleSpec(
            name,
            self,  # type: ignore[arg-type]
            origin=f"{STANDARD_LIBRARY}/{source}",
            loader_state=source,
            is_package=source.endswith("/__init__.py"),
        )
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        spec = module.__spec__
        assert spec is not None
        exec(marshal.loads(read(spec.loader_state)), vars(module))


def _collect(root: str, folder: str = "") -> None:
    for name in sorted(set(os.listdir(f"{root}/{folder}")) - LEFT_OUT):
        path = folder + name
        if os.path.isdir(f"{root}/{path}"):
            _collect(root, f"{path}/")
        elif name.endswith(".py") or folder.startswith("tzdata/"):
            with open(f"{root}/{path}", "rb") as file:
                content = file.read()
            if name.endswith(".py"):
                content = marshal.dumps(compile(content, f"{STANDARD_LIBRARY}/{path}", "exec"))
            _files[path] = zlib.compress(content, 1)


def install() -> None:
    _collect(STANDARD_LIBRARY)
    _collect(PACKAGES)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Importer())
    for name in PRELOADED.split():
        importlib.import_module(name)


def boot() -> None:
    sys.meta_path.remove(PathFinder)
    sys.path.clear()
    if launch.is_like_python:
        lacking.boot()
