"""Rows of ids, however a caller holds them."""

import operator
from collections.abc import Iterable
from typing import Any

from recwiz_tok.errors import InputError

IdRows = Iterable[Iterable[int]]


def id_rows(rows: Any, name: str) -> list[list[int]]:
    try:
        return [list(map(operator.index, row)) for row in (rows.tolist() if hasattr(rows, "tolist") else rows)]
    except TypeError:
        raise InputError(f"{name} must hold a list of integer ids for each row, such as [[3, 7], []]") from None
