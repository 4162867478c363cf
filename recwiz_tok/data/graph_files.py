"""Knowledge-graph files as (head, relation, tail) triples."""

import re
from collections.abc import Iterator
from pathlib import Path

from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_text
from recwiz_tok.files.delimited import TableRow, delimited_rows
from recwiz_tok.files.json_values import looks_like_json, parse_json
from recwiz_tok.files.tables import binary_kind, open_table
from recwiz_tok.files.text import Lines, check_can_be_held, read_document, read_head, suffix_of

TRIPLE_COLUMNS = {
    "head": ("head", "subject", "source", "headid", "src"),
    "relation": ("relation", "predicate", "relationid", "rel", "type"),
    "tail": ("tail", "object", "target", "tailid", "dst"),
}
_Node = int | str
_N_TRIPLE = re.compile(r'(<[^<>\s]*>|_:\S+)\s+(<[^<>\s]*>)\s+(?:(<[^<>\s]*>|_:\S+)|".*"[^"\s]*)\s*\.')


def read_triples(path: Path, encoding: str) -> Iterator[tuple[str, str, str]]:
    binary = binary_kind(path)
    check_can_be_held(path)
    if not binary and (looks_like_json(read_head(path, encoding)) or suffix_of(path) == ".json"):
        kind = dict[str, list[tuple[_Node, _Node]]] | list[tuple[_Node, _Node, _Node]]
        value = parse_json(read_document(path, encoding), path, kind)
        triples = value if isinstance(value, list) else ((head, *edge) for head in value for edge in value[head])
        yield from ((str(head), str(relation), str(tail)) for head, relation, tail in triples)
        return
    unit, rows = _rows(path, encoding, bool(binary))
    for number, cells, problem in rows:
        try:
            texts = [cell_text(cell).strip() for cell in cells]
            if problem or (any(texts) and (len(texts) < 3 or not all(texts[:3]) or any(texts[3:]))):
                raise InputError(problem or f"expected a head, a relation and a tail, not {str(texts)[:120]}")
        except InputError as error:
            raise InputError(f"{path}, {unit} {number}: {error}") from None
        if any(texts):
            yield texts[0], texts[1], texts[2]


def _rows(path: Path, encoding: str, binary: bool) -> tuple[str, Iterator[TableRow]]:
    if suffix_of(path) == ".nt":
        return "line", _n_triples(path, encoding)
    table = open_table(path, TRIPLE_COLUMNS, encoding)
    if len(table.columns) == 3:
        places = [table.columns[field] for field in TRIPLE_COLUMNS]
        return table.unit, ((n, [cells[at] for at in places], problem) for n, cells, problem in table.rows)
    if binary or len(table.columns) == 2:
        raise InputError(f"{path}: the columns must be called head, relation and tail, not {table.header[:12]}")
    first = next((line for line in Lines(path, encoding) if line.strip()), "")
    delimiter = "\t" if "\t" in first else next((mark for mark in "|;," if first.count(mark) > 1), " ")
    return "line", delimited_rows(Lines(path, encoding), delimiter)


def _n_triples(path: Path, encoding: str) -> Iterator[TableRow]:
    """A statement whose object is a literal is an attribute, not an edge."""
    for number, line in enumerate(map(str.strip, Lines(path, encoding)), 1):
        if line and not line.startswith("#"):
            if not (match := _N_TRIPLE.fullmatch(line)):
                yield number, [], "this is not an N-Triples statement"
            elif match[3]:
                yield number, match.groups(), None
