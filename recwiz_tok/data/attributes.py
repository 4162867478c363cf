"""A catalogue's further columns, such as brand and price, held so that a million rows cost little."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np

from recwiz_tok.data.text_columns import compact, taken_from_all
from recwiz_tok.errors import InputError
from recwiz_tok.files.arrow_columns import listed
from recwiz_tok.files.json_values import to_json
from recwiz_tok.ragged import Array


def _checked(name: str, values: Any, rows: int) -> Any:
    if not isinstance(values, list) or len(values) != rows:
        raise InputError(f"the attribute {name!r} needs one value for each of the {rows:,} names")
    return compact(values)


class Attributes:
    """Columns of JSON values, with None for an empty cell.

    A column is a list, an Arrow array of strings, or saved JSON that is parsed when it is first used.
    """

    def __init__(self, columns: Mapping[str, Any], rows: int) -> None:
        self._columns, self._rows = dict(columns), rows

    @classmethod
    def of(cls, columns: Attributes | Mapping[str, Iterable[Any]] | None, rows: int) -> Attributes:
        """From a caller's columns, which become what saving and loading would make of them."""
        if isinstance(columns, Attributes):
            return columns
        checked = {}
        for name, values in (columns or {}).items():
            plain = msgspec.json.decode(to_json(values.tolist() if hasattr(values, "tolist") else list(values)))
            checked[str(name)] = _checked(name, plain, rows)
        return cls(checked, rows)

    def __len__(self) -> int:
        return self._rows

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def stored(self, name: str) -> Any:
        if name not in self._columns:
            raise InputError(f"the catalogue has no attribute {name!r}; it has: {', '.join(self._columns) or 'none'}")
        if isinstance(column := self._columns[name], msgspec.Raw):
            column = self._columns[name] = _checked(name, msgspec.json.decode(column), self._rows)
        return column

    def column(self, name: str) -> list[Any]:
        return listed(self.stored(name))

    def row(self, row: int) -> dict[str, Any]:
        columns = {name: self.stored(name) for name in self._columns}
        return {name: c[row] if isinstance(c, list) else c[row].as_py() for name, c in columns.items()}

    def as_json(self) -> dict[str, msgspec.Raw]:
        return {
            name: column if isinstance(column, msgspec.Raw) else msgspec.Raw(to_json(listed(column)))
            for name, column in self._columns.items()
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_json, ({name: bytes(column) for name, column in self.as_json().items()}, self._rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Attributes) and (
            set(self.names) == set(other.names) and all(self.column(n) == other.column(n) for n in self.names)
        )

    def over(self, rows: Array, fallback: Attributes, fallback_rows: Array) -> Attributes:
        """A table made of these rows. Where a row is -1, or a column is missing here, `fallback`'s row serves."""
        columns = {}
        for name in dict.fromkeys([*self.names, *fallback.names]):
            parts, places, start = [], np.full(len(rows), -1), 0
            for table, picks in ((fallback, fallback_rows), (self, rows)):
                if name in table.names:
                    parts.append(table.stored(name))
                    places, start = np.where(picks < 0, places, picks + start), start + len(table)
            columns[name] = taken_from_all(parts, places)
        return Attributes(columns, len(rows))


def _from_json(columns: dict[str, bytes], rows: int) -> Attributes:
    return Attributes({name: msgspec.Raw(column) for name, column in columns.items()}, rows)
