"""A column's cells as keys to sort by. Cells that can be read in several ways give a reading for each."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from itertools import accumulate, pairwise, repeat
from operator import le
from typing import Any, NamedTuple

from recwiz_tok.files.cells import cell_text
from recwiz_tok.readers.times import CLOCK, DAY, MOMENT, seconds_of

NUMBER = "number"

# A key for each cell, or None where the cell gives none.
Keys = list[Any]

_NUMBER_FORMS: dict[re.Pattern[str], Callable[[str], Any]] = {
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?"): Decimal,
    # As in an outline, where 1.10 follows 1.9.
    re.compile(r"\d+(\.\d+)*"): lambda text: tuple(map(int, text.split("."))),
    re.compile(r"\d{1,3}([.,]\d{3})*"): lambda text: int(re.sub(r"\D", "", text)),
}
_DAY_THEN_CLOCK = re.compile(r"([^:]+ )\d\d:\d\d(:\d\d)?")
_DAY_SECONDS = 86_400


class Readings(NamedTuple):
    """`kind` is NUMBER, MOMENT, DAY or CLOCK; or None if no cell can be read."""

    kind: str | None
    ways: list[Keys]


def plainly_rise(cells: Sequence[Any]) -> bool:
    """A quick look, which settles most dialogues. If it is true, no cell is below the one before it."""
    try:
        if not isinstance(cells[0], str):
            return all(map(le, [0, *cells], cells))
        if cells[0].isdecimal():
            keys: Sequence[Any] = list(map(int, cells, repeat(10)))
        elif cells[0][4:5] == "-":
            keys = list(map(datetime.fromisoformat, cells))
        else:
            # Within one day, times on a 24-hour clock sort as text.
            day = _DAY_THEN_CLOCK.fullmatch(cells[0])
            if not day or not cells[-1].startswith(day[1]) or len(set(map(len, cells))) > 1:
                return False
            keys = cells
        return all(map(le, keys, keys[1:]))
    except (ValueError, TypeError):
        return False


def _texts(cells: Sequence[Any]) -> list[str]:
    return ["" if isinstance(cell, list | dict) else cell_text(cell).strip()[:80] for cell in cells]


def as_turns(cells: Sequence[Any]) -> Readings:
    """Numbers, or else times."""
    texts = _texts(cells)
    with suppress(ValueError):
        return Readings(NUMBER, [list(map(int, texts))])
    numbers, times = _numbers(texts), _times(texts)
    # 31.01.2026 is a day, although an outline could have such a number.
    return times if _gaps(times) <= _gaps(numbers) else numbers


def as_times(cells: Sequence[Any]) -> Readings:
    """Times, or else numbers, such as a spreadsheet's count of days."""
    texts = _texts(cells)
    times = _times(texts)
    return times if times.kind else _numbers(texts)


def _gaps(readings: Readings) -> int:
    return readings.ways[0].count(None)


def _fullest(kind: str | None, ways: list[Keys]) -> Readings:
    fewest = min(keys.count(None) for keys in ways)
    return Readings(kind if fewest < len(ways[0]) else None, [keys for keys in ways if keys.count(None) == fewest])


def _numbers(texts: list[str]) -> Readings:
    ways = [[read(text) if form.fullmatch(text) else None for text in texts] for form, read in _NUMBER_FORMS.items()]
    kind, ways = _fullest(NUMBER, ways)
    # With both 1.1 and 1.10 among them, they are not decimals.
    most = max(len(set(keys)) for keys in ways)
    return Readings(kind, [keys for keys in ways if len(set(keys)) == most])


def _times(texts: list[str]) -> Readings:
    kinds, day_first, month_first = map(list, zip(*map(seconds_of, texts), strict=True))
    kind = next((kind for kind in (CLOCK, MOMENT, DAY) if kind in kinds), None)
    if kind == CLOCK and None not in day_first:
        steps = ((b - a + _DAY_SECONDS / 2) % _DAY_SECONDS - _DAY_SECONDS / 2 for a, b in pairwise(day_first))
        over_midnight = list(accumulate(steps, initial=day_first[0]))
        return Readings(kind, [day_first, over_midnight])
    return _fullest(kind, [day_first] if day_first == month_first else [day_first, month_first])
