"""A moment in the past, as a person writes it."""

import re
import time
from datetime import date, datetime, timedelta

from anyruntime.model.errors import UsageError

SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_AGE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])")
_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_age(text: str) -> float | None:
    """The seconds in `30m` or `2w`."""
    age = _AGE.fullmatch(text.strip())
    return float(age[1]) * SECONDS_IN[age[2]] if age else None


def parse_moment(text: str) -> float:
    """Seconds since the epoch. A date or time without an offset is local."""
    word = text.strip().lower()
    if (age := parse_age(word)) is not None:
        return time.time() - age
    if word in _DAYS_AGO:
        word = str(date.today() - timedelta(_DAYS_AGO[word]))
    try:
        return datetime.fromisoformat(word.upper()).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text!r} is not a time. Give an age (30m, 12h, 7d, 2w), today, yesterday, "
            "or a date such as 2026-03-01 or 2026-03-01T09:30."
        ) from None
