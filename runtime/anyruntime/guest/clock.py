"""`time` and `datetime` on the recorded clock and in the user's zone, and anyrt's instants."""

import gc
import logging
import re
import sys
import time
import zoneinfo
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import cache
from types import SimpleNamespace
from typing import Any

from anyruntime.guest.door import effect

LONGEST_SLEEP_S = 300

_frozen: Any = SimpleNamespace(**vars(time))
_last_reading: dict[str, Any] = {}
_latest = 0.0


def now() -> float:
    """The present, in seconds since 1970."""
    _last_reading.update(effect("time.now"))
    return float(_last_reading["epoch"])


def started_at() -> float:
    """When the run began. Asking makes no record."""
    return float(_frozen.time())


def tz_offset() -> int:
    """The user's present offset from UTC, in seconds."""
    now()
    return int(_last_reading["offset_s"])


def local_zone() -> tzinfo:
    if not _last_reading:
        now()
    return _zone(_last_reading.get("tz"), _last_reading["offset_s"])


@cache
def _zone(name: str | None, offset_s: int) -> tzinfo:
    try:
        return zoneinfo.ZoneInfo(name or "")
    except (KeyError, ValueError):
        return timezone(timedelta(seconds=offset_s))


def monotonic() -> float:
    global _latest
    _latest = max(_latest, now())
    return _latest


def sleep(seconds: float) -> None:
    if not 0 <= seconds < float("inf"):
        raise ValueError("sleep length must be non-negative and finite")
    while seconds > LONGEST_SLEEP_S:
        effect("sleep", {"seconds": LONGEST_SLEEP_S})
        seconds -= LONGEST_SLEEP_S
    effect("sleep", {"seconds": seconds})


def gmtime(seconds: float | None = None) -> Any:
    return _frozen.gmtime(now() if seconds is None else seconds)


