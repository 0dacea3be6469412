"""Readings that would differ from run to run, pinned by being recorded."""

import os
import time
from functools import cache
from typing import Annotated

import msgspec

from anyruntime.call import Call, Context, Upkeep
from anyruntime.effects import Nothing, declared
from anyruntime.model import limits
from anyruntime.model.values import Object
from anyruntime.posix.system import system_zone


class Duration(msgspec.Struct):
    """The payload of `sleep`."""

    seconds: Annotated[int, msgspec.Meta(ge=0)] | Annotated[float, msgspec.Meta(ge=0)]


@cache
def _zone() -> str | None:
    return os.environ["TZ"].lstrip(":") or None if "TZ" in os.environ else system_zone()


@declared
class TimeNow(Upkeep[Nothing]):
    name = "time.now"
    payload = Nothing

    def run(self, call: Call[Nothing], context: Context) -> Object:
        epoch = time.time()
        return {"epoch": epoch, "offset_s": time.localtime(epoch).tm_gmtoff, "tz": _zone()}


@declared
class Uuid4(Upkeep[Nothing]):
    name = "uuid4"
    payload = Nothing

    def run(self, call: Call[Nothing], context: Context) -> Object:
        import uuid

        return {"hex": str(uuid.uuid4())}


@declared
class Sleep(Upkeep[Duration]):
    name = "sleep"
    payload = Duration
    is_upkeep = False  # A pause explains a gap in the tree.
    concurrent = True

    def run(self, call: Call[Duration], context: Context) -> Object:
        context.stop.sleep(min(call.payload.seconds, limits.SLEEP_SECONDS))
        return {"slept": call.payload.seconds}


@declared
class FuelState(Upkeep[Nothing]):
    name = "fuel.state"
    payload = Nothing
    mockable = False

    def run(self, call: Call[Nothing], context: Context) -> Object:
        return {"remaining": context.fuel_remaining(), "budget": context.environment.options.fuel}
