"""The cage's one door. A request is `name\\npayload`; a reply is `+output`, `-error` or `!`.

A large batch is answered `*count`, and the guest asks for each result with `*`.
"""

from collections import deque
from collections.abc import Callable
from itertools import cycle
from typing import Any

import msgspec
from msgspec.structs import replace

from anyruntime.broker.batch import Batch
from anyruntime.broker.call_runner import CallRunner
from anyruntime.broker.spans import Spans
from anyruntime.call import Call, checked
from anyruntime.drivers.faults import fault
from anyruntime.effects import Unknown, effect_as_written
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt
from anyruntime.model.record import Failure
from anyruntime.model.values import dumps, parse


class _BatchRequest(msgspec.Struct):
    """The payload of `batch`."""

    name: str | list[str]
    """One effect for all the payloads, or one for each."""
    payloads: list[Any]

    def __post_init__(self) -> None:
        if len(self.payloads) > limits.BATCH_ITEMS:
            raise ValueError(f"a batch holds at most {limits.BATCH_ITEMS:,} items; split it")
        if isinstance(self.name, list) and len(self.name) != len(self.payloads):
            raise ValueError("a list of names has one for each payload")


class Door:
    """Turns each message from the cage into calls, and their results into its reply."""

    def __init__(self, runner: CallRunner, spans: Spans) -> None:
        self._runner = runner
        self._pipeline = runner.pipeline
        self._declarations: dict[str, Callable[[Any], object]] = {
            "span.begin": spans.begin,
            "span.end": spans.end,
            "print": spans.print,
        }
        self._calls = 0
        self._uncollected: deque[Call[Any]] = deque()

    def cross(self, request: str) -> str:
        """Never raises: whatever goes wrong on our side ends the run with the gate shut."""
        stop = self._pipeline.stop
        try:
            stop.check()
            reply = self._answer(request)
            if self._pipeline.cursor:
                self._pipeline.cursor.check_spent()
            stop.check()
            return reply
        except Halt as halt:
            stop.request(halt)
        except Exception as error:
            stop.is_fault = True
            stop.request(fault(error, self._pipeline.context.environment))
        return "!"

    def _answer(self, request: str) -> str:
        if request == "*" and self._uncollected:
            return self._slot(self._uncollected.popleft())
        name, _, text = request.partition("\n")
        flaw = None
        try:
            payload = _parse(name, text)
            if name in self._declarations:
                return "+" + dumps(self._declarations[name](payload))
            if name == "batch":
                return self._results(self._batch(payload).perform())
        except EffectError as error:
            # No mask has been applied, so only the size may be recorded.
            flaw, payload = error, {"refusedCharacters": len(text)}
        self._calls += 1
        call = Call(effect_as_written(name[: limits.NAME_CHARACTERS]), payload, str(self._calls))
        call.flaw = flaw
        output, failure = self._received(self._runner.perform(call))
        return "-" + dumps(failure) if failure else "+" + output

    def _batch(self, payload: Any) -> Batch:
        self._calls += 1
        request = checked("batch", payload, _BatchRequest)
        names = [request.name] if isinstance(request.name, str) else request.name
        effects = [effect_as_written(name) for name in names]
        for effect in effects:
            if isinstance(effect, Unknown):
                raise EffectError("unknown_effect", f"a batch cannot hold {effect.name[:80]!r}")
        items = enumerate(zip(cycle(effects), request.payloads))
        calls = [Call(effect, item, f"{self._calls}.{index}") for index, (effect, item) in items]
        return Batch(self._runner, calls, f"b{self._calls}")

    def _results(self, calls: list[Call[Any]]) -> str:
        if sum(len(call.output_json) for call in calls) <= limits.MIB:
            return f'+{{"results":[{",".join(map(self._slot, calls))}]}}'
        # Whatever crosses is copied several times on its way.
        self._uncollected = deque(calls)
        return f"*{len(calls)}"

    def _slot(self, call: Call[Any]) -> str:
        output, failure = self._received(call)
        call.output_json = "null"
        return dumps({"error": failure}) if failure else output

    def _received(self, call: Call[Any]) -> tuple[str, Failure | None]:
        if call.error:
            return "", replace(call.error, seq=call.seq)
        try:
            return call.effect.delivered(call, self._pipeline.context), None
        except EffectError as error:
            return "", Failure(error.type, error.message, seq=call.seq)


def _parse(name: str, text: str) -> Any:
    try:
        if len(text) > limits.PAYLOAD_BYTES:
            raise ValueError(f"it is over {limits.PAYLOAD_BYTES // limits.MIB} MiB; use a Blob")
        return parse(text)
    except ValueError as error:
        raise EffectError("ValueError", f"bad payload for {name[:80]}: {error}") from None
