"""The encoder interface: texts in, flat ids and row offsets out, with no frame, padding or truncation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.ragged import Array, Ragged, lengths_of, offsets_of, owners

TOKEN = np.uint32


class CharRanges(NamedTuple):
    """Ranges of characters in rows of texts. One that is empty, or starts at -1, is nowhere."""

    rows: Array
    starts: Array
    ends: Array

    @classmethod
    def of(cls, ranges: Sequence[Sequence[tuple[int, int]]]) -> CharRanges:
        """From a list of ranges for each text."""
        flat = np.array([pair for own in ranges for pair in own], np.int64).reshape(-1, 2)
        return cls(np.arange(len(ranges)).repeat(lengths_of(ranges)), flat[:, 0], flat[:, 1])

    def take(self, which: Array) -> CharRanges:
        return CharRanges(self.rows[which], self.starts[which], self.ends[which])

    def runs(self, first: Array, end: Array) -> Array:
        runs = np.array([first, np.maximum(first, end)]).T
        runs[(self.starts < 0) | (self.starts == self.ends)] = -1
        return runs


class Encoder(ABC):
    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Ragged:
        """One row of ids for each text."""

    @abstractmethod
    def locate(self, texts: Sequence[str]) -> Ragged:
        """As `encode`, but each value is [id, start, end], with the token's characters in its own text."""

    def encode_with_spans(self, texts: Sequence[str], places: CharRanges) -> tuple[Ragged, Array]:
        """As `encode`, and for each place the run of the flat ids that overlaps it: [places, 2]."""
        located = self.locate(texts)
        bases = offsets_of(lengths_of(texts) + 1)
        shift = bases[owners(located.offsets)]
        starts, ends = (np.maximum.accumulate(located.values[:, side] + shift) for side in (1, 2))
        first = ends.searchsorted(bases[places.rows] + places.starts, "right")
        end = starts.searchsorted(bases[places.rows] + places.ends)
        return Ragged(located.values[:, 0].astype(TOKEN), located.offsets), places.runs(first, end)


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


def redo_with_spans(
    tokens: Ragged, spans: Array, texts: Sequence[str], places: CharRanges, rows: Array, cover: Callable[..., Any]
) -> tuple[Ragged, Array]:
    """A result of `encode_with_spans`, with these rows, in rising order, done another way."""
    if not len(rows):
        return tokens, spans
    inside = np.isin(places.rows, rows)
    own = CharRanges(rows.searchsorted(places.rows[inside]), places.starts[inside], places.ends[inside])
    other, other_spans = cover([texts[row] for row in rows.tolist()], own)
    within_rows = spans - tokens.offsets[places.rows, None]
    within_rows[inside] = other_spans - other.offsets[own.rows, None]
    tokens = replace_rows(tokens, rows, other)
    return tokens, places.runs(*(within_rows + tokens.offsets[places.rows, None]).T)
