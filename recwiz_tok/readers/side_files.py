"""The files that lie beside dialogues: catalogues, graphs and word lists. A doubtful file is none of them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from recwiz_tok.data.catalog_files import CATALOG_COLUMNS
from recwiz_tok.data.graph_files import TRIPLE_COLUMNS
from recwiz_tok.data.roles import prefix_roles, split_prefix
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import find_columns, plain_name
from recwiz_tok.files.json_values import JSON_SUFFIXES, looks_like_json, parse_json
from recwiz_tok.files.tables import Table, binary_kind, open_table
from recwiz_tok.files.text import read_document, read_head, suffix_of
from recwiz_tok.readers.containers import file_records
from recwiz_tok.readers.formats.tagged import is_tagged
from recwiz_tok.readers.options import ReadOptions

_SPEECH = ("role", "text", "messages")
_SIDE_COLUMNS = {**CATALOG_COLUMNS, "relation": ("relation", "predicate", "relationid")}
# Not "id", which may number the messages.
_IDENTIFYING = ("name", "sku", "isbn", "asin", "barcode")
_JSON_KEY = re.compile(r'"([^"\\]{1,40})"\s*:')
_SPEAKER = re.compile(r"\s*([^\s:][^:]{0,20}):\s")
_SENTENCE = re.compile(r"\s\S*[.?!]$|[。？！]$")
_HEAD_BYTES, _SAMPLE_ROWS = 2**17, 50


def is_side_file(path: Path, options: ReadOptions) -> bool:
    """Whether this plainly holds no dialogues. Any other file is read, so that what is wrong with it is reported."""
    try:
        head = b"" if binary_kind(path) else read_head(path, options.encoding)[:_HEAD_BYTES]
        if looks_like_json(head) or suffix_of(path) in JSON_SUFFIXES:
            return looks_like_json(head) and _is_side_json(path, head, options)
        lines = list(filter(str.strip, head.decode(errors="replace").splitlines()))
        return (
            not _has_dialogue_columns(path, options)
            and not _is_speech(lines, options)
            and _is_side_table(path, options)
        )
    except InputError:
        return False


def _has_dialogue_columns(path: Path, options: ReadOptions) -> bool:
    table = open_table(path, options.columns, options.encoding, options.sheet)
    # A catalogue of books has an id and an author, and may have a text.
    jobs = {job for job, at in table.columns.items() if plain_name(table.header[at]) not in ("id", "author")}
    named = table.columns.keys() & options.named_columns.keys() & {"dialogue", *_SPEECH}
    return bool(named) or "messages" in jobs or len(jobs & {"dialogue", "turn", *_SPEECH}) > 1


def _is_speech(lines: list[str], options: ReadOptions) -> bool:
    """One title such as "Agent: The Movie" does not make a list of titles a dialogue."""
    roles = prefix_roles(options.roles)
    if sum(is_tagged([line], options) for line in lines[:1_000]) * 20 > len(lines[:1_000]):
        return True
    if len({split_prefix(line, roles)[0] for line in lines} - {None}) > 1:
        return True
    # Speakers whose names are not known take turns.
    speakers = Counter(match[1] for match in map(_SPEAKER.match, lines) if match)
    return 1 < len(speakers) < 4 and 2 * speakers.total() > len(lines)


def _is_side_table(path: Path, options: ReadOptions) -> bool:
    speech = {field: options.columns[field] for field in _SPEECH}
    table = open_table(path, {**speech, **_SIDE_COLUMNS}, options.encoding, options.sheet)
    found = table.columns.keys()
    if len(found) < 2 and suffix_of(path) == ".txt":
        return options.format != "tagged" and not found & speech.keys()
    columns = _first_columns(table)
    if any(2 * sum(cell.casefold() in options.roles for cell in column) > len(column) for column in columns):
        return False
    if "text" in found or any(map(_is_prose, columns)):
        # Prose beside names or keys that seldom repeat describes them.
        keys = [columns[at] for job, at in table.columns.items() if job in _IDENTIFYING and columns]
        describes = any(4 * len(set(cells) - {""}) > 3 * len(cells) for cells in keys)
        return describes and ("text" not in found or len(found & {"id", *_IDENTIFYING}) > 1)
    # Triples often come with no header.
    is_graph = len(table.header) == 3 and not find_columns(table.header, options.columns)
    return bool(found - speech.keys()) or is_graph or len(find_columns(table.header, TRIPLE_COLUMNS)) == 3


def _first_columns(table: Table) -> list[list[str]]:
    rows = [cells for _, cells, _ in islice(table.rows, _SAMPLE_ROWS)]
    return [["" if cell is None else str(cell).strip() for cell in column] for column in zip(*rows, strict=True)]


def _is_prose(cells: Sequence[str]) -> bool:
    return 2 * sum(bool(_SENTENCE.search(cell[-200:])) for cell in cells) >= len(cells) > 1


def _is_side_json(path: Path, head: bytes, options: ReadOptions) -> bool:
    text = head.decode(errors="replace")
    if suffix_of(path) == ".json" and head.lstrip().startswith(b"{"):
        value = parse_json(read_document(path, options.encoding), path)
        if isinstance(value.get("names"), list) or all(isinstance(entry, int) for entry in value.values()):
            return True
        looks_so = _is_lookup_table(value, options)
    elif keys := _JSON_KEY.findall(text):
        speech = {field: options.columns[field] for field in _SPEECH}
        looks_so = not find_columns(keys, speech) and "name" in find_columns(keys, _SIDE_COLUMNS)
    else:
        return options.format != "tagged" and not is_tagged(text.split('"'), options)
    return looks_so and not _is_recognised(path, options)


def _is_lookup_table(value: dict[str, Any], options: ReadOptions) -> bool:
    """Names to ids, or ids to names or to edges."""
    roles = options.roles

    def is_edge(edge: Any) -> bool:
        return isinstance(edge, list) and not (edge and isinstance(edge[0], str) and edge[0].casefold() in roles)

    return all(
        key.isdecimal() and all(map(is_edge, entry))
        if isinstance(entry, list | dict)
        else not (isinstance(entry, str) and "<sep>" in entry)
        for key, entry in value.items()
    )


def _is_recognised(path: Path, options: ReadOptions) -> bool:
    try:
        file_records(path, options)
    except InputError:
        return False
    return True