def localtime(seconds: float | None = None) -> time.struct_time:
    moment = datetime.fromtimestamp((now() if seconds is None else seconds) // 1, local_zone())
    fields = (*moment.timetuple()[:8], int(bool(moment.dst())))
    offset = moment.utcoffset() or timedelta()
    return time.struct_time((*fields, moment.tzname(), int(offset.total_seconds())))


def mktime(fields: tuple[int, ...]) -> float:
    # Going through UTC brings fields that are out of range back into it.
    wall = datetime(1970, 1, 1, tzinfo=local_zone()) + timedelta(seconds=_frozen.mktime(fields))
    repeated = wall.replace(fold=1)
    wants_standard_time = fields[8] == 0 and wall.dst() and not repeated.dst()
    return (repeated if wants_standard_time else wall).timestamp()


def strftime(format: str, fields: Any = None) -> Any:
    fields = localtime() if fields is None else fields
    if getattr(fields, "tm_gmtoff", None) is not None:
        hours, minutes = divmod(abs(fields.tm_gmtoff) // 60, 60)
        offset = f"{'-' if fields.tm_gmtoff < 0 else '+'}{hours:02}{minutes:02}"
        zone = {"%z": offset, "%Z": fields.tm_zone or ""}
        format = re.sub("%.", lambda code: zone.get(code[0], code[0]), format)
    return _frozen.strftime(format, fields)


def asctime(fields: Any = None) -> Any:
    return _frozen.asctime(localtime() if fields is None else fields)


def ctime(seconds: float | None = None) -> Any:
    return asctime(localtime(seconds))


_ZONE_CONSTANTS = ("timezone", "altzone", "daylight", "tzname")


def _zone_constant(name: str) -> Any:
    if name not in _ZONE_CONSTANTS:
        raise AttributeError(f"module 'time' has no attribute {name!r}")
    local_zone()
    seasons = [localtime(_last_reading["epoch"] + days * 86400) for days in (0, 91, 182, 273)]
    standard, *_, summer = sorted(seasons, key=lambda season: season.tm_gmtoff)
    return {
        "timezone": -standard.tm_gmtoff,
        "altzone": -summer.tm_gmtoff,
        "daylight": int(standard.tm_gmtoff != summer.tm_gmtoff),
        "tzname": (standard.tm_zone, summer.tm_zone),
    }[name]


def _in_nanoseconds(clock: Callable[..., float]) -> Callable[..., int]:
    return lambda *which: round(clock(*which) * 1e6) * 1000


def _clock_gettime(which: int) -> float:
    return now() if which == time.CLOCK_REALTIME else monotonic()


_native = dict(vars(datetime))


class _Date:
    """The methods of `date` that read the clock."""

    @classmethod
    def today(cls: Any) -> Any:
        return cls.fromtimestamp(now())

    @classmethod
    def fromtimestamp(cls: Any, timestamp: float) -> Any:
        local = datetime.fromtimestamp(timestamp // 1, local_zone())
        return cls(local.year, local.month, local.day)


class _Datetime:
    """The methods of `datetime` that read the clock."""

    @classmethod
    def now(cls: Any, tz: tzinfo | None = None) -> Any:
        return cls.fromtimestamp(now(), tz)

    @classmethod
    def utcnow(cls: Any) -> Any:
        return cls.now(UTC).replace(tzinfo=None)

    @classmethod
    def fromtimestamp(cls: Any, timestamp: float, tz: tzinfo | None = None) -> Any:
        if tz is not None:
            return _native["fromtimestamp"](cls, timestamp, tz)
        return _native["fromtimestamp"](cls, timestamp, local_zone()).replace(tzinfo=None)

    def timestamp(self: Any) -> Any:
        return _native["timestamp"](_aware(self))

    def astimezone(self: Any, tz: tzinfo | None = None) -> Any:
        if tz is not None:
            return _native["astimezone"](_aware(self), tz)
        local = _native["astimezone"](_aware(self).astimezone(UTC), local_zone())
        return local.replace(tzinfo=timezone(local.utcoffset(), local.tzname()), fold=0)


def _aware(moment: datetime) -> datetime:
    return moment.replace(tzinfo=local_zone()) if moment.utcoffset() is None else moment


def ts_s(value: Any) -> float | None:
    """Seconds since 1970 of an instant, a number, a datetime or ISO text; otherwise None."""
    match value:
        case bool():
            return None
        case int() | float():
            return value
        case {"$date": int() | float() as milliseconds}:
            return milliseconds / 1000
        case {"$date": str() as text} | (str() as text):
            try:
                return ts_s(datetime.fromisoformat(text))
            except ValueError:
                return None
        case datetime():
            return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    return None


def instant(value: Any) -> dict[str, int]:
    """`{"$date": milliseconds}` from seconds, ISO text (UTC unless it says) or an instant."""
    seconds = ts_s(value)
    if seconds is None:
        raise ValueError(f"expected seconds, ISO 8601 text or an instant, not {value!r}")
    return {"$date": round(seconds * 1000)}


def fmt_ts(value: Any, fmt: str = "%a %Y-%m-%d %H:%M", offset_s: int | None = None) -> str:
    """A time as text, in the user's zone unless an offset from UTC is given."""
    seconds = ts_s(value)
    if seconds is None:
        return "undated"
    zone = local_zone() if offset_s is None else timezone(timedelta(seconds=offset_s))
    moment = datetime.fromtimestamp(seconds, zone)
    return f"{moment.strftime(fmt)} {moment:%:z}"


def _patch_datetime() -> None:
    # Subclasses would show in isinstance, repr and pickles, and in what C code returns. So the
    # methods are replaced in the types themselves, in the dict behind their read-only view.
    for kind, methods in ((date, _Date), (datetime, _Datetime)):
        (members,) = gc.get_referents(vars(kind))
        members.update({name: m for name, m in vars(methods).items() if not name.startswith("_")})
    vars(sys)["_clear_internal_caches"]()


def install() -> None:
    clocks: dict[str, Callable[..., float]] = {
        "time": now,
        "monotonic": monotonic,
        "perf_counter": monotonic,
        "clock_gettime": _clock_gettime,
        # These would count from a moment in the build.
        "process_time": lambda: 0.0,
        "thread_time": lambda: 0.0,
    }
    functions: dict[str, Callable[..., Any]] = {
        **clocks,
        **{f"{name}_ns": _in_nanoseconds(clock) for name, clock in clocks.items()},
        **{f.__name__: f for f in (sleep, gmtime, localtime, mktime, strftime, asctime, ctime)},
    }
    # Like the originals, these must not turn into methods when a class holds them.
    vars(time).update(
        {name: staticmethod(f) for name, f in functions.items() if hasattr(time, name)}
    )
    for name in _ZONE_CONSTANTS:
        vars(time).pop(name, None)
    vars(time)["__getattr__"] = _zone_constant
    logging.Formatter.converter = time.localtime
    # Parsing a date would otherwise read the zone, and so make a record.
    vars(sys.modules["_strptime"])["time"] = _frozen
    _patch_datetime()


def boot() -> None:
    vars(logging)["_startTime"] = _frozen.time_ns()
