"""Readings that would differ from run to run, pinned by being recorded."""

import os
import time
from collections.abc import Callable
from functools import cache
from typing import Annotated, NamedTuple

import msgspec

from anyruntime.broker.stop import Stop
from anyruntime.call import Call
from anyruntime.effects.registry import Nothing, effect
from anyruntime.model import limits
from anyruntime.model.options import Options
from anyruntime.model.values import Object
from anyruntime.posix.system import system_zone


class Sleep(msgspec.Struct):
    """The payload of `sleep`."""

    seconds: Annotated[int, msgspec.Meta(ge=0)] | Annotated[float, msgspec.Meta(ge=0)]


class FuelGauge(NamedTuple):
    """Reads the fuel that the cage has left."""

    remaining: Callable[[], int]


@cache
def _zone() -> str | None:
    return os.environ["TZ"].lstrip(":") or None if "TZ" in os.environ else system_zone()


@effect("time.now", Nothing, housekeeping=True)
def now(call: Call[Nothing]) -> Object:
    epoch = time.time()
    return {"epoch": epoch, "offset_s": time.localtime(epoch).tm_gmtoff, "tz": _zone()}


@effect("uuid4", Nothing, housekeeping=True)
def uuid4(call: Call[Nothing]) -> Object:
    import uuid

    return {"hex": str(uuid.uuid4())}


@effect("sleep", Sleep, housekeeping=True, concurrent=True)
def sleep(call: Call[Sleep], stop: Stop) -> Object:
    stop.sleep(min(call.payload.seconds, limits.SLEEP_SECONDS))
    return {"slept": call.payload.seconds}


@effect("fuel.state", Nothing, housekeeping=True, mockable=False)
def fuel_state(call: Call[Nothing], gauge: FuelGauge, options: Options) -> Object:
    return {"remaining": gauge.remaining(), "budget": options.fuel}
