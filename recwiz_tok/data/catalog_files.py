"""Catalogue files, as the arguments of `Catalog`."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from recwiz_tok.data.names import OWN_IDS, dbpedia, one_spaced, redial_aliases
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_id, cell_list, cell_text, missing_column, plain_name, prefer
from recwiz_tok.files.json_values import LINES_SUFFIXES, looks_like_json, parse_json
from recwiz_tok.files.tables import Table, binary_kind, open_table, table_of_records
from recwiz_tok.files.text import Lines, check_can_be_held, read_document, read_head, suffix_of
from recwiz_tok.files.versioned import VersionedFormat

_OUTSIDE = {
    "redial": ("redial", "redialid"),
    "movielens": ("movielens", "movielensid"),
    "imdb": ("imdbid", "tconst", "imdb"),
    "tmdb": ("tmdbid", "tmdb"),
    "dbpedia": ("dbpedia", "dbpediaid", "dbpediauri"),
    "wikidata": ("wikidata", "wikidataid", "qid"),
    "isbn": ("isbn", "isbn13"),
    "asin": ("asin",),
}
CATALOG_COLUMNS = {
    "id": ("entityid", "id", "itemid", "movieid", "productid", "bookid", "filmid", "sku"),
    "name": (
        *("title", "name", "moviename", "movietitle", "entityname", "itemname", "productname", "booktitle"),
        *("producttitle", "filmtitle", "primarytitle", "entity", "item", "movie", "film", "product", "label"),
    ),
    "aliases": ("aliases", "alias", "aka", "synonyms", "othernames", "alternativetitles", "alttitles"),
    "popularity": ("popularity", "nbmentions", "mentions", "count", "frequency", "numvotes", "votecount", "votes"),
    "is_item": ("isitem", "recommendable"),
    **_OUTSIDE,
}
_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")
_WHOLE_NUMBER = re.compile("[0-9]{1,18}")
# A number that can only be read with a decimal comma, such as 3,5 or 1.200.000.
_CONTINENTAL = re.compile(r"[\d.]+,(\d\d?|\d{4,})|[\d.]+\.\d{3},\d+|\d+(\.\d{3}){2,}")
_HEADERLESS = {
    re.compile(r"(\d+)::(.+?)(?:::.*)?"): ["id", "name"],
    re.compile(r"([^\t]+)\t(\d+)"): ["name", "id"],
    re.compile(r"(\d+)\t([^\t]+)"): ["id", "name"],
}


class _Saved(msgspec.Struct, forbid_unknown_fields=True):
    names: list[str]
    ids: list[int] | None = None
    aliases: dict[int, list[str]] = {}
    outside_ids: dict[str, dict[str, int]] = {}
    items: list[int] | None = None
    popularity: list[float] | None = None
    pad_id: int | None = None
    version: int = 1


SAVED_CATALOG = VersionedFormat(_Saved)


def catalog_arguments(path: Path, encoding: str, sheet: str | None, given: Mapping[str, str | None]) -> dict[str, Any]:
    wanted = prefer(CATALOG_COLUMNS, given)
    binary = binary_kind(path)
    check_can_be_held(path)
    if not binary and looks_like_json(read_head(path, encoding)):
        value = _json_value(path, document := read_document(path, encoding))
        if isinstance(value, dict) and isinstance(value.get("names"), list):
            return saved_arguments(document, path)
        if isinstance(value, dict) and all(isinstance(entry, str | int | float | None) for entry in value.values()):
            return _from_mapping(path, value)
        table = table_of_records(enumerate(_json_records(value), 1), wanted, "entry", ("aliases", "popularity"))
    else:
        if suffix_of(path) == ".json":
            parse_json(read_document(path, encoding), path, dict)
        table = open_table(path, wanted, encoding, sheet)
        if not binary and suffix_of(path) not in (".csv", ".tsv") and len(table.columns) < 2:
            return _from_lines(path, encoding)
    for field, name in given.items():
        if field not in table.columns and (name or field == "name"):
            what = repr(name) if name else "the names"
            raise missing_column(path, table.header, what, f"--catalog-{field}-column ({field}_column=)")
    return _from_table(path, table)


def _json_value(path: Path, document: bytes) -> Any:
    if suffix_of(path) not in LINES_SUFFIXES:
        return parse_json(document, path)
    lines = enumerate(document.splitlines(), 1)
    return [parse_json(line, f"{path}, entry {number}") for number, line in lines if line.strip()]


def _json_records(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        return ({"id": key} | entry if isinstance(entry, dict) else entry for key, entry in value.items())
    return ({"name": entry} if isinstance(entry, str) else entry for entry in value)


def saved_arguments(content: bytes, path: Path) -> dict[str, Any]:
    """From what `Catalog.save` wrote."""
    arguments = msgspec.structs.asdict(SAVED_CATALOG.read(content, path))
    del arguments["version"]
    return arguments


def _from_mapping(path: Path, table: dict[str, Any]) -> dict[str, Any]:
    """`entity2id` or `id2entity`."""

    def numbers(values: Iterable[Any]) -> int:
        return sum(not isinstance(value, str) or value.strip().isdecimal() for value in values)

    by_id = numbers(table) > numbers(table.values()) or (
        numbers(table) == len(table) and "id2" in path.name.lower() and all(isinstance(v, str) for v in table.values())
    )
    pairs = table.items() if by_id else zip(table.values(), table, strict=True)
    rows = ((number, pair, None) for number, pair in enumerate(pairs, 1))
    # Names stay as written: they are the keys that tagged text uses.
    return _from_table(path, Table(["id", "name"], {"id": 0, "name": 1}, rows, "entry", float), as_written=True)


def _from_lines(path: Path, encoding: str) -> dict[str, Any]:
    """A name on each line, alone or beside its id."""
    lines = [(number, text) for number, line in enumerate(Lines(path, encoding), 1) if (text := line.strip())]
    # Knowledge-graph tools put the count above the pairs.
    pairs = lines[1:] if len(lines) > 1 and lines[0][1] == str(len(lines) - 1) else lines
    for pattern, header in _HEADERLESS.items():
        if pairs and all(pattern.fullmatch(text) for _, text in pairs):
            rows = ((number, match.groups(), None) for number, text in pairs if (match := pattern.fullmatch(text)))
            return _from_table(path, Table(header, {name: i for i, name in enumerate(header)}, rows, "line", float))
    return _from_table(path, Table(["name"], {"name": 0}, ((n, [text], None) for n, text in lines), "line", float))


def _popularity(cells: list[tuple[int, str]], where: str) -> list[float]:
    """The whole column decides whether a point or a comma marks the thousands."""
    thousands, decimal = ".," if any(_CONTINENTAL.fullmatch(text[:40]) for _, text in cells) else ",."
    grouping = re.compile(rf"(?<=\d)[{thousands}\s'](?=\d{{3}}(?!\d))")
    numbers = []
    for row, text in cells:
        try:
            numbers.append(float(grouping.sub("", text).replace(decimal, ".") or 0))
        except ValueError:
            numbers.append(-1)
        if not 0 <= numbers[-1] < math.inf:
            raise InputError(f"{where} {row}: the popularity {text[:40]!r} is not a number, 0 or more")
    return numbers


def _is_item(cell: Any) -> bool:
    if (text := cell_text(cell).strip().lower()) not in _YES + _NO:
        raise InputError(f"whether this is an item must be true or false, not {text[:40]!r}")
    return text in _YES


def _public_source(header: list[str]) -> str | None:
    names = set(map(plain_name, header))
    if {"movieid", "moviename", "nbmentions"} <= names:
        return "redial"
    return "movielens" if names == {"movieid", "title", "genres"} else None


def _from_table(path: Path, table: Table, as_written: bool = False) -> dict[str, Any]:
    columns, source = table.columns, _public_source(table.header)
    outside_columns = {name: columns[name] for name in _OUTSIDE if name in columns}
    if source:
        outside_columns[source] = columns["id"]
    # An entity's place, by the id as written or, with no id column, by name and outside ids.
    places: dict[Any, int] = {}
    names: list[str] = []
    aliases: dict[int, list[str]] = {}
    outside: dict[str, dict[str, int]] = {name: {} for name in (*outside_columns, "dbpedia")}
    popularity, items = [], []
    for number, cells, problem in table.rows:
        try:
            if problem:
                raise InputError(problem)
            name = cell_text(cells[columns["name"]])
            name = name if as_written else one_spaced(name)
            keys = {kind: key for kind, at in outside_columns.items() if (key := cell_id(cells[at]))}
            identity = cell_id(cells[columns["id"]]) if "id" in columns else (name, *keys.values())
            if not identity or not (name or as_written):
                raise InputError(f"the {'name' if identity else 'id'} is empty")
            others = cell_list(cells[columns["aliases"]]) if "aliases" in columns else []
            if source == "redial":
                others += redial_aliases(name)
            if resource := dbpedia(name):
                others.append(name)
                name, keys["dbpedia"] = resource
            place = places.setdefault(identity, len(places))
            if place == len(names):
                names.append(name)
                if "popularity" in columns:
                    popularity.append((number, cell_text(cells[columns["popularity"]]).strip()))
                items.append("is_item" not in columns or _is_item(cells[columns["is_item"]]))
            elif name != names[place]:
                if not as_written:
                    raise InputError(f"the id {identity} is already that of {names[place]!r}; list aliases in a column")
                others.append(name)
            if others:
                aliases.setdefault(place, []).extend(others)
            for kind, key in keys.items():
                outside[kind].setdefault(key, place)
        except InputError as error:
            raise InputError(f"{path}, {table.unit} {number}: {error}") from None
    if not names and not as_written:
        raise InputError(f"{path} lists no entities")

    ids = list(range(len(names)))
    if "id" in columns:
        numbers = [int(match[0]) for match in map(_WHOLE_NUMBER.fullmatch, places) if match]
        if len(set(numbers)) == len(ids):
            ids = numbers
        elif as_written and numbers:
            odd = next((key for key in places if not _WHOLE_NUMBER.fullmatch(key)), None)
            raise InputError(f"{path}: entity ids must be distinct whole numbers, 0 or more; {odd or 'one'!r} is not")
        if list(map(str, ids)) != list(places):
            outside[OWN_IDS] = places
    return {
        "names": names,
        "ids": ids,
        "aliases": {ids[place]: list(dict.fromkeys(others)) for place, others in aliases.items()},
        "outside_ids": {kind: {key: ids[at] for key, at in keys.items()} for kind, keys in outside.items()},
        "items": [entity_id for entity_id, item in zip(ids, items, strict=True) if item],
        "popularity": _popularity(popularity, f"{path}, {table.unit}") if popularity else None,
    }
