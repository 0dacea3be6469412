"""Imports from the run's packages, through Python's own path machinery.

Many packages import a compiled dependency, or `fcntl`, at the top of a module and use it in one
function. Such an import gets a placeholder, which raises the import's error when it is used. A
package that is ready for the error, with a fallback of its own, gets the error.
"""

import ast
import builtins
import gc
import linecache
import marshal
import os
import re
import sys
import warnings
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterator
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import CodeType, FrameType, ModuleType
from typing import Any, NoReturn

from anyruntime.guest import failures, library, package_files
from anyruntime.guest.launch import launch
from anyruntime.guest.package_files import FOLDER, NATIVE, SITE

_USES = """
    abs add and bool bytes call contains enter exit float floordiv format ge gt index int invert
    iter le len lshift lt matmul mod mul neg pow radd rand rfloordiv rmod rmul rpow rshift rsub
    rtruediv setitem str sub truediv xor
"""
_CATCH_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}

_python_import = builtins.__import__


class NeedsCompiledCode(ModuleNotFoundError):
    """A package's module is machine code, which the cage cannot load."""

    __module__ = "builtins"


class _Placeholder(type):
    """A class, so that it can stand in an annotation, an `except` or a list of bases."""

    __cause: ImportError

    def __getattr__(cls, name: str) -> Any:
        # `import a.b` binds `a`, whose other parts may be there and work.
        real = vars(sys.modules[cls.__name__]) if cls.__name__ in sys.modules else {}
        if name in real and not hasattr(real[name], "__path__"):
            return real[name]
        # Python probes classes for private names, and must hear that they are absent.
        if name.startswith("_") and name != "__version__":
            raise AttributeError(f"{cls.__name__}.{name}: {cls.__cause}")
        return _Placeholder.of(f"{cls.__name__}.{name}", cls.__cause)

    def __getitem__(cls, item: object) -> Any:
        return cls

    def _refuse(cls, *args: Any, **options: Any) -> NoReturn:
        cause = cls.__cause
        raise type(cause)(f"{cls.__name__} cannot be used: {cause}", name=cause.name)

    def _cause(cls) -> ImportError:
        return cls.__cause

    @staticmethod
    def of(name: str, cause: ImportError) -> "_Placeholder":
        placeholder = _Placeholder(name, (Exception,), {"__all__": []})
        placeholder.__cause = cause
        return placeholder


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> Any:
    try:
        return _python_import(name, globals, locals, fromlist, level)
    except (ImportError, TypeError) as error:
        cause, importer = _lack_behind(error), sys._getframe(1)
        own_name = importer.f_globals.get("__name__", "").partition(".")[0]
        if cause is None or level or own_name == name.partition(".")[0]:
            raise
        if not _can_wait(importer):
            is_reworded = isinstance(cause, NeedsCompiledCode) or isinstance(error, TypeError)
            if is_reworded and not isinstance(error, NeedsCompiledCode):
                raise cause from None  # The package's own advice is to install it again.
            raise
    return _Placeholder.of(name if fromlist else name.partition(".")[0], cause)


def _lack_behind(error: BaseException | None) -> ImportError | None:
    """The cage's lack that `error` comes from, though a package has put it in its own words."""
    while isinstance(error, ImportError):
        if isinstance(error, NeedsCompiledCode):
            return NeedsCompiledCode(str(error), name=error.name)
        if isinstance(error, ModuleNotFoundError) and error.name in sys.stdlib_module_names:
            return ModuleNotFoundError(f"the cage's Python has no {error.name}", name=error.name)
        error = error.__cause__ or error.__context__
    return placeholder_behind(error)


def placeholder_behind(error: BaseException | None) -> ImportError | None:
    """Give the error of a placeholder that Python refused by its type, before it had its say."""
    trace = error.__traceback__ if launch.is_strict and isinstance(error, TypeError) else None
    while trace:
        frame = trace.tb_frame
        if _is_in_a_package(frame):
            first, last, *_ = [*frame.f_code.co_positions()][trace.tb_lasti // 2]
            lines = linecache.getlines(frame.f_code.co_filename)[(first or 1) - 1 : last or 0]
            for name in re.findall(r"\w+", "".join(lines)):
                value = frame.f_locals.get(name, frame.f_globals.get(name))
                if type(value) is _Placeholder:
                    return _lack_behind(value._cause())
        trace = trace.tb_next
    return None


def _can_wait(importer: FrameType) -> bool:
    """Whether the importer is a package that is loading, with nobody ready for it to fail."""
    return (
        _is_in_a_package(importer)
        and importer.f_code.co_name == "<module>"
        and not any(map(_has_a_fallback, filter(_is_in_a_package, _stack(importer))))
    )


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_in_a_package(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(f"{package_files.SITE}/")


def _has_a_fallback(frame: FrameType) -> bool:
    import dis

    handled = dis.Bytecode(frame.f_code).exception_entries  # type: ignore[attr-defined]
    if not any(entry.start <= frame.f_lasti < entry.end for entry in handled):
        return False
    node: ast.AST | None = ast.parse(package_files.read(frame.f_code.co_filename))
    while node:
        if _swallows_import_errors(node, frame.f_lineno):
            return True
        node = next((n for n in ast.iter_child_nodes(node) if _holds(n, frame.f_lineno)), None)
    return False


def _holds(node: ast.AST, line: int) -> bool:
    return bool(getattr(node, "lineno", line + 1) <= line <= getattr(node, "end_lineno", 0))


def _swallows_import_errors(node: ast.AST, line: int) -> bool:
    """A handler that ends by raising only rewords the error: "pip install this"."""
    match node:
        case ast.With(items=items):
            return any(_names_import_errors(item.context_expr) for item in items)
        case ast.Try(body=body, handlers=handlers) if any(_holds(each, line) for each in body):
            catching = [h for h in handlers if h.type is None or _names_import_errors(h.type)]
            return bool(catching) and not isinstance(catching[0].body[-1], ast.Raise)
    return False


def _names_import_errors(node: ast.AST) -> bool:
    return any(isinstance(n, ast.Name) and n.id in _CATCH_IMPORT_ERRORS for n in ast.walk(node))


def _allow_placeholders() -> None:
    for use in _USES.split():
        setattr(_Placeholder, f"__{use}__", _Placeholder._refuse)
    # A warning is blamed on whoever imports its module, past any frame of importlib's.
    _import.__code__ = _import.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    builtins.__import__ = _import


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


class _FolderFinder:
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
        top = self.name.partition(".")[0]
        failures.compiled_packages.pop(top, None)
        failures.compiled_packages[top] = owner
        raise NeedsCompiledCode(message, name=top)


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
    sys.path_hooks[:] = [_FolderFinder]
    sys.path_importer_cache.clear()
    sys.meta_path.append(_Finder)
    _allow_placeholders()
    # Importing an SDK makes a million objects that last, and each collection would walk them.
    gc.set_threshold(100_000)
