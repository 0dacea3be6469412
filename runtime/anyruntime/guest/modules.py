"""Loading program code: `use()`, and `import` of sibling files. All source comes by effect."""

import ast
import builtins
import posixpath
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import resolve_name
from types import CodeType, ModuleType
from typing import Any

from anyruntime.guest import failures, library, package_files
from anyruntime.guest.door import EffectError, effect
from anyruntime.guest.launch import launch

_WEB = "use http.get(), http.post() and their kin, which need no import"
_PROCESSES = "use sh(), with --shell"
_CONCURRENCY = "a program has one thread; http.get_many() sends requests concurrently"
REPLACED = {
    **dict.fromkeys(("aiohttp", "httpx", "requests", "urllib3"), _WEB),
    **dict.fromkeys(("http.client", "socket", "ssl", "urllib.request"), _WEB),
    **dict.fromkeys(("ftplib", "imaplib", "poplib", "smtplib"), _WEB),
    **dict.fromkeys(("pty", "subprocess"), _PROCESSES),
    **dict.fromkeys(("asyncio", "multiprocessing"), _CONCURRENCY),
}
"""A run that release 0.1.0 began can import none of these."""

surface: dict[str, Any] = {}
"""What program code finds without importing it, over and above Python's builtins."""

made: list[ModuleType] = []
"""The modules of the program's own code, oldest first."""

_used: dict[tuple[str, Any], ModuleType] = {}
_loading: dict[tuple[str, Any], str] = {}
_siblings: dict[tuple[str, str], ModuleType] = {}


@dataclass(frozen=True)
class ModuleSource:
    """A module's text, as `module.resolve` gave it."""

    object_id: str
    marker: Any
    path: str
    text: str

    @classmethod
    def resolve(cls, spec: str, frm: str | None) -> "ModuleSource":
        found = effect("module.resolve", {"spec": spec, "frm": frm})
        path = found.get("path") or found["objectId"]
        text = found["source"].removeprefix("\ufeff")
        return cls(found["objectId"], found.get("marker"), path, text)


def parse(text: str, path: str) -> ast.Module:
    failures.remember_source(path, text)
    tree: ast.Module = compile(text, path, "exec", ast.PyCF_ONLY_AST)  # type: ignore[assignment]
    return tree


def name_of(spec: str) -> str:
    """`mail` for `work:mail@v2`, and for `agents/mail.py`."""
    return spec.rpartition("/")[2].rpartition(":")[2].removesuffix(".py").partition("@")[0]


