"""A table's columns as the arguments of `Catalog`."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import compress, count
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from recwiz_tok.data.attributes import Attributes
from recwiz_tok.data.keys import LARGE_NUMBER, OWN_IDS
from recwiz_tok.data.names import dbpedia, one_spaced, redial_aliases
from recwiz_tok.data.text_columns import as_list, compact, has_repeats
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_id, cell_list, cell_text, is_missing, plain_name
from recwiz_tok.files.json_values import to_json
from recwiz_tok.files.whole_columns import filled
from recwiz_tok.ragged import Array

T = TypeVar("T")

_OUTSIDE = {
    "redial": ("redial", "redialid"),
    "movielens": ("movielens", "movielensid"),
    "imdb": ("imdbid", "tconst", "imdb"),
    "tmdb": ("tmdbid", "tmdb"),
    "dbpedia": ("dbpedia", "dbpediaid", "dbpediauri"),
    "wikidata": ("wikidata", "wikidataid", "qid"),
    "isbn": ("isbn", "isbn13"),
    "asin": ("asin",),
    "barcode": ("barcode", "ean", "ean13", "gtin", "upc"),
}
CATALOG_COLUMNS = {
    "id": ("entityid", "id", "itemid", "movieid", "productid", "bookid", "filmid", "trackid", "songid"),
    "sku": ("sku", "productsku", "itemsku", "productcode", "itemcode", "articlenumber"),
    "name": (
        *("title", "name", "moviename", "movietitle", "entityname", "itemname", "productname", "booktitle"),
        *("producttitle", "filmtitle", "primarytitle", "entity", "item", "movie", "film", "product", "label"),
    ),
    "aliases": ("aliases", "alias", "aka", "synonyms", "othernames", "alternativetitles", "alttitles"),
    "popularity": ("popularity", "nbmentions", "mentions", "count", "frequency", "numvotes", "votecount", "votes"),
    "is_item": ("isitem", "recommendable"),
    **_OUTSIDE,
}
# With no `id` or `sku`, these are the keys if each row has its own.
_STAND_IN_KEYS = ("isbn", "asin", "barcode")
_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")
# A number that can only be read with a decimal comma, such as 3,5 or 1.200.000.
_CONTINENTAL = re.compile(r"[\d.]+,(\d\d?|\d{4,})|[\d.]+\.\d{3},\d+|\d+(\.\d{3}){2,}")
_WHOLE_NUMBERS = re.compile("(?:[0-9]{1,18}+ )*+")
_PLAIN_ID = re.compile(r"[\w\-\n]*", re.ASCII)


class RowFault(InputError):
    """What is wrong with one row, by its place among the rows."""

    def __init__(self, row: int, cause: object) -> None:
        super().__init__(str(cause))
        self.row = row


class Cells(NamedTuple):
    """`jobs` gives the places of the columns that `CATALOG_COLUMNS` names. Each column is a list or an Arrow array."""

    header: list[str]
    jobs: dict[str, int]
    columns: Sequence[Any]

    def of(self, job: str) -> list[Any]:
        return as_list(self.columns[self.jobs[job]])


def _each(read: Callable[[Any], T], cells: list[Any]) -> list[T]:
    values: list[T] = []
    try:
        values.extend(map(read, cells))
    except InputError as error:
        raise RowFault(len(values), error) from None
    return values


def _are_text(cells: list[Any]) -> bool:
    return set(map(type, cells)) == {str}


def _names(cells: list[Any]) -> list[str]:
    names = cells if _are_text(cells) else _each(cell_text, cells)
    # One look at the whole column spares most tables a call for each row.
    joined = f" {' '.join(names)} "
    if "  " in joined or not joined.isprintable():
        names = list(map(one_spaced, names))
        if "" in names:
            raise RowFault(names.index(""), "the name is empty")
    return names


def _ids(column: Any) -> list[str]:
    cells = column if isinstance(column, list) else as_list(filled(column).fill_null(""))
    is_plain = not isinstance(column, list) and _PLAIN_ID.fullmatch("\n".join(cells))
    return cells if is_plain else _each(cell_id, cells)


def _attribute(column: Any) -> Any:
    if not isinstance(column, list):
        return filled(column)
    values = [None if is_missing(cell) else cell.strip() if isinstance(cell, str) else cell for cell in column]
    return compact(msgspec.json.decode(to_json(values)))


def _popularity(cells: list[Any]) -> list[float]:
    """The whole column decides whether a point or a comma marks the thousands."""
    texts = ["" if is_missing(text) else text.strip() for text in _each(cell_text, cells)]
    thousands, decimal = ".," if any(_CONTINENTAL.fullmatch(text[:40]) for text in set(texts)) else ",."
    grouping = re.compile(rf"(?<=\d)[{thousands}\s'](?=\d{{3}}(?!\d))")
    numbers = {}
    for text in dict.fromkeys(texts):
        try:
            numbers[text] = float(grouping.sub("", text).replace(decimal, ".") or 0)
        except ValueError:
            numbers[text] = -1
        if not 0 <= numbers[text] < math.inf:
            raise RowFault(texts.index(text), f"the popularity {text[:40]!r} is not a number, 0 or more")
    return list(map(numbers.__getitem__, texts))


def _is_item(cell: Any) -> bool:
    if (text := cell_text(cell).strip().lower()) not in _YES + _NO:
        raise InputError(f"whether this is an item must be true or false, not {text[:40]!r}")
    return text in _YES


def _public_source(header: list[str]) -> str | None:
    names = set(map(plain_name, header))
    if {"movieid", "moviename", "nbmentions"} <= names:
        return "redial"
    return "movielens" if names == {"movieid", "title", "genres"} else None


def _attributes(cells: Cells) -> dict[str, Any]:
    attributes: dict[str, Any] = {}
    for place, (name, column) in enumerate(zip(cells.header, cells.columns, strict=True)):
        if place in cells.jobs.values():
            continue
        column = _attribute(column)
        if not name or plain_name(name) == "unnamed0":
            values = as_list(column)
            # An empty margin, or the row numbers that a data frame writes.
            if not any(values) or (place == 0 and all(str(value).isdecimal() for value in values)):
                continue
        # RecBole writes a column's type after its name.
        name = name.partition(":")[0] if plain_name(name) == plain_name(name.partition(":")[0]) else name
        attributes[name if name and name not in attributes else f"{name or 'column'} {place + 1}"] = column
    return attributes


def _is_distinct(values: list[str]) -> bool:
    return not has_repeats(list(filter(None, values)))


def _first_rows(identities: Sequence[Any]) -> Array | None:
    """For each row, the first that has its identity; None if each has its own."""
    if not has_repeats(identities):
        return None
    first: dict[Any, int] = {}
    return np.fromiter(map(first.setdefault, identities, count()), np.int64, len(identities))


def _numbers(written: list[str]) -> Array | None:
    """The ids as written, if they are distinct whole numbers that can index an embedding."""
    if not _WHOLE_NUMBERS.fullmatch(text := f"{' '.join(written)} ") or text.count(" ") != len(written):
        return None
    numbers = np.fromstring(text, np.int64, sep=" ")
    is_usable = numbers.max() < max(LARGE_NUMBER, 2 * len(numbers)) and np.diff(np.sort(numbers)).all()
    return numbers if is_usable else None


def table_arguments(cells: Cells, *, is_mapping: bool = False) -> dict[str, Any]:
    """In a mapping such as `entity2id`, names stay as written, an id may have several, and small ids are not keys."""
    jobs, source = cells.jobs, _public_source(cells.header)
    names = _each(cell_text, cells.of("name")) if is_mapping else _names(cells.of("name"))
    written = {job: _ids(cells.columns[jobs[job]]) for job in ("id", "sku", *_OUTSIDE) if job in jobs}
    attributes = _attributes(cells)
    own: str | None = next((job for job in ("id", "sku") if job in written), None)
    if own and "" in written[own]:
        raise RowFault(written[own].index(""), f"the {own} is empty")
    # Variants of one product share its id, and each has a SKU.
    if "sku" in written and "" not in written["sku"] and own == "id" and not _is_distinct(written["id"]):
        attributes[cells.header[jobs["id"]]], own = written.pop("id"), "sku"
    if source:
        written[source] = written["id"]

    aliases = dict(enumerate(_each(cell_list, cells.of("aliases")))) if "aliases" in jobs else {}
    if source == "redial":
        aliases = {row: [*aliases.get(row, ()), *redial_aliases(name)] for row, name in enumerate(names)}
    if "dbpedia.org/" in "".join(names):
        uris = written.setdefault("dbpedia", [""] * len(names))
        for row, resource in enumerate(map(dbpedia, names)):
            if resource:
                aliases.setdefault(row, []).append(names[row])
                names[row], uris[row] = resource
    aliases = {row: others for row, others in aliases.items() if others}
    columns = {
        "items": _each(_is_item, cells.of("is_item")) if "is_item" in jobs else None,
        "popularity": _popularity(cells.of("popularity")) if "popularity" in jobs else None,
    }

    first_rows = _first_rows(written[own] if own else _contents(names, written, attributes))
    if first_rows is not None:
        _check_repeats(first_rows, written.get(own or ""), names, attributes, aliases, is_mapping)
        is_first = first_rows == np.arange(len(names))
        place_of, keep = (np.cumsum(is_first) - 1)[first_rows].tolist(), is_first.tolist()
        by_row, aliases = aliases, {}
        for row in sorted(by_row):
            aliases.setdefault(place_of[row], []).extend(by_row[row])
        extra = {job: _outside(values, place_of) for job, values in written.items() if job != own}
        names, written = list(compress(names, keep)), {job: list(compress(v, keep)) for job, v in written.items()}
        attributes = {name: compact(list(compress(as_list(column), keep))) for name, column in attributes.items()}
        columns = {name: values and list(compress(values, keep)) for name, values in columns.items()}

    numbers = _numbers(written[own]) if own else None
    if is_mapping and numbers is None:
        _check_mapping_ids(written["id"])
    ids = np.arange(len(names)) if numbers is None else numbers
    key_job = None if is_mapping and numbers is not None else _key_job(written, own)
    others = {job: values for job, values in written.items() if job != key_job or job in _OUTSIDE}
    if is_mapping:
        others.pop("id", None)
    for job in others.keys() & jobs.keys():
        # An outside id leads to one entity, so a column in which they repeat is kept whole too.
        if not _is_distinct(others[job]):
            attributes[cells.header[jobs[job]]] = compact([value or None for value in others[job]])
    id_list = ids.tolist() if others or aliases else []
    outside = {job: _outside(values, id_list) for job, values in others.items()}
    if first_rows is not None:
        for job in extra.keys() & outside.keys():
            outside[job] = {key: id_list[place] for key, place in extra[job].items()}
    is_vague = key_job == "id" and plain_name(cells.header[jobs["id"]]) not in (*CATALOG_COLUMNS["sku"], "productid")
    return {
        "names": names,
        "ids": ids,
        "keys": key_job and (written[key_job] if key_job == own else [key or None for key in written[key_job]]),
        "key_name": OWN_IDS if is_vague else cells.header[jobs[key_job]] if key_job else "key",
        "attributes": Attributes(attributes, len(names)),
        "aliases": {id_list[place]: list(dict.fromkeys(others)) for place, others in aliases.items()},
        "outside_ids": outside,
        "items": None if columns["items"] is None else ids[np.array(columns["items"], bool)],
        "popularity": columns["popularity"],
    }


def _key_job(written: dict[str, list[str]], own: str | None) -> str | None:
    """Which column holds the keys."""
    if own == "id" and "sku" in written and any(written["sku"]) and _is_distinct(written["sku"]):
        return "sku"
    stand_ins = (job for job in _STAND_IN_KEYS if job in written and any(written[job]) and _is_distinct(written[job]))
    return own or next(stand_ins, None)


def _outside(values: list[str], ids: Sequence[int]) -> dict[str, int]:
    table = dict(zip(values, ids, strict=True))
    if len(table) < len(values):
        table.update(zip(reversed(values), reversed(ids), strict=True))
    table.pop("", None)
    return table


def _contents(names: list[str], written: dict[str, list[str]], attributes: dict[str, Any]) -> Sequence[Any]:
    """With no ids, rows are one entity only if they agree in everything."""
    if not has_repeats(names):
        return names
    return list(map(to_json, zip(names, *written.values(), *map(as_list, attributes.values()), strict=True)))


def _check_repeats(
    first_rows: Array,
    ids: list[str] | None,
    names: list[str],
    attributes: dict[str, Any],
    aliases: dict[int, list[str]],
    is_mapping: bool,
) -> None:
    """A repeated id must say the same again. In a mapping it may give another name, which this adds to `aliases`."""
    columns = {name: as_list(column) for name, column in attributes.items()}
    for row in np.flatnonzero(first_rows != np.arange(len(names))).tolist() if ids else ():
        first, key = first_rows[row], ids and ids[row]
        if names[row] != names[first]:
            if not is_mapping:
                raise RowFault(row, f"the id {key} is already that of {names[first]!r}; list aliases in a column")
            aliases.setdefault(row, []).append(names[row])
        for name, values in columns.items():
            if values[row] != values[first]:
                raise RowFault(
                    row,
                    f"the id {key} is given again with another {name!r}; "
                    "give each variant an id of its own, or keep one row for each id",
                )


def _check_mapping_ids(written: list[str]) -> None:
    """A mapping's ids are all numbers or all keys. A mixture is more likely a mistake."""
    odd = [key for key in written if not key.isdecimal()]
    if odd and len(odd) < len(written):
        raise RowFault(written.index(odd[0]), f"entity ids must be whole numbers, 0 or more; {odd[0]!r} is not")
