"""Keys and ids. A key is the owner's name for an entity, such as a SKU; an id is a row of an embedding."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array

MAX_ID = 2**62
# From here up, a number in a file is too large to index an embedding, and is only a key.
LARGE_NUMBER = 10**7
# Keys from a column with a vague name, such as `id`, are under this name. They may be no more than row numbers.
OWN_IDS = "id"


def as_entity_id(value: Any) -> int:
    """An id as an integer. JSON keys and some public tables hold ids as strings."""
    try:
        number = int(value) if isinstance(value, str) else operator.index(value)
    except (TypeError, ValueError):
        number = -1
    if not 0 <= number < MAX_ID or isinstance(value, bool):
        raise InputError(f"an entity id must be a whole number, 0 or more, not {value!r}")
    return number


def id_array(values: Iterable[Any]) -> Array:
    if isinstance(values, np.ndarray) and values.dtype == np.int64 and ((values >= 0) & (values < MAX_ID)).all():
        return values.copy()
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if set(map(type, values)) != {int} or min(values) < 0 or max(values) >= MAX_ID:
        values = list(map(as_entity_id, values))
    return np.array(values, np.int64)


def number_in(text: str) -> int | None:
    """The number that this text is, if writing that number gives the same text."""
    is_plain = text.isdecimal() and len(text) < 19 and text.isascii() and (text[0] != "0" or text == "0")
    return int(text) if is_plain else None


def is_small_number(key: str) -> bool:
    """Whether a key looks like an id, and so may be one, or may be in many unrelated tables."""
    return (number := number_in(key)) is not None and number < LARGE_NUMBER
