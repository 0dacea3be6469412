"""The cage's one door. A request is `name\\npayload`; a reply is `+output`, `-error` or `!`."""

import sqlite3
import traceback
from collections.abc import Callable
from typing import Any

from anyruntime.broker.batch import Batch
from anyruntime.broker.call import Call
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.spans import Spans
from anyruntime.model import limits
from anyruntime.model.errors import EffectError, Halt, UsageError
from anyruntime.model.values import Object, dumps, parse


class Door:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._context = pipeline.context
        self.spans = Spans(pipeline)
        self._declarations = {
            "span.begin": self.spans.begin,
            "span.end": self.spans.end,
            "print": self.spans.print,
        }
        self._calls = 0
        self.has_failed = False
        """Something went wrong that is no doing of the program's."""

    def cross(self, request: str) -> str:
        """Never raises: whatever goes wrong on our side ends the run with the gate shut."""
        stop = self._context.stop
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
            self.has_failed = True
            stop.request(fault(error, self._context.scrubber.text))
        return "!"

    def _answer(self, request: str) -> str:
        name, _, text = request.partition("\n")
        flaw = None
        try:
            payload = _parse(name, text)
            if name in self._declarations:
                return "+" + dumps(self._declarations[name](payload))
            if name == "batch":
                self._calls += 1
                slots = Batch(self._pipeline, payload, self._calls).perform()
                return f'+{{"results":[{",".join(map(self._slot, slots))}]}}'
        except EffectError as error:
            # No mask has been applied, so only the size may be recorded.
            flaw, payload = error, {"refusedCharacters": len(text)}
        self._calls += 1
        effect = self._pipeline.find_effect(name[: limits.NAME_CHARACTERS])
        call = Call(effect, payload, str(self._calls))
        call.flaw = flaw
        output, failure = self._received(self._pipeline.perform_chain(call))
        return "-" + dumps(failure) if failure else "+" + output

    def _slot(self, call: Call[Any]) -> str:
        output, failure = self._received(call)
        return dumps({"error": failure}) if failure else output

    def _received(self, call: Call[Any]) -> tuple[str, Object | None]:
        if call.error:
            return "", {**call.error, "seq": call.seq}
        if not call.effect.deliver:
            return call.output_json, None
        try:
            return dumps(call.effect.deliver(self._context, call.sent)), None
        except EffectError as error:
            return "", {**error.as_json(), "seq": call.seq}


def _parse(name: str, text: str) -> Any:
    try:
        if len(text) > limits.PAYLOAD_BYTES:
            raise ValueError(f"it is over {limits.PAYLOAD_BYTES // limits.MIB} MiB; use a Blob")
        return parse(text)
    except ValueError as error:
        raise EffectError("ValueError", f"bad payload for {name[:80]}: {error}") from None


def fault(error: Exception, scrub: Callable[[str], str]) -> Halt:
    if isinstance(error, UsageError):
        return Halt("error", "ConfigError", str(error))
    if isinstance(error, sqlite3.Error | OSError):
        return Halt(
            "error",
            "StoreError",
            f"the store cannot be written ({error}), so nothing more was sent. "
            "Free the disk or the lock, then resume the run.",
        )
    where = "".join(traceback.format_exception(error))
    message = f"anyconsole itself failed ({error!r}), so nothing more was sent"
    return Halt("error", "HostFault", scrub(message), traceback=scrub(where))
