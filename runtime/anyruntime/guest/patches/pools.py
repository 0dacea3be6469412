"""Thread pools. Each has one worker, which does a job as soon as it is submitted."""

import concurrent.futures
import contextvars
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn, Self

from anyruntime.guest.launch import for_lack_of
from anyruntime.guest.patches import threads

Job = Callable[..., Any]

_queue_job: Job = ThreadPoolExecutor.submit


def _submit(pool: Any, job: Job, /, *args: Any, **options: Any) -> Any:
    is_first_job = not hasattr(pool, "_worker")
    if is_first_job:
        worker = threading.Thread(name=f"{pool._thread_name_prefix}_0", daemon=False)
        threads.give_identity(worker)
        pool._worker, pool._worker_context = worker, pool._create_worker_context()
    future = _queue_job(pool, job, *args, **options)
    with threads.turn_of(pool._worker):
        if is_first_job:
            pool._worker_context.initialize()
        contextvars.Context().run(pool._work_queue.get().run, pool._worker_context)
    return future


class ThreadPool:
    """multiprocessing's ThreadPool. Its own needs three threads that wait for each other."""

    def __init__(self, processes: int | None = None, initializer: Any = None, initargs: Any = ()):
        self._pool = ThreadPoolExecutor(processes, initializer=initializer, initargs=initargs)

    def imap(self, func: Job, iterable: Iterable[Any], chunksize: Any = 1) -> Iterator[Any]:
        return self._pool.map(func, iterable)

    def map(self, func: Job, iterable: Iterable[Any], chunksize: Any = 1) -> list[Any]:
        return list(self.imap(func, iterable))

    def starmap(self, func: Job, iterable: Iterable[Any], chunksize: Any = 1) -> list[Any]:
        return self.map(lambda args: func(*args), iterable)

    def apply(self, func: Job, args: Any = (), kwds: Any = None) -> Any:
        return self.apply_async(func, args, kwds).get()

    def apply_async(
        self,
        func: Job,
        args: Any = (),
        kwds: Any = None,
        callback: Job | None = None,
        error_callback: Job | None = None,
    ) -> SimpleNamespace:
        done: Future[Any] = self._pool.submit(func, *args, **kwds or {})
        error = done.exception()
        if report := (callback if error is None else error_callback):
            report(done.result() if error is None else error)
        return SimpleNamespace(
            get=done.result, ready=done.done, successful=lambda: error is None, wait=self.join
        )

    def map_async(self, func: Job, iterable: Any, chunksize: Any = 1, **callbacks: Job) -> Any:
        return self.apply_async(partial(self.map, func, iterable), (), None, **callbacks)

    def starmap_async(self, func: Job, iterable: Any, chunksize: Any = 1, **callbacks: Job) -> Any:
        return self.map_async(lambda args: func(*args), iterable, **callbacks)

    def join(self, *args: object, **options: object) -> None:
        """There is never any work left."""

    def __enter__(self) -> Self:
        return self

    imap_unordered = imap
    close = terminate = __exit__ = join


def _no_processes(*args: Any, **options: Any) -> NoReturn:
    raise for_lack_of(
        "subprocess",
        OSError,
        "a program is one process; use ThreadPoolExecutor, or subprocess.run()",
    )


class ProcessPoolExecutor(concurrent.futures.Executor):
    """Can be imported, and says why it cannot be used."""

    __init__ = _no_processes


def patch_pool(module: Any) -> None:
    module.Pool.__init__, module.ThreadPool = _no_processes, ThreadPool


def patch_process(module: Any) -> None:
    module.BaseProcess.start = _no_processes


def install() -> None:
    executor: Any = ThreadPoolExecutor
    executor.submit, executor._adjust_thread_count = _submit, lambda pool: None
    vars(concurrent.futures).update(ProcessPoolExecutor=ProcessPoolExecutor)
    # multiprocessing.pool imports it, for processes alone.
    sys.modules["_multiprocessing"] = ModuleType("_multiprocessing")
