"""CSV, TSV, Parquet and xlsx files as a header and a stream of rows."""

import csv
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from recwiz_tok.errors import InputError
from recwiz_tok.files import limits
from recwiz_tok.files.cells import Wanted, find_columns, plain_name
from recwiz_tok.files.delimited import TableRow, delimited_rows
from recwiz_tok.files.header import find_header, looks_like_data, texts_in
from recwiz_tok.files.text import Lines, check_document_size, check_growth, reading, suffix_of

_HEADER_WITHIN_ROWS = 30
_DELIMITERS = ",\t;|"


class Table(NamedTuple):
    """Rows are as wide as the header, and none is blank. `done()` is the share of the source read so far."""

    header: list[str]
    columns: dict[str, int]
    rows: Iterator[TableRow]
    unit: str
    done: Callable[[], float]
    # The numbers of the rows that have repeated the header so far, as where two files were joined.
    joins: Sequence[int] = ()
    # Of delimited text.
    delimiter: str = ""
    header_line: int = 0


def binary_kind(path: Path) -> str | None:
    """Either "parquet" or "xlsx"; None for text."""
    with reading(path) as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an .xls or password-protected workbook; save it as plain .xlsx or CSV")
    if magic in (b"\x28\xb5\x2f\xfd", b"\xfd7zX", b"BZh9"):
        raise InputError(f"{path} is compressed, but not with gzip; unpack it first")
    if magic[:1] == b"\x80":
        raise InputError(f"{path} looks like a pickle, which can run code and is never loaded; save it as JSON")
    return {b"PAR1": "parquet", b"PK\x03\x04": "xlsx"}.get(magic)


def open_table(path: Path, wanted: Wanted, encoding: str = "utf-8", sheet: str | None = None) -> Table:
    """The header is the early row that names the most wanted columns, so titles and notes may stand above it."""
    kind = binary_kind(path)
    if kind == "parquet":
        return _parquet(path, wanted)
    if kind == "xlsx":
        return _workbook(path, wanted, sheet)
    lines = Lines(path, encoding)
    head = [line[:10_000] for line in islice(filter(str.strip, lines), _HEADER_WITHIN_ROWS)]

    def fit(delimiter: str) -> tuple[int, int]:
        rows = [
            texts_in(next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != "\t"))) for line in head
        ]
        place, columns = find_header(rows, wanted)
        return len(columns), len(rows[place]) if rows else 0

    fits = {mark: fit(mark) for mark in ("\t" if suffix_of(path) == ".tsv" else "") + _DELIMITERS}
    delimiter = max(fits, key=fits.__getitem__)
    rows = delimited_rows(lines, delimiter, fits[delimiter][1])
    return _below_header(path, rows, wanted, "line", lambda: lines.done)._replace(delimiter=delimiter)


def is_blank(cells: Iterable[Any]) -> bool:
    return not any(cell.strip() if isinstance(cell, str) else cell is not None for cell in cells)


def _below_header(path: Path, rows: Iterator[TableRow], wanted: Wanted, unit: str, done: Callable[[], float]) -> Table:
    rows = (row for row in rows if row[2] or not is_blank(row[1]))
    head = list(islice(rows, _HEADER_WITHIN_ROWS))
    texts = [texts_in(cells) for _, cells, _ in head]
    place, columns = find_header(texts, wanted)
    header = texts[place] if head else []
    for (number, _, _), above in zip(head, texts[:place], strict=False):
        if looks_like_data(above, header, texts[place + 1 :]):
            raise InputError(
                f"{path}, {unit} {number}: this looks like a row of data, but the header is below it, in {unit} "
                f"{head[place][0]}; move the header to the top, or delete what is above it"
            )
    names = [plain_name(name) for name in header]
    for column in columns.values():
        if names.count(names[column]) > 1:
            raise InputError(f"{path}, {unit} {head[place][0]}: two columns are called {header[column]!r}")

    joins: list[int] = []
    # In one column, the header's word could be a title. A look at one cell rules out nearly every other row.
    named = [at for at, name in enumerate(header) if name]
    probe, words = max(named, default=0), {header[at].lower() for at in named if len(named) > 1}

    def body() -> Iterator[TableRow]:
        for number, cells, problem in chain(head[place + 1 :], rows):
            if len(cells) != len(header):
                # A workbook's cells cannot slip, and its rows end at their last value.
                if unit == "line" and not is_blank(cells[len(header) :]):
                    problem = problem or (
                        f"the row has {len(cells)} cells but the header has {len(header)}; "
                        "put quotes around text that holds the separator"
                    )
                cells = [*cells[: len(header)], *[None] * (len(header) - len(cells))]
            if isinstance(cell := cells[probe], str) and cell.strip().lower() in words:
                again = list(map(plain_name, texts_in(cells)))
                if again == names:
                    joins.append(number)
                    continue
                if sorted(again) == sorted(names):
                    raise InputError(
                        f"{path}, {unit} {number}: the header comes again with its columns in another order; "
                        "keep the two tables in separate files"
                    )
            yield number, cells, problem

    return Table(header, columns, body(), unit, done, joins, header_line=head[place][0] if head else 0)


