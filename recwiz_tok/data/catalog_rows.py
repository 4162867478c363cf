"""A table's rows as the arguments of `Catalog`: which rows are one entity, and which columns give the ids and keys."""

import re
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from recwiz_tok.data.attributes import Attributes
from recwiz_tok.data.catalog_columns import CATALOG_COLUMNS, OUTSIDE_COLUMNS, Cells, RowFault
from recwiz_tok.data.keys import LARGE_NUMBER, OWN_IDS
from recwiz_tok.data.names import dbpedia, redial_aliases
from recwiz_tok.data.text_columns import compact, has_repeats
from recwiz_tok.files.arrow_columns import listed, taken
from recwiz_tok.files.cells import plain_name
from recwiz_tok.files.json_values import to_json
from recwiz_tok.ragged import Array

# With no `id` or `sku`, these are the keys if no two rows share one.
_STAND_IN_KEYS = ("isbn", "asin", "barcode")
_NAMES_OF_REAL_KEYS = (*CATALOG_COLUMNS["sku"], "productid")
_WHOLE_NUMBERS = re.compile("(?:[0-9]{1,18}+ )*+")


def table_arguments(cells: Cells, *, is_mapping: bool = False) -> dict[str, Any]:
    """In a mapping such as `entity2id`, names stay as written, an id may have several, and small ids are not keys."""
    table = _EntityRows(cells, is_mapping)
    rows, places = table.distinct_rows()

    def kept(column: Any) -> Any:
        if rows is None or column is None:
            return column
        return column[rows] if isinstance(column, np.ndarray) else taken(column, rows)

    numbers = _numbers(kept(table.written[table.own])) if table.own else None
    if is_mapping and numbers is None:
        _check_mapping_ids(table.written["id"])
    ids = np.arange(places.max() + 1) if numbers is None else numbers
    key_job = None if is_mapping and numbers is not None else table.key_job(kept)
    keys = kept(table.written[key_job]) if key_job else None
    outside_ids = table.outside_ids(ids[places], key_job)
    is_item = kept(cells.is_item())
    return {
        "names": kept(table.names),
        "ids": ids,
        "keys": keys if keys is None or key_job == table.own else [key or None for key in keys],
        "key_name": _key_name(cells, key_job),
        "attributes": Attributes({name: kept(column) for name, column in table.attributes.items()}, len(ids)),
        "aliases": table.aliases_by_id(ids[places]),
        "outside_ids": outside_ids,
        "items": None if is_item is None else ids[is_item],
        "popularity": kept(cells.popularity()),
    }


