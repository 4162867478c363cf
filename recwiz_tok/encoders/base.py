"""The encoder interface: texts in, flat ids and row offsets out, with no frame, padding or truncation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, Ragged

TOKEN = np.uint32


class Encoder(ABC):
    # Whether encoding a short text again costs less than looking its turns up.
    is_quick = False

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Ragged:
        """One row of ids for each text."""

    @abstractmethod
    def locate(self, texts: Sequence[str]) -> Ragged:
        """As `encode`, but each value is [id, start, end], with the token's characters in its own text."""

    def encode_one(self, text: str) -> Array:
        return self.encode([text]).values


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


def require_unicode(texts: Sequence[str]) -> None:
    """Explain an encoder's refusal, if a lone surrogate caused it."""
    for text in texts:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            near = text[max(error.start - 20, 0) : error.end + 20]
            raise InputError(f"half of a surrogate pair is not text, in {near!a}") from None
