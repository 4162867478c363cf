"""Delimited text as rows of cells. A quote never takes in the rows after it unnoticed."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.files import limits
from recwiz_tok.files.text import Lines, record_too_long

# A row's number, its cells, and what is wrong with it if anything is.
TableRow = tuple[int, Sequence[Any], str | None]

# Many programs write these files with no quoting at all, so that a quote in them may be text.
_QUOTING_OPTIONAL = "\t|"
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*+)"')
_NOT_CLOSED = 'a quoted cell is not closed properly; write " as "" inside one'


def delimited_rows(lines: Lines, delimiter: str, width: int) -> Iterator[TableRow]:
    """The rows of CSV or TSV text. After a stray quote, reading goes on from the next line.

    `width` is the number of cells in a full row.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_RECORD_BYTES))
    first = _split(next(filter(str.strip, Lines(lines.path, lines.encoding)), ""), delimiter)
    # A program that quotes even the header quotes all that needs it.
    quotes_all = len(first) > 1 and all(map(_QUOTED_CELL.fullmatch, first))
    optional = delimiter in _QUOTING_OPTIONAL
    is_quoted = cache(partial(_is_quoted, Lines(lines.path, lines.encoding), delimiter, width))
    source = iter(lines)
    taken: list[str] = []
    returned: deque[str] = deque()
    number, reread = 1, 0

    def feed() -> Iterator[str]:
        size = 0
        while line := returned.popleft() if returned else next(source, ""):
            size = len(line) + (size if taken else 0)
            taken.append(line)
            if size > limits.MAX_RECORD_BYTES:
                raise InputError(f"{lines.path}, line {number}: {record_too_long()}; is a quote never closed?")
            yield line

    while True:
        problem = None
        try:
            for cells in csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=delimiter != "\t"):
                if '"' in taken[0] and (optional or len(taken) > 1) and not quotes_all:
                    if optional and _quotes_are_text(taken, cells, delimiter, width, is_quoted):
                        break
                    if len(taken) > 1 and _takes_in_rows(taken, cells, delimiter, width):
                        problem = (
                            f"a quote opens here and closes on line {number + len(taken) - 1}, and the lines between "
                            "look like rows; quote the cells as a spreadsheet does, or save the file as xlsx or JSON"
                        )
                        break
                yield number, cells, None
                number += len(taken)
                taken.clear()
            else:
                return
        except csv.Error:
            problem = None if optional and not quotes_all else _NOT_CLOSED
        yield number, _split(taken[0], delimiter), problem
        # Quotes can be laid so that every line opens a cell that runs to the end. This keeps that linear.
        if (reread := reread + len(taken) - 1) > 10 * (number + len(taken)):
            raise InputError(f"{lines.path}, line {number}: a quoted cell is not closed, like many before it")
        number += 1
        returned.extendleft(reversed(taken[1:]))
        taken.clear()


def quoting_is_beyond_doubt(lines: Lines, delimiter: str, width: int, long_rows: Iterable[str]) -> bool:
    """For a file whose quotes all surround cells: whether `delimited_rows` takes each of them for quoting.

    `long_rows` are its rows of several lines.
    """
    if delimiter in _QUOTING_OPTIONAL and not _is_quoted(lines, delimiter, width):
        return False
    for row in long_rows:
        own = io.StringIO(row, newline="").readlines()
        if _takes_in_rows(own, next(csv.reader(own, delimiter=delimiter)), delimiter, width):
            return False
    return True


def _split(line: str, delimiter: str) -> list[str]:
    return line.rstrip("\r\n").split(delimiter)


def _are_full_rows(lines: list[str], delimiter: str, width: int) -> bool:
    return all(line.count(delimiter) + 1 == width for line in lines if line.strip())


def _quotes_are_text(
    lines: list[str], cells: list[str], delimiter: str, width: int, is_quoted: Callable[[], bool]
) -> bool:
    """Whether lines that can be read as one row with quoted cells are rather plain rows."""
    if not _are_full_rows(lines, delimiter, width):
        return False
    if len(lines) == 1 and len(cells) != width:
        return True
    return (len(lines) > 1 or cells != _split(lines[0], delimiter)) and not is_quoted()


def _takes_in_rows(lines: list[str], cells: list[str], delimiter: str, width: int) -> bool:
    """Whether a quoted cell of several lines may be no such thing."""
    if delimiter in _QUOTING_OPTIONAL:
        row = re.compile("[\r\n]" + f"[^\r\n{delimiter}]++[{delimiter}]" * min(max(width - 1, 1), 2))
        return any(map(row.search, cells))
    # Prose is full of commas, so here the next line must also begin as this one does.
    return width > 1 and lines[1].startswith(cells[0] + delimiter) and _are_full_rows(lines, delimiter, width)


def _is_quoted(lines: Lines, delimiter: str, width: int) -> bool:
    """Whether the file as a whole was written with quoting."""
    count = lines_with_quoted_cells = 0
    has_stray_quote = has_a_reason = False
    for line in filter(str.strip, lines):
        count += 1
        if '"' not in line:
            continue
        cells = _split(line, delimiter)
        matches = [_QUOTED_CELL.fullmatch(cell.strip(" ")) for cell in cells if '"' in cell]
        insides = [match[1] for match in matches if match]
        # Only quoting doubles a quote, or breaks a row over lines.
        if any('"' in inside for inside in insides) or (len(cells) < width and cells[0].endswith('"')):
            return True
        has_stray_quote |= len(cells) == width and len(insides) < len(matches)
        # Excel quotes a cell that has a comma, and databases quote an empty one.
        has_a_reason |= any("," in inside or not inside for inside in insides)
        lines_with_quoted_cells += bool(insides)
    return not has_stray_quote and (has_a_reason or 2 * lines_with_quoted_cells >= count)
