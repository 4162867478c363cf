"""Finding columns by their usual names, and reading cells as people fill them in."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from recwiz_tok.errors import InputError
from recwiz_tok.files.json_values import BAD_JSON

# For each thing wanted, the names that its column may have, the most telling first.
Wanted = Mapping[str, Sequence[str]]

_NOT_LETTERS = re.compile(r"[\W_]+")
_LIST_SEPARATOR = re.compile("[;|]")


def plain_name(name: str) -> str:
    """Makes "Dialogue ID", "dialogue_id" and "dialogueId" equal."""
    return _NOT_LETTERS.sub("", name.casefold()) or name.strip()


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


def cell_id(cell: Any) -> str:
    """An id as written, leading zeros and all, less the ".0" that a data frame gives to whole numbers."""
    text = cell_text(cell).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def cell_list(cell: Any) -> list[str]:
    """Several values in one cell: a list, a JSON or Python list, or text split at ";" and "|"."""
    if isinstance(cell, str) and cell.lstrip().startswith(('["', "['", "[]")):
        cell = _written_list(cell.strip())
    values = cell if isinstance(cell, list) else _LIST_SEPARATOR.split(cell_text(cell))
    return [text for value in values if (text := cell_text(value).strip())]


def _written_list(text: str) -> Any:
    import ast

    try:
        return msgspec.json.decode(text, type=list[str])
    except BAD_JSON:
        pass
    try:
        # pandas writes a column of lists this way. The parser needs far more memory than the text, hence the cut.
        return msgspec.convert(ast.literal_eval(text[:100_000]), list[str])
    except (*BAD_JSON, SyntaxError, TypeError, MemoryError):
        raise InputError(f"{text[:60]!r} begins like a list of names but is not one") from None
