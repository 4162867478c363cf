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
from recwiz_tok.readers.times import CLOCK, DAY, MOMENT, on_a_24_hour_clock, seconds_of

NUMBER = "number"

# A key for each cell, or None where the cell gives none.
Keys = list[Any]

_NUMBER_FORMS: dict[re.Pattern[str], Callable[[str], Any]] = {
    re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?"): Decimal,
    # As in an outline, where 1.10 follows 1.9.
    re.compile(r"\d+(\.\d+)*"): lambda text: tuple(map(int, text.split("."))),
    re.compile(r"\d{1,3}([.,]\d{3})*"): lambda text: int(re.sub(r"\D", "", text)),
}
_THREE_LEVELS = re.compile(r"\d\d?(\.(0|[1-9]\d{0,2})){2}")
_DIGITS = re.compile(r"(\d+)")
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
    # 31.01.2026 is a day and 1.2.10 is not, although each could be read as the other.
    is_outline = any(map(_THREE_LEVELS.fullmatch, texts))
    return times if _gaps(times) <= _gaps(numbers) and not is_outline else numbers


def as_times(cells: Sequence[Any]) -> Readings:
    """Times; or else numbers, such as a spreadsheet's count of days; or else what their digits suggest."""
    texts = _texts(cells)
    if (times := _times(texts)).kind:
        return times
    return numbers if (numbers := _numbers(texts)).kind else Readings(None, [_by_digits(texts)])


def _by_digits(texts: list[str]) -> Keys:
    """For times in an unknown form or language. Two are compared only if they differ in nothing but their numbers."""
    parts = [_DIGITS.split(on_a_24_hour_clock(text)) for text in texts]
    keys = [0]
    for one, other in pairwise(parts):
        goes_back = one[::2] == other[::2] and list(map(int, other[1::2])) < list(map(int, one[1::2]))
        keys.append(keys[-1] - goes_back)
    return keys


def _gaps(readings: Readings) -> int:
    return readings.ways[0].count(None)


def _fullest(kind: str | None, ways: list[Keys]) -> Readings:
    fewest = min(keys.count(None) for keys in ways)
    return Readings(kind if fewest < len(ways[0]) else None, [keys for keys in ways if keys.count(None) == fewest])


def _numbers(texts: list[str]) -> Readings:
    ways = [[read(text) if form.fullmatch(text) else None for text in texts] for form, read in _NUMBER_FORMS.items()]
    # Decimals end in a zero only to be of one length, so beside 1.9, 1.10 is none.
    fractions = {text.partition(".")[2] for text in texts} - {""}
    is_outline = len(set(map(len, fractions))) > 1 and any(part.endswith("0") and part != "0" for part in fractions)
    return _fullest(NUMBER, ways[1:] if is_outline and None not in ways[1] else ways)


def _times(texts: list[str]) -> Readings:
    kinds, day_first, month_first = map(list, zip(*map(seconds_of, texts), strict=True))
    kind = next((kind for kind in (CLOCK, MOMENT, DAY) if kind in kinds), None)
    if kind == CLOCK and None not in day_first:
        steps = ((b - a + _DAY_SECONDS / 2) % _DAY_SECONDS - _DAY_SECONDS / 2 for a, b in pairwise(day_first))
        over_midnight = list(accumulate(steps, initial=day_first[0]))
        return Readings(kind, [day_first, over_midnight])
    return _fullest(kind, [day_first] if day_first == month_first else [day_first, month_first])
