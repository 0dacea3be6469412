"""Where Python and its packages would reach for a socket or a thread, they reach us instead.

Only the lowest layers are replaced, so whatever is built on them works unchanged.
"""

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from anyruntime.guest.launch import launch
from anyruntime.guest.patches import tls

Patch = Callable[[Any], None]


class _Patcher:
    """A finder that leaves the finding to the others, and patches what they load."""

    def __init__(self, patches: dict[str, Patch]) -> None:
        self._patches = patches

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._patches:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                spec.loader = _ThenPatch(spec.loader, self._patches[name])  # type: ignore[assignment]
                return spec
        return None


class _ThenPatch:
    """A module's own loader, followed by its patch."""

    def __init__(self, loader: Any, patch: Patch) -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patch(module)


def install() -> None:
    # http.client and asyncio look for ssl as they are imported, so nothing may import them sooner.
    sys.modules["ssl"] = sys.modules["_ssl"] = tls
    from anyruntime.guest.patches import connections, dead_ends, loop, pools, threads

    for part in (dead_ends, threads, pools, loop, connections):
        part.install()
    for name in ("http.cookiejar", "http.cookies", "urllib.request"):
        importlib.import_module(name)
    patches: dict[str, Patch] = {
        "aiohttp.connector": connections.patch_aiohttp,
        "anyio.to_thread": loop.patch_anyio,
        "httplib2": connections.patch_httplib2,
        "httpx": connections.patch_httpx,
        "httpx2": connections.patch_httpx,
        "multiprocessing.pool": pools.patch_pool,
        "multiprocessing.process": pools.patch_process,
        "tarfile": dead_ends.patch_tarfile,
        "urllib3.connection": connections.patch,
    }
    sys.meta_path.insert(0, _Patcher(patches))


def boot() -> None:
    from anyruntime.guest.patches import threads

    threads.boot()
    if launch.is_strict:
        return
    # An older run may have put a repr or a traceback in a payload, with the package's earlier name.
    for name, module in list(sys.modules.items()):
        for kind in vars(module).values() if name.startswith(f"{__name__}.") else ():
            if isinstance(kind, type) and kind.__module__ == name:
                kind.__module__ = name.replace(".patches.", ".seams.")


def check_the_ending() -> None:
    from anyruntime.guest.patches import threads

    threads.check_queues()


def finish() -> None:
    """What Python does when a script's last line has run."""
    from anyruntime.guest.patches import threads

    threads.run_the_rest()