class Importer:
    """The imports of one program, or of the cells. Its sibling files share it."""

    def __init__(self, object_id: str | None) -> None:
        self._object_id = object_id
        self._modules: dict[str, ModuleType] = {}
        self._folder: str | None = None

    def new_module(self, name: str, source: ModuleSource | None = None) -> ModuleType:
        def use(spec: str) -> ModuleType:
            """Load the program `[alias:]name@vN` as a module. Its body runs once in a run."""
            return _use(spec, source.object_id if source else None)

        module = ModuleType(name)
        made.append(module)
        scope = vars(builtins) | surface | {"use": use, "__import__": self._import}
        vars(module)["__builtins__"] = scope
        if source:
            module.__file__ = launch.locate(source.object_id, source.path)
            file = posixpath.normpath(posixpath.join(launch.cwd, module.__file__))
            self._folder = self._folder or posixpath.dirname(file)
        # pickle, dataclasses and typing find a class's module by its name.
        script_is_running = name == "__main__" and hasattr(sys.modules[name], "__file__")
        if not (script_is_running or library.provides(name.partition(".")[0])):
            sys.modules[name] = module
        return module

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if level:
            name = self._absolute(name, level, (globals or {}).get("__package__"))
        top = name.partition(".")[0]
        for wanted in (top, name, *(f"{name}.{member}" for member in fromlist or ())):
            if launch.is_like_python and top in sys.stdlib_module_names and top != "pty":
                break
            if wanted in REPLACED and top not in package_files.top_level_names:
                if launch.is_like_python and top not in sys.stdlib_module_names:
                    raise _undeclared(top, instead=REPLACED[wanted])
                message = f"{wanted} is not available in the cage: {REPLACED[wanted]}"
                raise ModuleNotFoundError(message, name=wanted)
        # C code, such as pickle's, also comes through here, and passes a list.
        from_c = isinstance(fromlist, list) and not fromlist and name in sys.modules
        if from_c or top == "__main__" or library.provides(top):
            try:
                return builtins.__import__(name, None, None, fromlist)
            except ModuleNotFoundError as error:
                if launch.is_like_python and error.name in sys.stdlib_module_names:
                    error.msg += ": the cage's Python is built without it"
                raise
        module = self._sibling(name)
        if not fromlist:
            return self._modules[top]
        if hasattr(module, "__path__"):
            self._import_members(
                module, getattr(module, "__all__", ()) if "*" in fromlist else fromlist
            )
        return module

    @staticmethod
    def _absolute(name: str, level: int, package: str | None) -> str:
        if not package:
            raise ImportError("a relative import needs a package; import a sibling by its name")
        return resolve_name("." * level + name, package)

    def _import_members(self, package: ModuleType, members: Any) -> None:
        for member in members:
            name = f"{package.__name__}.{member}"
            try:
                if not hasattr(package, member):
                    self._sibling(name)
            except ModuleNotFoundError as error:
                if error.name != name:
                    raise

    def _sibling(self, name: str) -> ModuleType:
        parent_name, _, child = name.rpartition(".")
        parent = self._sibling(parent_name) if parent_name else None
        if name in self._modules:
            return self._modules[name]
        if parent and not hasattr(parent, "__path__"):
            message = f"No module named {name!r}; {parent_name!r} is not a package"
            raise ModuleNotFoundError(message, name=name)
        module = self._load(name, self._find(name))
        if parent:
            setattr(parent, child, module)
        return module

    def _find(self, name: str) -> ModuleSource:
        added = self._added_to_path()
        outside = [folder for folder in added if folder.partition("/")[0] == ".."]
        for folder in ("", *(f"{each}/" for each in added if each not in outside)):
            try:
                return ModuleSource.resolve(f"./{folder}{name.replace('.', '/')}", self._object_id)
            except EffectError as error:
                if error.type != "KeyError":
                    raise
        if outside:
            raise _out_of_reach(name, outside[0])
        if launch.is_like_python:
            raise _undeclared(name)
        raise ModuleNotFoundError(
            f"No module named {name!r}: a program can import the standard library, bs4, "
            "markdownify and the files beside it",
            name=name,
        )

    def _added_to_path(self) -> list[str]:
        """The other folders that the program has put on `sys.path`, relative to its own."""
        if not (launch.is_like_python and self._folder):
            return []
        entries = (each for each in sys.path if isinstance(each, str))
        added = (each for each in entries if not each.startswith(package_files.SITE))
        folders = dict.fromkeys(posixpath.relpath(each or ".", self._folder) for each in added)
        return [folder for folder in folders if folder != "."]

    def _load(self, name: str, source: ModuleSource) -> ModuleType:
        # Two programs in one folder share their siblings.
        key = (source.object_id, source.text)
        if key in _siblings:
            return self._modules.setdefault(name, _siblings[key])
        module = self._modules[name] = _siblings[key] = self.new_module(name, source)
        module.__package__ = name.rpartition(".")[0]
        if source.path.endswith("__init__.py"):
            module.__package__, module.__path__ = name, []
        try:
            execute(source, module)
        except BaseException:
            del self._modules[name], _siblings[key]
            raise
        return module


Watch = Callable[[CodeType], None]


def execute(source: ModuleSource, module: ModuleType, watch: Watch | None = None) -> None:
    path = module.__file__ or source.path
    failures.remember_source(path, source.text)
    code = compile(source.text, path, "exec")
    if watch:
        watch(code)
    exec(code, vars(module))


def load(spec: str, source: ModuleSource, name: str, watch: Watch | None = None) -> ModuleType:
    key = (source.object_id, source.marker)
    if key in _loading:
        chain = [*_loading.values()][[*_loading].index(key) :]
        raise ImportError(f"use() goes in a circle: {' -> '.join([*chain, spec])}")
    if key not in _used:
        module = Importer(source.object_id).new_module(name, source)
        _loading[key] = spec
        try:
            execute(source, module, watch)
        finally:
            del _loading[key]
        _used[key] = module
    return _used[key]


def _use(spec: str, frm: str | None) -> ModuleType:
    source = ModuleSource.resolve(spec, frm)
    return load(spec, source, name_of(spec))


# Where a package goes by another name than its module, the module's name is often a stranger's.
_PACKAGES = {
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "agents": "openai-agents",
    "attr": "attrs",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "discord": "discord.py",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "git": "GitPython",
    "github": "PyGithub",
    "gitlab": "python-gitlab",
    "googleapiclient": "google-api-python-client",
    "jwt": "PyJWT",
    "pptx": "python-pptx",
    "sklearn": "scikit-learn",
    "slugify": "python-slugify",
    "telegram": "python-telegram-bot",
    "yaml": "PyYAML",
}


def _undeclared(module: str, instead: str = "") -> ModuleNotFoundError:
    if "." in module:
        return ModuleNotFoundError(f"No module named {module!r}", name=module)
    package = _PACKAGES.get(module, module.replace("_", "-"))
    return ModuleNotFoundError(
        f"No module named {module!r}: it is not in the standard library, nor beside the program. "
        f"If it comes from the package {package}, run with --with {package}, "
        "or declare it at the top of the script:\n"
        f'# /// script\n# dependencies = ["{package}"]\n# ///' + (instead and f"\nOr {instead}."),
        name=module,
    )


def _out_of_reach(module: str, folder: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"No module named {module!r}. sys.path has {folder}, but a program imports only from its "
        "own folder and those below it: move the program up, or declare the package with --with.",
        name=module,
    )
