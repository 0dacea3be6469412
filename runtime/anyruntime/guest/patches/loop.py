"""asyncio's event loop. When no task can go on, it sends the waiting requests as one batch.

Its clock is its own, since reading the real one would make a record at every turn. It moves by
what the loop has slept, and by what requests took to send: never by a wait for approval.
"""

import asyncio
import heapq
import time
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NoReturn

from anyruntime.guest.door import effect
from anyruntime.guest.launch import for_lack_of
from anyruntime.guest.patches import messages, threads
from anyruntime.guest.patches.dead_ends import no_sockets
from anyruntime.guest.patches.messages import HttpCall, Result

LARGEST_BATCH = 1000
# A task that spins on sleep(0) is never idle, and must not keep the others waiting for ever.
MOST_BUSY_TURNS = 1000
BUSY_TURNS_S = 0.01


@dataclass
class _AwaitedCall:
    """A call that a task is waiting for."""

    call: HttpCall
    result: asyncio.Future[Result]
    asker: Any


class Loop(asyncio.BaseEventLoop):
    """An event loop whose only input and output are effects."""

    _scheduled: list[Any]

    def __init__(self) -> None:
        super().__init__()
        self.waiting: list[_AwaitedCall] = []
        self._now, self._clock_resolution, self._busy_turns = 0.0, 1e-5, 0
        self._selector = SimpleNamespace(select=self._wait)

    def time(self) -> float:
        return self._now

    def _wait(self, timeout: float | None) -> None:
        if timeout == 0:
            self._busy_turns += 1
            if self._busy_turns < MOST_BUSY_TURNS:
                return
            self._now += BUSY_TURNS_S
        self._busy_turns = 0
        live = [request for request in self.waiting if not request.result.done()]
        self.waiting = live[LARGEST_BATCH:]
        if live:
            self._send(live[:LARGEST_BATCH])
        elif timeout is None:
            threads.wait_until(lambda: bool(vars(self)["_ready"]))
        elif timeout:
            time.sleep(round(timeout, 6))
            self._now += timeout

    def _send(self, requests: list[_AwaitedCall]) -> None:
        timers = [timer for timer in self._scheduled if not timer.cancelled()]
        deadlines = _deadlines_by_task(self, timers)
        guards = [deadlines.get(request.asker, []) for request in requests]
        limits = [
            self._limit(request.call, own) if timers else 0.0
            for request, own in zip(requests, guards, strict=True)
        ]
        try:
            results = _perform([request.call for request in requests])
        except Exception as error:
            for request in requests:
                request.result.set_exception(error)
            return
        # A deadline counts only its own requests: it would not have waited for the others.
        spent = {id(timer): 0.0 for own in deadlines.values() for timer in own}
        longest, cut_short = 0.0, []
        for request, result, own, limit in zip(requests, results, guards, limits, strict=True):
            is_cut_short = limit and messages.cause_of(result.get("error", {})) == "deadline"
            seconds = limit if is_cut_short else result.get("seconds", 0.0)
            longest = max(longest, seconds)
            for timer in own:
                spent[id(timer)] = max(spent[id(timer)], seconds)
            if is_cut_short:
                cut_short.append((request.result, result))
            else:
                request.result.set_result(result)
        for timer in timers:
            timer._when += longest - spent.get(id(timer), longest)
        heapq.heapify(self._scheduled)
        self._now += longest
        for future, result in cut_short:
            self._settle_after_deadline(future, result)

    def _settle_after_deadline(self, future: asyncio.Future[Result], result: Result) -> None:
        """The deadline cancels the task first, unless the task has shielded itself."""
        timer = self.call_later(0.001, _settle, future, result)
        future.add_done_callback(lambda future: timer.cancel())

    def _limit(self, call: HttpCall, deadlines: list[Any]) -> float:
        """Have the host time the call, and end it at the first of its deadlines, if any."""
        call.payload["timed"] = True
        if not deadlines:
            return 0.0
        left = min(timer.when() for timer in deadlines) - self._now
        limit: float = min(max(round(left, 6), 0.001), messages.LONGEST_TIMEOUT_S)
        call.payload["timeout"] = call.payload.get("timeout", {}) | {"total": limit}
        return limit

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Its work was done when it was submitted."""

    async def _make_subprocess_transport(self, *args: Any, **options: Any) -> NoReturn:
        why = "asyncio cannot start a process in the cage; use subprocess.run"
        raise for_lack_of("subprocess", NotImplementedError, why)


def _settle(future: asyncio.Future[Result], result: Result) -> None:
    if not future.done():
        future.set_result(result)


def _perform(calls: list[HttpCall]) -> list[Result]:
    if len(calls) == 1:
        return [calls[0].perform()]
    names = [call.name for call in calls]
    name = names[0] if len(set(names)) == 1 else names
    batch = effect("batch", {"name": name, "payloads": [call.payload for call in calls]})
    results: list[Result] = batch["results"]
    return results


def _cancelled_by(timer: Any) -> list[Any]:
    """The tasks that a timer is the deadline of, by asyncio's, anyio's or aiohttp's timeouts."""
    owner = getattr(timer._callback, "__self__", None)
    if isinstance(owner, asyncio.Timeout):
        return [vars(owner)["_task"]]
    match type(owner).__name__:
        case "CancelScope":
            return [getattr(owner, "_host_task", None)]
        case "TimeoutHandle":
            timers = [callback.__self__ for callback, *_ in getattr(owner, "_callbacks", ())]
            return [task for timer in timers for task in getattr(timer, "_tasks", ())]
    return []


def _deadlines_by_task(loop: Loop, timers: list[Any]) -> dict[Any, list[Any]]:
    """Follows each deadline's cancellation down, through awaits, gathers and task groups."""
    members: dict[Any, list[Any]] = {}
    for task in asyncio.all_tasks(loop) if timers else ():
        for callback, _ in task._callbacks or ():
            if isinstance(group := getattr(callback, "__self__", None), asyncio.TaskGroup):
                members.setdefault(vars(group)["_parent_task"], []).append(task)
    deadlines: dict[Any, list[Any]] = {}
    for timer in timers:
        reached = _cancelled_by(timer)
        while reached:
            if (each := reached.pop()) is not None and timer not in deadlines.get(each, ()):
                deadlines.setdefault(each, []).append(timer)
                reached.append(getattr(each, "_fut_waiter", None))
                reached += [*getattr(each, "_children", ()), *members.get(each, ())]
    return deadlines


def send(call: HttpCall, asker: Any = None) -> asyncio.Future[Result]:
    """Perform `call` for a task, together with whatever the other tasks ask for."""
    running = asyncio.get_running_loop()
    assert isinstance(running, Loop)
    request = _AwaitedCall(call, running.create_future(), asker or asyncio.current_task())
    running.waiting.append(request)
    return request.result


def patch_anyio(to_thread: Any) -> None:
    async def run_sync(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return await asyncio.to_thread(function, *args)

    to_thread.run_sync = run_sync


def install() -> None:
    # No signal reaches a program, and nothing wakes the loop from outside.
    signals = ("add_signal_handler", "remove_signal_handler")
    for name in (*signals, "_process_events", "_write_to_self"):
        setattr(Loop, name, lambda *args: None)
    for name in ("add_reader", "add_writer"):
        setattr(Loop, name, no_sockets)
    vars(asyncio)["unix_events"]._DefaultEventLoopPolicy._loop_factory = Loop
    vars(asyncio).update(EventLoop=Loop, SelectorEventLoop=Loop)
