"""Entity spans from a tokenizer's own offsets: for pairs, overflow, words, and tokenizers with code of their own."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.data.markup import GUARD, WORD_GAP, unescape
from recwiz_tok.encoding.engine import Written
from recwiz_tok.ragged import Array


class LocatedRow(NamedTuple):
    """For each token, as a `tokenizers` encoding has them: its half of a pair, its word, and its characters."""

    sequence_ids: Sequence[int | None]
    word_ids: Sequence[int | None]
    offsets: Sequence[tuple[int, int]]


def span_rows(sides: Sequence[Written], cut: Sequence[Any], uncut: Sequence[Any], sources: Any) -> list[list[Any]]:
    """Each row's spans. Rows are `cut` from the `uncut` rows that `sources` lists. A mention that was cut has none."""
    rows: list[list[Any]] = [[] for _ in cut]
    for side, (texts, mentions) in enumerate(sides):
        found: Any = mentions
        bounds, ranges = found.rows.searchsorted(np.arange(len(texts) + 1)), np.column_stack(found[1:])
        for row, source in enumerate(range(len(cut)) if sources is None else map(int, sources)):
            own = ranges[bounds[source] : bounds[source + 1]]
            kept, whole = (_covering(tokens, side, texts[source], own) for tokens in (cut[row], uncut[source]))
            rows[row] += [
                [a[0], a[-1] + 1] if a and len(a) == len(b) else [-1, -1] for a, b in zip(kept, whole, strict=True)
            ]
    return rows


def _covering(row: LocatedRow, side: int, text: str, mentions: Array) -> list[list[int]]:
    """For each mention in one text of a pair, the positions of the tokens that overlap it."""
    word_starts = [0, *accumulate(len(word) + len(WORD_GAP) for word in unescape(text).split(WORD_GAP))]
    guards = [match.end() for match in re.finditer(GUARD, text)]
    bounds = mentions - len(GUARD) * np.searchsorted(guards, mentions, "right")
    covering: list[list[int]] = [[] for _ in mentions]
    tokens = zip(row.sequence_ids, row.word_ids, row.offsets, strict=True)
    for position, (sequence, word, (start, end)) in enumerate(tokens):
        if sequence == side and word is not None:
            base = word_starts[word] if len(word_starts) > 2 else 0
            at = int(np.searchsorted(bounds[:, 1], base + start, "right"))
            while at < len(mentions) and bounds[at, 0] < base + end:
                covering[at] += [position] * bool(bounds[at, 0] < bounds[at, 1])
                at += 1
    return covering
