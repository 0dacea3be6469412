"""Lets a package be imported although one feature of it needs something that the cage lacks.

Many packages import a compiled dependency, or `fcntl`, at the top of a module and use it in one
function. Such an import gets a placeholder, which raises the import's error when it is used. A
package that is ready for the error, with a fallback of its own, gets the error.
"""

import ast
import builtins
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, NoReturn

from anyruntime.guest import package_files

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
    except ImportError as error:
        cause, importer = _lack_behind(error), sys._getframe(1)
        own_name = importer.f_globals.get("__name__", "").partition(".")[0]
        if cause is None or level or own_name == name.partition(".")[0]:
            raise
        if not _can_wait(importer):
            if isinstance(cause, NeedsCompiledCode) and not isinstance(error, NeedsCompiledCode):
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


def boot() -> None:
    for use in _USES.split():
        setattr(_Placeholder, f"__{use}__", _Placeholder._refuse)
    # A warning is blamed on whoever imports its module, past any frame of importlib's.
    _import.__code__ = _import.__code__.replace(co_filename="<frozen importlib._bootstrap>")
    builtins.__import__ = _import