@contextmanager
def _damage_reported(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # Damage surfaces from the zip, XML and Thrift layers as errors of almost any type.
    except Exception as error:
        raise InputError(f"{path} cannot be read as {kind}: {str(error)[:200] or type(error).__name__}") from None


def _parquet(path: Path, wanted: Wanted) -> Table:
    import pyarrow.parquet

    with _damage_reported(path, "Parquet"):
        file = pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20)
        header, metadata, packed = file.schema_arrow.names, file.metadata, path.stat().st_size
        check_growth(path, packed, sum(metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)))
    number = 0

    def rows() -> Iterator[TableRow]:
        nonlocal number
        unpacked = 0
        with _damage_reported(path, "Parquet"), file:
            for batch in file.iter_batches(256, use_threads=False):
                check_growth(path, packed, unpacked := unpacked + batch.nbytes)
                for cells in zip(*(column.to_pylist() for column in with_text_types(batch).columns), strict=True):
                    number += 1
                    if not is_blank(cells):
                        yield number, cells, None

    return Table(header, find_columns(header, wanted), rows(), "row", lambda: number / max(metadata.num_rows, 1))


def with_text_types(table: Any) -> Any:
    """An Arrow table with its columns of bytes as text, where they are UTF-8. Older programs store text so."""
    import pyarrow

    for place, field in enumerate(table.schema):
        if field.type in (pyarrow.binary(), pyarrow.large_binary()):
            with suppress(pyarrow.ArrowInvalid):
                table = table.set_column(place, field.name, table.column(place).cast(pyarrow.large_string()))
    return table


def _workbook(path: Path, wanted: Wanted, sheet: str | None) -> Table:
    import io
    import zipfile

    import openpyxl
    from openpyxl.utils.escape import unescape

    def rows(name: str) -> Iterator[TableRow]:
        with _damage_reported(path, "an xlsx workbook"):
            # Some programs record a wrong size, which would cut the sheet short.
            book[name].reset_dimensions()
            for number, cells in enumerate(book[name].iter_rows(values_only=True), 1):
                if number > 2**20:
                    raise InputError(f"{path} has more rows than a workbook can hold")
                yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells], None

    check_document_size(path, path.stat().st_size)
    with _damage_reported(path, "an xlsx workbook"), warnings.catch_warnings(action="ignore"):
        content = io.BytesIO(path.read_bytes())
        unpacked = sum(member.file_size for member in zipfile.ZipFile(content).infolist())
        check_growth(path, path.stat().st_size, unpacked)
        check_document_size(path, unpacked)
        book = openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)
        names = [worksheet.title for worksheet in book.worksheets]
    if not names or (sheet is not None and sheet not in names):
        raise InputError(f"{path} has no sheet {sheet!r}; its sheets are {names}")
    if sheet is None:
        heads = ([texts_in(row[1]) for row in islice(rows(name), _HEADER_WITHIN_ROWS)] for name in names)
        fits = [len(find_header(head, wanted)[1]) for head in heads]
        best = [name for name, fit in zip(names, fits, strict=True) if fit >= min(max(fits), 3)]
        if len(best) > 1 and max(fits):
            raise InputError(f"{path} has several sheets that fit, {best}; choose one with --sheet (sheet=)")
        sheet = best[0]
    return _below_header(path, rows(sheet), wanted, "row", lambda: 0.0)


def table_of_records(records: Iterable[tuple[int, Any]], wanted: Wanted, unit: str, keys: Iterable[str]) -> Table:
    """Numbered dictionaries as a table, with a column for each key. An undecodable record is given as its error.

    With no `keys`, all of the records are read first. With the keys that the first ones have, the rest are read as a
    stream: then a new key makes the header longer, and the rows before it are short.
    """
    if not (header := list(keys)):
        records = list(records)
        header = keys_of(record for _, record in records)
    columns, known = find_columns(header, wanted), set(header)

    def rows() -> Iterator[TableRow]:
        for number, record in records:
            if not isinstance(record, dict):
                problem = str(record) if isinstance(record, InputError) else "the record is not an object"
                yield number, [None] * len(header), problem
                continue
            if not known.issuperset(record):
                new = [key for key in record if key not in known]
                if len(header) + len(new) > limits.MAX_COLUMNS:
                    yield number, [None] * len(header), f"the records have over {limits.MAX_COLUMNS:,} different keys"
                    continue
                header.extend(new)
                known.update(new)
                columns.update(find_columns(header, wanted) | columns)
            yield number, list(map(record.get, header)), None

    return Table(header, columns, rows(), unit, lambda: 0.0)


def keys_of(records: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(key for record in records if isinstance(record, dict) for key in record))
