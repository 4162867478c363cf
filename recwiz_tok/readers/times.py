"""Times as logs and spreadsheets write them. One that could mean two days is never guessed."""

import re
import warnings
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

# Seconds since 1970, or thousandths of them and so on. Other lengths may be a date's digits.
_EPOCH = re.compile(r"(?:\d{9}|1\d{9})((?<=\d{10})(?:\d{3}){1,3}|)(?:\.\d+)?")
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")
_DAY_FIRST = re.compile(r"\d\d?\.\d\d?\.\d{4}")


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

    orders = (False, False) if _YEAR.match(text) else (True, bool(_DAY_FIRST.match(text)))
    defaults = datetime(2001, 1, 1), datetime(2002, 2, 2)
    with suppress(ValueError, OverflowError, Warning), warnings.catch_warnings(action="error"):
        one, other = (parser.parse(text, dayfirst=o, default=d) for o, d in zip(orders, defaults, strict=True))
        return one if one == other else None
    return None
