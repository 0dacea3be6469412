"""The standard library and the built-in packages, for an interpreter with no file system.

Files are readable only while the interpreter is built. The usual modules are imported then, and
cost a run nothing. The rest are kept as bytecode, and run when first imported.
"""

import hashlib
import hmac
import importlib
import marshal
import os
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import NamedTuple

from anyruntime.guest import package_files
from anyruntime.guest.launch import launch

_USER, _USER_ID = "user", 1000


class _Account(NamedTuple):
    """An entry of the password database."""

    pw_name: str
    pw_passwd: str
    pw_uid: int
    pw_gid: int
    pw_gecos: str
    pw_dir: str
    pw_shell: str


def _account(key: int | str) -> _Account:
    if key not in (_USER, _USER_ID):
        raise KeyError(f"no user {key!r}")
    return _Account(_USER, "x", _USER_ID, _USER_ID, "", launch.home, "/bin/sh")


def _pbkdf2_hmac(
    hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None
) -> bytes:
    """RFC 8018, section 5.2. Python has it only from OpenSSL."""
    keyed = hmac.new(password, digestmod=hash_name)
    length = keyed.digest_size if dklen is None else dklen
    if iterations < 1 or length < 1:
        raise ValueError("iterations and dklen must be greater than 0")
    key = b""
    while len(key) < length:
        link, block = bytes(salt) + (len(key) // keyed.digest_size + 1).to_bytes(4), 0
        for _ in range(iterations):
            step = keyed.copy()
            step.update(link)
            link = step.digest()
            block ^= int.from_bytes(link)
        key += block.to_bytes(keyed.digest_size)
    return key[:length]


def _add_what_wasi_lacks() -> None:
    """Add the parts that code takes for granted.

    The user is made up, so that a program learns nothing of the machine.
    """
    vars(os).update(
        dict.fromkeys(("getuid", "geteuid", "getgid", "getegid"), lambda: _USER_ID),
        getlogin=lambda: _USER,
        getppid=lambda: 1,
        register_at_fork=lambda **hooks: None,
    )
    pwd = sys.modules["pwd"] = ModuleType("pwd")
    vars(pwd).update(getpwuid=_account, getpwnam=_account, getpwall=lambda: [_account(_USER)])
    vars(hashlib).update(pbkdf2_hmac=_pbkdf2_hmac)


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
        _add_what_wasi_lacks()
