"""Knowledge-graph files as (head, relation, tail) triples."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_text, find_columns, is_missing, plain_name
from recwiz_tok.files.delimited import TableRow, delimited_rows
from recwiz_tok.files.header import is_number
from recwiz_tok.files.json_values import looks_like_json, parse_json
from recwiz_tok.files.tables import binary_kind, open_table
from recwiz_tok.files.text import Lines, check_can_be_held, read_document, read_head, suffix_of

Triple = tuple[str, str, str]


def _with_endings(*words: str) -> tuple[str, ...]:
    return tuple(word + ending for word in words for ending in ("", "id", "name", "entity"))


TRIPLE_COLUMNS = {
    "head": (*_with_endings("head", "subject", "entity1", "node1", "src", "from", "start", "source"), "e1", "h", "s"),
    "relation": (
        *_with_endings("relation", "predicate", "rel", "relationship", "property"),
        *("relationtype", "edgetype", "r", "p", "type"),
    ),
    "tail": (*_with_endings("tail", "object", "entity2", "node2", "dst", "to", "end", "target"), "e2", "t", "o"),
}
# Words that head a column and are hardly ever an entity or a relation.
_HEADER_WORDS = {
    *(name for names in TRIPLE_COLUMNS.values() for name in names if name.endswith(("id", "1", "2"))),
    *("head", "tail", "relation", "predicate", "rel", "src", "dst", "entity", "itemid", "entityid", "movieid"),
}
_NAME_THE_COLUMNS = "give the file a header that calls its columns head, relation and tail"
_Node = int | float | str
_N_TRIPLE = re.compile(r'(<[^<>\s]*>|_:\S+)\s+(<[^<>\s]*>)\s+(?:(<[^<>\s]*>|_:\S+)|".*"[^"\s]*)\s*\.')


def read_triples(path: Path, encoding: str, sheet: str | None = None) -> list[Triple]:
    binary = binary_kind(path)
    check_can_be_held(path)
    if not binary and (looks_like_json(read_head(path, encoding)) or suffix_of(path) == ".json"):
        return _json_triples(path, encoding)
    if suffix_of(path) == ".nt":
        return _triples(path, "line", _n_triples(path, encoding))
    table = open_table(path, TRIPLE_COLUMNS, encoding, sheet)
    if len(table.columns) == 3:
        places = [table.columns[field] for field in TRIPLE_COLUMNS]
        return _triples(path, table.unit, ((n, [cells[at] for at in places], why) for n, cells, why in table.rows))
    if binary or len(table.columns) == 2:
        raise InputError(f"{path}: the columns must be called head, relation and tail, not {table.header[:12]}")
    first = next((line for line in Lines(path, encoding) if line.strip()), "")
    delimiter = "\t" if "\t" in first else next((mark for mark in "|;," if first.count(mark) > 1), " ")
    return _unnamed(path, _triples(path, "line", delimited_rows(Lines(path, encoding), delimiter, 3)))


def not_a_triple(row: object) -> InputError:
    return InputError(f"expected a head, a relation and a tail, not {str(row)[:120]}")


def _triple(cells: Sequence[Any]) -> Triple:
    """Empty cells after the third do not count."""
    texts = [cell_text(cell).strip() for cell in cells]
    if len(texts) < 3 or not all(texts[:3]) or any(texts[3:]):
        raise not_a_triple(texts)
    return texts[0], texts[1], texts[2]


def _triples(path: Path, unit: str, rows: Iterable[TableRow]) -> list[Triple]:
    triples = []
    for number, cells, problem in rows:
        try:
            if problem:
                raise InputError(problem)
            if any(cell_text(cell).strip() for cell in cells):
                triples.append(triple := _triple(cells))
                for text in filter(is_missing, triple):
                    raise InputError(f"{text!r} stands for no value; delete the row, or use JSON if that is a name")
        except InputError as error:
            raise InputError(f"{path}, {unit} {number}: {error}") from None
    return triples


def _json_triples(path: Path, encoding: str) -> list[Triple]:
    kind = dict[str, list[tuple[_Node, _Node]]] | list[tuple[_Node, _Node, _Node]]
    value = parse_json(read_document(path, encoding), path, kind)
    listed = value if isinstance(value, list) else ((head, *edge) for head in value for edge in value[head])
    triples = [(str(head), str(relation), str(tail)) for head, relation, tail in listed]
    if triples and len(columns := find_columns(triples[0], TRIPLE_COLUMNS)) == 3:
        head, relation, tail = (columns[field] for field in TRIPLE_COLUMNS)
        return [(row[head], row[relation], row[tail]) for row in triples[1:]]
    _check_relation_is_in_the_middle(path, triples, 'write it as a list that begins ["head", "relation", "tail"]')
    return triples


def _unnamed(path: Path, triples: list[Triple]) -> list[Triple]:
    """Triples from a file in which no header was found, if nothing speaks against that."""
    if triples and _may_be_a_header(triples):
        raise InputError(f"{path}: the first row, {list(triples[0])}, may be a header; {_NAME_THE_COLUMNS}")
    _check_relation_is_in_the_middle(path, triples, _NAME_THE_COLUMNS)
    return triples


def _may_be_a_header(triples: list[Triple]) -> bool:
    first, below = triples[0], triples[1:]
    uses = Counter(chain.from_iterable(triples))
    if any(plain_name(cell) in _HEADER_WORDS and uses[cell] == 1 for cell in first):
        return True
    if not below or any(map(is_number, first)):
        return False
    if any(all(is_number(row[at]) for row in below) for at in range(3)):
        return True
    # The triples of a graph share entities and relations. A header shares nothing.
    apart = [all(uses[cell] == 1 for cell in row) for row in triples]
    return apart[0] and 10 * sum(apart[1:]) < len(below)


def _check_relation_is_in_the_middle(path: Path, triples: list[Triple], fix: str) -> None:
    """A graph has few relations and many entities, and its entities are heads as well as tails."""
    heads, middles, tails = ({triple[at] for triple in triples} for at in range(3))
    is_last = len(middles) > max(len(tails), 2)
    is_first = len(middles) > 10 * len(heads) > 10
    if not all(map(is_number, middles)):
        is_last |= bool(middles & heads) and not tails & heads
        is_first |= bool(middles & tails) and not heads & tails
    if is_last or is_first:
        which = "last" if is_last else "first"
        raise InputError(f"{path}: the relation may be the {which} of the three values and not the middle one; {fix}")


def _n_triples(path: Path, encoding: str) -> Iterator[TableRow]:
    """A statement whose object is a literal is an attribute, not an edge."""
    for number, line in enumerate(map(str.strip, Lines(path, encoding)), 1):
        if line and not line.startswith("#"):
            if not (match := _N_TRIPLE.fullmatch(line)):
                yield number, [], "this is not an N-Triples statement"
            elif match[3]:
                yield number, match.groups(), None
