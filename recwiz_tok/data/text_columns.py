"""Work on a whole column of text. A long one goes through Arrow, where a million look-ups cost far less."""

import operator
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from recwiz_tok.files.arrow_columns import listed, taken
from recwiz_tok.ragged import Array

# Below this, a list costs less than importing Arrow does.
_MANY_ROWS = 20_000


def compact(values: list[Any]) -> Any:
    """A long column of text and None as an Arrow array; any other as it is."""
    if len(values) < _MANY_ROWS or not set(map(type, values)) <= {str, type(None)}:
        return values
    return _in_arrow(values)


def _in_arrow(column: Any) -> Any:
    import pyarrow

    return pyarrow.array(column, pyarrow.large_string()) if isinstance(column, list) else column


def taken_from_all(parts: list[Any], places: Array) -> Any:
    """From the columns laid end to end. The place -1 gives None."""
    if any(isinstance(part, list) for part in parts):
        return compact(taken([*(value for part in parts for value in listed(part)), None], places))
    import pyarrow

    return pyarrow.concat_arrays(parts).take(pyarrow.array(places, mask=places < 0))


def has_repeats(values: Sequence[Any]) -> bool:
    """None may repeat. Sorted hashes rule out nearly every column without the cost of a set."""
    hashes = np.sort(np.fromiter(map(hash, values), np.int64, len(values)))
    if not ((hashes[1:] == hashes[:-1]) & (hashes[1:] != hash(None))).any():
        return False
    return len(set(values) - {None}) < len(values) - values.count(None)


def places_in(column: list[Any], values: list[Any]) -> Array:
    """Where each value stands in the column, or -1. None is nowhere."""
    if len(column) < _MANY_ROWS:
        places = dict(zip(column, range(len(column)), strict=True)) | {None: -1}
        return np.fromiter(map(places.get, values, repeat(-1)), np.int64, len(values))
    import pyarrow.compute

    found = pyarrow.compute.index_in(_in_arrow(values), _in_arrow(column), skip_nulls=True)
    return found.fill_null(-1).to_numpy().astype(np.int64)


def differing(first: list[str], second: list[str], rows: Array) -> Array:
    """The places at which `first` differs from these rows of `second`. The row -1 differs from nothing."""
    if len(first) < _MANY_ROWS:
        differs = np.fromiter(map(operator.ne, first, taken([*second, ""], rows)), bool, len(first))
        return np.flatnonzero(differs & (rows >= 0))
    import pyarrow.compute

    differs = pyarrow.compute.not_equal(_in_arrow(first), taken_from_all([_in_arrow(second)], rows))
    return np.flatnonzero(differs.fill_null(False).to_numpy(zero_copy_only=False))
