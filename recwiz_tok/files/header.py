"""Which of a table's first rows is its header. A row that may be data is never passed over as a title."""

import re
from collections.abc import Sequence
from typing import Any

from recwiz_tok.files.cells import Wanted, cell_text, find_columns

_NUMBER = re.compile(r"-?\d[\d.,]*([eE]\+\d+)?")

Texts = Sequence[str]


def texts_in(cells: Sequence[Any]) -> list[str]:
    return [cell_text(cell).strip() for cell in cells]


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def find_header(rows: Sequence[Texts], wanted: Wanted) -> tuple[int, dict[str, int]]:
    """The row that names the most wanted columns, and those columns. If none does, the first row and no columns."""
    found = [_named_by(rows, place, wanted) for place in range(len(rows))] or [{}]
    best = max(found, key=len)
    return found.index(best), best


def _named_by(rows: Sequence[Texts], place: int, wanted: Wanted) -> dict[str, int]:
    columns = find_columns(rows[place], wanted)
    if len(columns) != 1:
        return columns
    # One usual word may be a title, such as "Film". It heads a column only above all that could be data.
    filled = sum(map(bool, rows[place]))
    is_on_top = all(sum(map(bool, above)) < filled for above in rows[:place])
    is_only_choice = len(wanted[next(iter(columns))]) == 1
    return columns if is_on_top and (is_only_choice or not any(map(is_number, rows[place]))) else {}


def looks_like_data(row: Texts, header: Texts, below: Sequence[Texts]) -> bool:
    """Whether a row above the header is filled in as those below it are, unlike a title or a note."""
    named = [place for place, name in enumerate(header) if name]

    def column(rows: Sequence[Texts], place: int) -> list[str]:
        return [cells[place] if place < len(cells) else "" for cells in rows]

    own = {place: row[place] for place in named if place < len(row) and row[place]}
    if len(own) < 2 or 2 * len(own) <= len(named) or row[0].startswith("#") or row[0].endswith(":"):
        return False
    for place in named:
        cells = column(below, place)
        if place not in own and all(cells):
            return False
        if place in own and not is_number(own[place]) and 2 * sum(map(is_number, cells)) > len(cells):
            return False
    return True
