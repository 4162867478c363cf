"""The columns that a catalogue's table may have, and how each one's cells are read."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from recwiz_tok.data.names import one_spaced
from recwiz_tok.data.text_columns import compact
from recwiz_tok.errors import InputError
from recwiz_tok.files.arrow_columns import listed
from recwiz_tok.files.cells import cell_id, cell_list, cell_text, is_missing, plain_name
from recwiz_tok.files.json_values import to_json
from recwiz_tok.files.whole_columns import filled
from recwiz_tok.ragged import Array

T = TypeVar("T")

OUTSIDE_COLUMNS = {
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
    **OUTSIDE_COLUMNS,
}
_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")
# A number that can only be read with a decimal comma, such as 3,5 or 1.200.000.
_CONTINENTAL = re.compile(r"[\d.]+,(\d\d?|\d{4,})|[\d.]+\.\d{3},\d+|\d+(\.\d{3}){2,}")
_PLAIN_ID = re.compile(r"[\w\-\n]*", re.ASCII)


class RowFault(InputError):
    """What is wrong with one row, by its place among the rows."""

    def __init__(self, row: int, cause: object) -> None:
        super().__init__(str(cause))
        self.row = row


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
    cells = column if isinstance(column, list) else listed(filled(column).fill_null(""))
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


class Cells(NamedTuple):
    """`jobs` gives the places of the columns that `CATALOG_COLUMNS` names. Each column is a list or an Arrow array."""

    header: list[str]
    jobs: dict[str, int]
    columns: Sequence[Any]

    def _of(self, job: str) -> list[Any]:
        return listed(self.columns[self.jobs[job]])

    def heading(self, job: str) -> str:
        return self.header[self.jobs[job]]

    def names(self, *, as_written: bool) -> list[str]:
        return _each(cell_text, self._of("name")) if as_written else _names(self._of("name"))

    def ids(self) -> dict[str, list[str]]:
        """Each column of ids, by its job. An empty cell is an empty string."""
        return {job: _ids(self.columns[self.jobs[job]]) for job in ("id", "sku", *OUTSIDE_COLUMNS) if job in self.jobs}

    def aliases(self) -> dict[int, list[str]]:
        by_row = enumerate(_each(cell_list, self._of("aliases")) if "aliases" in self.jobs else ())
        return {row: others for row, others in by_row if others}

    def is_item(self) -> Array | None:
        return np.array(_each(_is_item, self._of("is_item")), bool) if "is_item" in self.jobs else None

    def popularity(self) -> Array | None:
        return np.array(_popularity(self._of("popularity"))) if "popularity" in self.jobs else None

    def public_source(self) -> str | None:
        """The public data set whose table this is, if its header shows that."""
        names = set(map(plain_name, self.header))
        if {"movieid", "moviename", "nbmentions"} <= names:
            return "redial"
        return "movielens" if names == {"movieid", "title", "genres"} else None

    def attributes(self) -> dict[str, Any]:
        """Every column that has no job."""
        attributes: dict[str, Any] = {}
        for place, (name, cells) in enumerate(zip(self.header, self.columns, strict=True)):
            if place in self.jobs.values():
                continue
            column = _attribute(cells)
            if (not name or plain_name(name) == "unnamed0") and _says_nothing(listed(column), place):
                continue
            # RecBole writes a column's type after its name.
            untyped = name.partition(":")[0]
            name = untyped if plain_name(name) == plain_name(untyped) else name
            attributes[name if name and name not in attributes else f"{name or 'column'} {place + 1}"] = column
        return attributes


def _says_nothing(values: list[Any], place: int) -> bool:
    """Whether a column with no name is an empty margin, or the row numbers that a data frame writes."""
    return not any(values) or (place == 0 and all(str(value).isdecimal() for value in values))
