"""The kinds of catalogue file, each as the arguments of `Catalog`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from recwiz_tok.data.catalog_columns import CATALOG_COLUMNS, Cells, RowFault
from recwiz_tok.data.catalog_rows import table_arguments
from recwiz_tok.data.catalog_saved import saved_arguments
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import missing_column, prefer
from recwiz_tok.files.json_values import LINES_SUFFIXES, looks_like_json, parse_json
from recwiz_tok.files.tables import Table, binary_kind, open_table, table_of_records
from recwiz_tok.files.text import Lines, check_can_be_held, read_document, read_head, suffix_of
from recwiz_tok.files.whole_columns import whole_columns

_NUMBER = r"\d+(?:\.0+)?"
_HEADERLESS = {
    re.compile(r"(\d+)::(.+?)(?:::(.*))?"): ["id", "name", "genres"],
    re.compile(rf"([^\t]+)\t({_NUMBER})"): ["name", "id"],
    re.compile(rf"({_NUMBER})\t([^\t]+)"): ["id", "name"],
}
# In a title, a comma or a semicolon has a space after it, or stands in a number.
_SEPARATOR = re.compile(r"\t|\||;(?! )|,(?! |\d{3}\b)")


def catalog_arguments(path: Path, encoding: str, sheet: str | None, given: Mapping[str, str | None]) -> dict[str, Any]:
    # The column that is named as the id is the key too.
    wanted = prefer(CATALOG_COLUMNS | ({"sku": ()} if given["id"] else {}), given)
    binary = binary_kind(path)
    check_can_be_held(path)
    is_json = not binary and looks_like_json(read_head(path, encoding))
    if is_json:
        value = _json_value(path, document := read_document(path, encoding))
        if isinstance(value, dict) and isinstance(value.get("names"), list):
            return saved_arguments(document, path)
        if isinstance(value, dict) and all(isinstance(entry, str | int | float | None) for entry in value.values()):
            return _from_mapping(path, value)
        table = table_of_records(enumerate(_json_records(value), 1), wanted, "entry", ())
    else:
        if suffix_of(path) == ".json":
            parse_json(read_document(path, encoding), path, dict)
        table = open_table(path, wanted, encoding, sheet)
        may_be_names = not binary and suffix_of(path) not in (".csv", ".tsv") and not any(given.values())
        if may_be_names and len(table.columns) < 2 and not ("name" in table.columns and _is_table(path, encoding)):
            return _from_lines(path, encoding)
    for field, name in given.items():
        if field not in table.columns and (name or field == "name"):
            what = repr(name) if name else "the names"
            raise missing_column(path, table.header, what, f"--catalog-{field}-column ({field}_column=)")
    if not is_json and (columns := whole_columns(path, table, encoding)):
        # Only the rows know their lines, so a fault is found again there.
        with suppress(RowFault):
            return table_arguments(Cells(table.header, table.columns, columns))
    return _from_rows(path, table)


def _json_value(path: Path, document: bytes) -> Any:
    if suffix_of(path) not in LINES_SUFFIXES:
        return parse_json(document, path)
    lines = enumerate(document.splitlines(), 1)
    return [parse_json(line, f"{path}, entry {number}") for number, line in lines if line.strip()]


def _json_records(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        return ({"id": key} | entry if isinstance(entry, dict) else entry for key, entry in value.items())
    return ({"name": entry} if isinstance(entry, str) else entry for entry in value)


def _from_mapping(path: Path, table: dict[str, Any]) -> dict[str, Any]:
    """`entity2id` or `id2entity`."""

    def numbers(values: Iterable[Any]) -> int:
        return sum(not isinstance(value, str) or value.strip().removesuffix(".0").isdecimal() for value in values)

    by_id = numbers(table) > numbers(table.values()) or (
        numbers(table) == len(table) and "id2" in path.name.lower() and all(isinstance(v, str) for v in table.values())
    )
    pairs = table.items() if by_id else zip(table.values(), table, strict=True)
    rows = ((number, pair, None) for number, pair in enumerate(pairs, 1))
    return _from_rows(path, Table(["id", "name"], {"id": 0, "name": 1}, rows, "entry", float), is_mapping=True)


def _is_table(path: Path, encoding: str) -> bool:
    """Whether nearly all the first lines have separators, as names do not."""
    lines = list(islice(filter(None, map(str.strip, Lines(path, encoding))), 100))
    return len(lines) > 1 and sum(bool(_SEPARATOR.search(line)) for line in lines) >= 0.8 * len(lines)


def _from_lines(path: Path, encoding: str) -> dict[str, Any]:
    """A name on each line, alone or beside its id."""
    lines = [(number, text) for number, line in enumerate(Lines(path, encoding), 1) if (text := line.strip())]
    # Knowledge-graph tools put the count above the pairs.
    pairs = lines[1:] if len(lines) > 1 and lines[0][1] == str(len(lines) - 1) else lines
    for pattern, header in _HEADERLESS.items():
        if pairs and all(pattern.fullmatch(text) for _, text in pairs):
            rows = ((number, match.groups(), None) for number, text in pairs if (match := pattern.fullmatch(text)))
            return _from_rows(
                path, Table(header, {job: header.index(job) for job in ("id", "name")}, rows, "line", float)
            )
    if _is_table(path, encoding):
        raise InputError(
            f"{path}, line {lines[0][0]}: this looks like a table, but no header says which column has the names; "
            "add a header with a 'title' column, or name the column with --catalog-name-column (name_column=)"
        )
    return _from_rows(path, Table(["name"], {"name": 0}, ((n, [text], None) for n, text in lines), "line", float))


def _from_rows(path: Path, table: Table, *, is_mapping: bool = False) -> dict[str, Any]:
    numbers, rows = [], []
    for number, cells, problem in table.rows:
        if problem:
            raise InputError(f"{path}, {table.unit} {number}: {problem}")
        numbers.append(number)
        rows.append(cells)
    if not rows:
        if is_mapping:
            return {}
        raise InputError(f"{path} lists no entities")
    columns = list(map(list, zip(*rows, strict=True)))
    try:
        return table_arguments(Cells(table.header, table.columns, columns), is_mapping=is_mapping)
    except RowFault as fault:
        raise InputError(f"{path}, {table.unit} {numbers[fault.row]}: {fault}") from None
