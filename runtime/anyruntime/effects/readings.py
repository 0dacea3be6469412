"""Readings that would differ from run to run, pinned by being recorded."""

import os
import time
from functools import cache
from typing import Annotated

import msgspec

from anyruntime.broker.call import Call
from anyruntime.broker.context import Context
from anyruntime.broker.registry import Nothing, effect
from anyruntime.model import limits
from anyruntime.model.values import Object
from anyruntime.posix import system_zone


class Sleep(msgspec.Struct):
    seconds: Annotated[int, msgspec.Meta(ge=0)] | Annotated[float, msgspec.Meta(ge=0)]


@cache
def _zone() -> str | None:
    return os.environ["TZ"].lstrip(":") or None if "TZ" in os.environ else system_zone()


@effect("time.now", Nothing, housekeeping=True)
def now(context: Context, call: Call[Nothing]) -> Object:
    epoch = time.time()
    return {"epoch": epoch, "offset_s": time.localtime(epoch).tm_gmtoff, "tz": _zone()}


@effect("uuid4", Nothing, housekeeping=True)
def uuid4(context: Context, call: Call[Nothing]) -> Object:
    import uuid

    return {"hex": str(uuid.uuid4())}


@effect("sleep", Sleep, housekeeping=True, concurrent=True)
def sleep(context: Context, call: Call[Sleep]) -> Object:
    context.stop.sleep(min(call.payload.seconds, limits.SLEEP_SECONDS))
    return {"slept": call.payload.seconds}


@effect("fuel.state", Nothing, housekeeping=True, mockable=False)
def fuel_state(context: Context, call: Call[Nothing]) -> Object:
    return {"remaining": context.fuel_remaining(), "budget": context.options.fuel}