class _EntityRows:
    """The columns with a value for each row of the file, repeated rows included."""

    def __init__(self, cells: Cells, is_mapping: bool) -> None:
        self._cells, self._is_mapping = cells, is_mapping
        self.names, self.written = cells.names(as_written=is_mapping), cells.ids()
        self.attributes, self._aliases = cells.attributes(), cells.aliases()
        # The column that says which rows are one entity.
        self.own = self._own_column()
        if source := cells.public_source():
            self.written[source] = self.written["id"]
        for row, name in enumerate(self.names if source == "redial" else ()):
            self._add_aliases(row, redial_aliases(name))
        if "dbpedia.org/" in "".join(self.names):
            self._turn_uris_into_titles()

    def _own_column(self) -> str | None:
        written = self.written
        own = next((job for job in ("id", "sku") if job in written), None)
        if own and "" in written[own]:
            raise RowFault(written[own].index(""), f"the {own} is empty")
        # The variants of one product share its id, and each has a SKU.
        if own == "id" and all(written.get("sku", [""])) and has_repeats(written["id"]):
            self.attributes[self._cells.heading("id")] = compact(written.pop("id"))
            return "sku"
        return own

    def _add_aliases(self, row: int, others: list[str]) -> None:
        if others:
            self._aliases.setdefault(row, []).extend(others)

    def _turn_uris_into_titles(self) -> None:
        uris = self.written.setdefault("dbpedia", [""] * len(self.names))
        for row, resource in enumerate(map(dbpedia, self.names)):
            if resource:
                self._add_aliases(row, [self.names[row]])
                self.names[row], uris[row] = resource

    def distinct_rows(self) -> tuple[Array | None, Array]:
        """Each entity's first row, or None if no row is a repeat; and for each row, its entity's place."""
        identities: Sequence[Any] = self.written[self.own] if self.own else self.names
        if not has_repeats(identities):
            return None, np.arange(len(identities))
        attributes = {name: listed(column) for name, column in self.attributes.items()}
        if not self.own:
            # With no ids, rows are one entity only if they agree in everything.
            identities = list(map(to_json, zip(self.names, *self.written.values(), *attributes.values(), strict=True)))
        seen: dict[Any, int] = {}
        first_rows = np.fromiter(map(seen.setdefault, identities, count()), np.int64, len(identities))
        for row in np.flatnonzero(first_rows != np.arange(len(first_rows))).tolist():
            self._check_repeat(row, int(first_rows[row]), identities[row], attributes)
        return np.unique(first_rows, return_inverse=True)

    def _check_repeat(self, row: int, first: int, key: str, attributes: dict[str, list[Any]]) -> None:
        """A repeated id must say the same again, except that in a mapping it may give another name."""
        if self.names[row] != self.names[first]:
            if not self._is_mapping:
                raise RowFault(row, f"the id {key} is already that of {self.names[first]!r}; list aliases in a column")
            self._add_aliases(row, [self.names[row]])
        for name, values in attributes.items():
            if values[row] != values[first]:
                raise RowFault(
                    row,
                    f"the id {key} is given again with another {name!r}; "
                    "give each variant an id of its own, or keep one row for each id",
                )

    def key_job(self, kept: Any) -> str | None:
        """Which column holds the keys. `kept` takes the repeated rows out of a column."""
        choices = ["sku"] * (self.own == "id") if self.own else _STAND_IN_KEYS
        usable = (job for job in choices if any(self.written.get(job, ())) and _are_distinct(kept(self.written[job])))
        return next(usable, self.own)

    def outside_ids(self, ids: Array, key_job: str | None) -> dict[str, dict[str, int]]:
        """`ids` has each row's. An outside id leads to one entity, so a column that repeats one is an attribute too."""
        tables: dict[str, dict[str, int]] = {}
        for job, values in self.written.items():
            if job in OUTSIDE_COLUMNS or not (job == key_job or self._is_mapping):
                table = tables[job] = {}
                owners = list(map(table.setdefault, values, ids.tolist()))
                table.pop("", None)
                is_shared = any(values[row] for row in np.flatnonzero(ids != owners).tolist())
                if is_shared and job in self._cells.jobs:
                    self.attributes[self._cells.heading(job)] = compact([value or None for value in values])
        return tables

    def aliases_by_id(self, ids: Array) -> dict[int, list[str]]:
        found: dict[int, dict[str, None]] = {}
        for row in sorted(self._aliases):
            found.setdefault(int(ids[row]), {}).update(dict.fromkeys(self._aliases[row]))
        return {entity_id: list(others) for entity_id, others in found.items()}


def _are_distinct(values: list[str]) -> bool:
    return not has_repeats(list(filter(None, values)))


def _key_name(cells: Cells, job: str | None) -> str:
    if job == "id" and plain_name(cells.heading(job)) not in _NAMES_OF_REAL_KEYS:
        return OWN_IDS
    return cells.heading(job) if job else "key"


def _numbers(written: list[str]) -> Array | None:
    """The ids as written, if they are distinct whole numbers that can index an embedding."""
    if not _WHOLE_NUMBERS.fullmatch(text := f"{' '.join(written)} ") or text.count(" ") != len(written):
        return None
    numbers = np.fromstring(text, np.int64, sep=" ")
    is_usable = numbers.max() < max(LARGE_NUMBER, 2 * len(numbers)) and np.diff(np.sort(numbers)).all()
    return numbers if is_usable else None


def _check_mapping_ids(written: list[str]) -> None:
    """A mapping's ids are all numbers or all keys. A mixture is more likely a mistake."""
    odd = [key for key in written if not key.isdecimal()]
    if odd and len(odd) < len(written):
        raise RowFault(written.index(odd[0]), f"entity ids must be whole numbers, 0 or more; {odd[0]!r} is not")
