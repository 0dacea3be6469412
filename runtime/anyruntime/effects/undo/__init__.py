"""Taking back a run's writes: what the bundled `undo` program asks of the host."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from anyruntime.broker.parts import Parts
from anyruntime.call import Call, Effect
from anyruntime.effects.registry import Nothing, effect
from anyruntime.effects.undo.undoing import Undoing
from anyruntime.model.values import Object


class Which(msgspec.Struct):
    """One write of the run that is being undone."""

    seq: int


@effect("undo.list", Nothing, housekeeping=True, mockable=False)
def list_writes(call: Call[Nothing], undoing: Undoing) -> Object:
    return {"writes": undoing.listing()}


@effect("undo.step", Which, housekeeping=True, mockable=False)
def step(call: Call[Which], undoing: Undoing) -> Object:
    writes, why = undoing.step(call.payload.seq, call)
    return {"writes": [each._asdict() for each in writes], "why": why}


@effect("undo.outcome", Nothing, housekeeping=True, mockable=False)
def outcome(call: Call[Nothing], undoing: Undoing) -> Object:
    return {"outcome": undoing.latest_outcome()}


def checked_again(find_effect: Callable[[str], Effect[Any]]) -> Callable[[str], Effect[Any]]:
    """The effects of an undo run. Each write is checked once more, after any wait at the gate."""

    @cache
    def find(name: str) -> Effect[Any]:
        plain = find_effect(name)

        def prepare(call: Call[Any], undoing: Undoing, parts: Parts) -> None:
            if call.is_write and not call.meta.hosted:
                undoing.check_again(call)
            if plain.prepare:
                parts.bind(plain.prepare)(call)

        return replace(plain, prepare=prepare) if plain.leaves_process else plain

    return find
