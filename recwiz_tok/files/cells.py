"""Finding columns by their usual names, and reading cells as people fill them in."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.files.written_lists import written_list

# For each thing wanted, the names that its column may have, the most telling first.
Wanted = Mapping[str, Sequence[str]]

_NOT_LETTERS = re.compile(r"[\W_]+")
# The type that RecBole and Neo4j put after a column's name.
_TYPE = re.compile(
    r"(?<=\w)\s?:\s?(?:(?:token|float)(?:_seq)?|id|str|string|int|integer|long|double|bool|boolean|date|datetime)"
    r"(?:\[]|\(\w+\))?\s*$|(?<=_id|:id)\(\w+\)\s*$"
)
_LIST_SEPARATOR = re.compile("[;|]")
# What databases, data frames and spreadsheets write where there is no value.
MISSING_MARKS = frozenset(("NULL", "null", "(null)", "\\N", "None", "NaN", "nan", "NaT", "<NA>", "#N/A", "N/A", "n/a"))
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d+))?[eE]\+(\d\d?)")
_LARGEST_EXACT_FLOAT = 2**53


def plain_name(name: str) -> str:
    """Makes "Dialogue ID", "dialogue_id", "dialogueId" and "dialogue_id:token" equal."""
    folded = name.casefold()
    return _NOT_LETTERS.sub("", _TYPE.sub("", folded) if ":" in name else folded) or name.strip()


def prefer(wanted: Wanted, given: Mapping[str, str | None]) -> Wanted:
    """The usual names, except where the user has named a column."""
    named = {field: (plain_name(name),) for field, name in given.items() if name}
    taken = {names[0] for names in named.values()}
    return {field: [name for name in names if name not in taken] for field, names in wanted.items()} | named


def find_columns(header: Iterable[str], wanted: Wanted) -> dict[str, int]:
    places: dict[str, int] = {}
    for place, name in enumerate(header):
        places.setdefault(plain_name(name[:200]), place)
    found = {}
    for field, names in wanted.items():
        if present := [name for name in names if name in places]:
            found[field] = places.pop(present[0])
    return found


def missing_column(source: object, header: Sequence[str], what: str, option: str) -> InputError:
    shown = ", ".join(repr(name[:40]) for name in header[:12] if name) or "none"
    return InputError(f"{source}: found no column for {what} (the columns are {shown}); name it with {option}")


def cell_text(cell: Any) -> str:
    """A cell as it looks in a spreadsheet, which stores the film "1917" as a number."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, list | dict):
        raise InputError(f"a cell holds {str(cell)[:60]} where one value belongs")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_missing(cell: Any) -> bool:
    """Whether a cell is empty, or says so with a mark such as NULL."""
    if isinstance(cell, str):
        return not (text := cell.strip()) or text in MISSING_MARKS
    return cell is None or cell != cell


def cell_id(cell: Any) -> str:
    """An id as written, leading zeros and all, less the ".0" that a data frame gives to whole numbers.

    A mark such as NULL gives "". An id that has been rounded on its way through a float is refused.
    """
    text = cell_text(cell).strip()
    if isinstance(cell, float) and abs(cell) > _LARGEST_EXACT_FLOAT:
        raise _rounded(repr(cell))
    if "." in text and (whole := _WHOLE_FLOAT.fullmatch(text)):
        return whole[1]
    if "+" in text and (number := _SCIENTIFIC.fullmatch(text)):
        digits, length = number[1] + (number[2] or ""), int(number[3]) + 1
        if len(digits) < length or digits[length:].strip("0") or int(digits[:length]) > _LARGEST_EXACT_FLOAT:
            raise _rounded(text)
        return digits[:length]
    return "" if text in MISSING_MARKS else text


def _rounded(text: str) -> InputError:
    return InputError(f"the id {text[:40]} has been rounded and has lost digits; save the column of ids as text")


def cell_list(cell: Any, message: str | None = None) -> list[str]:
    """Several values in one cell: a list, a list as a program prints it, or text split at ";" and "|".

    A mark such as NULL is no value. "NA", "null" and "[REC]" may be names, and are if the row's `message` has them.
    """
    if isinstance(cell, list):
        return [text for value in cell if (text := cell_text(value).strip())]
    if not (text := cell_text(cell).strip()):
        return []
    if text in ("none", "NONE", "-", "--"):
        return []
    if text in ("NA", "null", "Null", "NAN", "nil", "undefined"):
        return [text] if re.search(rf"\b{text}\b", message or "") else []
    if (values := written_list(text, may_be_a_name=message is None or text.casefold() in message.casefold())) is None:
        values = [part for part in _LIST_SEPARATOR.split(text) if not is_missing(part)]
    return cell_list(values)
