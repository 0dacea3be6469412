"""The ways to run a file: as Python would, or as a module whose `main` we call."""

import ast
import inspect
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

from anyruntime.guest import failures, modules
from anyruntime.guest.describing import signature_of
from anyruntime.guest.door import to_json
from anyruntime.guest.launch import launch
from anyruntime.guest.spans import recordable

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_WATCHER = 4
"""An id of sys.monitoring that is not set aside for debuggers or profilers."""


def run(spec: str, args: Any, argv: list[str]) -> Any:
    """`args` is None when none were given."""
    sys.argv = [spec, *argv]
    source = modules.ModuleSource.resolve(spec, None)
    tree = modules.parse(source.text, source.path)
    awaits_a_call = _awaits_a_call(tree)
    if launch.is_like_python and args is None and any(map(_is_main_block, _top_level(tree))):
        if awaits_a_call:
            # A function's spans have one name, with or without --args.
            launch.module_names["__main__"] = modules.name_of(spec)
        return _run_for_main(spec, source)
    if not awaits_a_call:
        modules.load(spec, source, "__main__")
        return None
    main = modules.load(spec, source, modules.name_of(spec)).main
    return _call(main, {} if args is None else args)


def _call(main: Any, args: Any) -> Any:
    if inspect.iscoroutinefunction(main) and not launch.is_like_python:
        raise TypeError("main cannot be async; http.get_many() sends requests concurrently")
    try:
        signature_of(main).bind_partial(args)
    except TypeError:
        takes_args = False
    else:
        takes_args = True
    value = main(args) if takes_args else main()
    if inspect.iscoroutine(value) and launch.is_like_python:
        import asyncio  # Not at the top: the patches must be in place first.

        return asyncio.run(value)
    return value


def _run_for_main(spec: str, source: modules.ModuleSource) -> Any:
    """Run the file as `__main__`. Its value is what `main` returned last."""
    watcher = _MainWatcher()
    try:
        modules.load(spec, source, "__main__", watcher.start)
    except SystemExit as exit:
        if not failures.is_clean_exit(exit):
            raise
    try:
        to_json(watcher.value, "")
    except (TypeError, ValueError, RecursionError):
        # Python does not mind what main returns, so the run must not fail for it.
        return recordable(watcher.value)
    return watcher.value


class _MainWatcher:
    """Sees `main` return without wrapping it, so it may be async, decorated or imported."""

    value: Any = None

    def start(self, file: CodeType) -> None:
        self._monitoring: Any = vars(sys)["monitoring"]
        monitoring, events = self._monitoring, self._monitoring.events
        monitoring.use_tool_id(_WATCHER, "main")
        monitoring.register_callback(_WATCHER, events.CALL, self._called)
        monitoring.register_callback(_WATCHER, events.PY_RETURN, self._returned)
        monitoring.set_local_events(_WATCHER, file, events.CALL)
        for constant in file.co_consts:
            if isinstance(constant, CodeType) and constant.co_name == "main":
                self._watch(constant)

    def _watch(self, main: CodeType) -> None:
        self._monitoring.set_local_events(_WATCHER, main, self._monitoring.events.PY_RETURN)

    def _called(self, file: CodeType, offset: int, callee: Any, first_argument: Any) -> Any:
        main = vars(sys.modules["__main__"]).get("main")
        if inspect.isfunction(main) and inspect.isfunction(main := inspect.unwrap(main)):
            self._watch(main.__code__)
        return self._monitoring.DISABLE

    def _returned(self, main: CodeType, offset: int, value: Any) -> None:
        self.value = value


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (*_SCOPES, ast.expr)):
            yield child
            yield from _top_level(child)


def _is_main_block(node: ast.AST) -> bool:
    if not isinstance(node, ast.If):
        return False
    for test in ast.walk(node.test):
        if isinstance(test, ast.Compare):
            parts = list(ast.walk(test))
            has_name = any(isinstance(part, ast.Name) and part.id == "__name__" for part in parts)
            has_main = any(isinstance(p, ast.Constant) and p.value == "__main__" for p in parts)
            if has_name and has_main:
                return bool(node.orelse) or not isinstance(test.ops[0], ast.NotEq | ast.NotIn)
    return False


def _awaits_a_call(tree: ast.Module) -> bool:
    """Whether the file defines `main` and leaves calling it to us: twice would repeat writes."""
    defines = any(
        isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef) and statement.name == "main"
        for statement in tree.body
    )
    return defines and not any(map(_calls_main, tree.body))


def _calls_main(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="main")):
            return True
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.Lambda() | ast.If():
            return False
    return any(map(_calls_main, ast.iter_child_nodes(node)))
