"""Times as logs and spreadsheets write them. One that could mean two days is never guessed."""

import re
import warnings
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

# Seconds since 1970, or thousandths of them and so on. Other lengths may be a date's digits.
_EPOCH = re.compile(r"(?:\d{9}|1\d{9})((?<=\d{10})(?:\d{3}){1,3}|)(?:\.\d+)?")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_DAY_FIRST = re.compile(r"\d\d?\.\d\d?\.\d{4}")
_DAY_AND_MONTH = re.compile(r"(?<![\d/.-])(\d\d?)([/.-])(\d\d?)\2\d\d")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(?:\s?([ap])\.?m\b\.?)?", re.IGNORECASE)
_PLAIN_EPOCH, _UTC_EPOCH = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)

# What a time tells: a day and the time of that day, or only one of them.
MOMENT, DAY, CLOCK = "moment", "day", "clock"


def as_time(value: Any, notes: Counter[str]) -> datetime | None:
    """A time with no zone is taken for UTC."""
    text = str(value).strip()
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(text) / 10 ** len(epoch[1]), UTC)
    try:
        time: datetime | None = datetime.fromisoformat(text)
    except ValueError:
        time = _written_out(text) if len(text) < 80 and _YEAR.search(text) else None
    if time is None:
        notes["times that name no one day, left in info; write them as in 2026-03-31T14:00"] += 1
    return time and time.replace(tzinfo=time.tzinfo or UTC)


def _written_out(text: str) -> datetime | None:
    """The time, if it is the same whether the day or the month comes first, and whatever a missing part would be."""
    from dateutil import parser

    orders = _day_comes_first(text)
    defaults = datetime(2001, 1, 1), datetime(2002, 2, 2)
    with suppress(ValueError, OverflowError, Warning), warnings.catch_warnings(action="error"):
        one, other = (parser.parse(text, dayfirst=o, default=d) for o, d in zip(orders, defaults, strict=True))
        return one if one == other else None
    return None


def _day_comes_first(text: str) -> tuple[bool, bool]:
    """For each of two readings. They differ if the text's form does not settle it."""
    return (False, False) if _YEAR.match(text) else (True, bool(_DAY_FIRST.match(text)))


def seconds_of(text: str) -> tuple[str | None, float | None, float | None]:
    """To order times by: what this one tells, and its seconds with the day read first and with the month read first."""
    if epoch := _EPOCH.fullmatch(text):
        seconds = float(text) / 10 ** len(epoch[1])
        return MOMENT, seconds, seconds
    with suppress(ValueError):
        seconds = _seconds(datetime.fromisoformat(text))
        return MOMENT if len(text) > len("2026-03-31") else DAY, seconds, seconds
    seconds = 0
    if clock := _CLOCK.search(text):
        seconds = _hours(clock) * 3600 + int(clock[2]) * 60 + float((clock[3] or "0").replace(",", "."))
        if clock[0] == text:
            return CLOCK, seconds, seconds
        # The parser is slow, and many times share a day.
        text = text.replace(clock[0], "00:00", 1)
    elif text.replace(".", "", 1).isdecimal():
        return None, None, None
    one, other = (None if midnight is None else midnight + seconds for midnight in _midnights(text))
    if one is None and other is None:
        return None, None, None
    return MOMENT if clock and (_YEAR.search(text) or _DAY_AND_MONTH.search(text)) else DAY, one, other


def _hours(clock: re.Match[str]) -> int:
    return int(clock[1]) % 12 + 12 * (clock[4].lower() == "p") if clock[4] else int(clock[1])


def on_a_24_hour_clock(text: str) -> str:
    return _CLOCK.sub(lambda clock: f"{_hours(clock)}:{clock[2]}:{clock[3] or 0}", text)


def _seconds(time: datetime) -> float:
    return (time - (_UTC_EPOCH if time.tzinfo else _PLAIN_EPOCH)).total_seconds()


@lru_cache(4096)
def _midnights(text: str) -> tuple[float | None, ...]:
    from dateutil import parser

    def read(day_first: bool) -> float | None:
        with suppress(ValueError, ArithmeticError), warnings.catch_warnings(action="ignore"):
            day = parser.parse(text, dayfirst=day_first, default=datetime(2000, 1, 1))
            # The parser turns 31/01 round when it is asked for the month first.
            if not written or day.day == int(written[1 if day_first else 3]):
                return _seconds(day)
        return None

    written = _DAY_AND_MONTH.search(text)
    if not (written or _YEAR.search(text) or "00:00" in text):
        return None, None
    return tuple(map(read, _day_comes_first(text)))
