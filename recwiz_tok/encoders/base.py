"""The encoder interface: texts in, flat ids and row offsets out, with no frame, padding or truncation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from recwiz_tok.ragged import Array, Ragged

TOKEN = np.uint32


class Encoder(ABC):
    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Ragged:
        """One row of ids for each text."""

    @abstractmethod
    def locate(self, texts: Sequence[str]) -> Ragged:
        """As `encode`, but each value is [id, start, end], with the token's characters in its own text."""


class Route(NamedTuple):
    """Some of a batch's texts, by row, and the call that must encode them."""

    rows: list[int]
    call: Callable[[Sequence[str]], Ragged]


def encode_apart(texts: Sequence[str], usual: Callable[[Sequence[str]], Ragged], route: Route) -> Ragged:
    """Encode a few texts another way, keeping the order."""
    if not route.rows:
        return usual(texts)
    others = list(texts)
    for row in route.rows:
        others[row] = ""
    return replace_rows(usual(others), route.rows, route.call([texts[row] for row in route.rows]))


def replace_rows(rows: Ragged, at: Sequence[int] | Array, replacements: Ragged) -> Ragged:
    order = np.arange(len(rows.offsets) - 1)
    order[at] = len(order) + np.arange(len(at))
    return Ragged.concat([rows, replacements]).take(order)
