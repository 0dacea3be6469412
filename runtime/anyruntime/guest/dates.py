"""`datetime` on the recorded clock and in the user's zone, and anyrt's instants."""

import gc
import sys
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Any

from anyruntime.guest.clock import local_zone, now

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


def install() -> None:
    # Subclasses would show in isinstance, repr and pickles, and in what C code returns. So the
    # methods are replaced in the types themselves, in the dict behind their read-only view.
    for kind, methods in ((date, _Date), (datetime, _Datetime)):
        (members,) = gc.get_referents(vars(kind))
        members.update({name: m for name, m in vars(methods).items() if not name.startswith("_")})
    vars(sys)["_clear_internal_caches"]()
