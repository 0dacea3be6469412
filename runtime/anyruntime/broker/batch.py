"""Fan-out: reads run side by side, a mutate is a barrier, and records land in input order."""

from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from anyruntime.broker.call import Call, checked
from anyruntime.broker.pipeline import Pipeline
from anyruntime.broker.registry import REGISTRY
from anyruntime.broker.stop import Background
from anyruntime.model import limits
from anyruntime.model.errors import EffectError


class Request(msgspec.Struct):
    name: str
    payloads: list[Any]

    def __post_init__(self) -> None:
        if len(self.payloads) > limits.BATCH_ITEMS:
            raise ValueError(f"a batch holds at most {limits.BATCH_ITEMS:,} items; split it")


class Batch:
    def __init__(self, pipeline: Pipeline, payload: Any, number: int) -> None:
        request = checked("batch", payload, Request)
        effect = pipeline.find_effect(request.name)
        if request.name not in REGISTRY:
            raise EffectError("unknown_effect", f"a batch cannot hold {request.name[:80]!r}")
        self._pipeline = pipeline
        self._id = f"b{number}"
        self._calls = [
            Call(effect, item, f"{number}.{index}") for index, item in enumerate(request.payloads)
        ]
        for index, call in enumerate(self._calls):
            call.meta["batch"] = {"id": self._id, "i": index}
        self._is_surveyed = False
        self._sound: dict[str, Call[Any]] = {}
        self._started_up_to = 0

    def perform(self) -> list[Call[Any]]:
        done, size = [], 0
        for index, call in enumerate(self._calls):
            if size > limits.BATCH_RESULT_BYTES:
                most = limits.BATCH_RESULT_BYTES // limits.MIB
                message = f"the batch's results are over {most} MiB already; split it"
                call.flaw = EffectError("response_too_large", message)
            # Mocks answer in order, and what they answer must be neither sent nor asked about.
            elif not self._pipeline.is_serving and not self._pipeline.mocks.active:
                self._survey(index)
                self._start_reads(index)
            done.append(self._pipeline.perform_chain(call))
            size += len(done[-1].output_json)
        return done

    def _survey(self, first: int) -> None:
        """Describe the items that are left, once, and place their holds as one list."""
        if self._is_surveyed:
            return
        self._is_surveyed = True
        for call in self._calls[first:]:
            # The item's own turn in the pipeline meets the same error, and records it.
            with suppress(EffectError):
                self._pipeline.check(call)
                self._sound[call.position] = call
        self._pipeline.gate.place_together(list(self._sound.values()), self._id)

    def _start_reads(self, current: int) -> None:
        pipeline, context = self._pipeline, self._pipeline.context
        end = min(len(self._calls), current + limits.BATCH_CONCURRENCY)
        for index in range(max(current, self._started_up_to), end):
            call = self._calls[index]
            if call.position in self._sound:
                if not self._can_start_early(call):
                    return
                try:
                    if call.effect.prepare:
                        call.effect.prepare(context, call)
                    call.running = Background(context.stop, partial(pipeline.handle, call))
                except EffectError as error:
                    call.running = Background(context.stop, partial(_raise, error))
            self._started_up_to = index + 1

    def _can_start_early(self, call: Call[Any]) -> bool:
        has_budget = self._pipeline.context.options.max_cost is not None
        return (
            call.effect.concurrent
            and not call.facts.mutates
            and not (has_budget and call.facts.capability == "llm.chat")
            and self._pipeline.gate.passes_unasked(call)
        )


def _raise(error: EffectError) -> None:
    raise error
