"""A bounded memo of encoded turns. A dialogue's contexts overlap, so most of a call has been seen before."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress, pairwise
from operator import not_
from typing import Any

import numpy as np

from recwiz_tok.markup import SEP
from recwiz_tok.ragged import Ragged, lengths_of, offsets_of

MAX_BYTES = 64 * 2**20
_BYTES_AN_ENTRY = 300
_OPENING = 48
# A later turn is its text; a first turn, which has no separator before it, is a tuple of its text.
Key = str | tuple[str]


class TurnMemo:
    """Unless `eager`, a text is split only once its opening has been seen, so that new text pays almost nothing."""

    def __init__(self, encode: Callable[[Sequence[str]], list[Ragged]], dtypes: list[Any], *, eager: bool) -> None:
        self._encode, self._dtypes, self._eager = encode, dtypes, eager
        self._clear()

    def _clear(self) -> None:
        # New containers: a thread in mid-call keeps the ones that it started with.
        self._turns: dict[Key, tuple[bytes, ...]] = {}
        self._openings: set[str] = set()
        self.size = 0

    def encode(self, texts: Sequence[str]) -> list[Ragged]:
        if self.size > MAX_BYTES:
            self._clear()
        turns = self._turns
        if not self._eager:
            openings = [text[:_OPENING] for text in texts]
            fresh = set(openings) - self._openings
            self._openings |= fresh
            self.size += len(fresh) * _BYTES_AN_ENTRY
            if 2 * len(fresh) > len(texts):
                return self._encode(texts)

        keys: list[Key] = []
        bounds = [0]
        for text in texts:
            pieces: list[Any] = text.split(SEP)
            pieces[0] = (pieces[0],)
            keys += pieces
            bounds.append(len(keys))
        found = list(map(turns.get, keys))
        if not all(found):
            self._learn(list(set(compress(keys, map(not_, found)))), turns)
            found = list(map(turns.__getitem__, keys))

        rows, at = [], np.array(bounds)
        for column, dtype in zip(zip(*found, strict=True), self._dtypes, strict=True):
            values = np.frombuffer(b"".join(column), dtype)
            rows.append(Ragged(values, offsets_of(lengths_of(column))[at] // values.itemsize))
        return rows

    def _learn(self, keys: list[Key], turns: dict[Key, tuple[bytes, ...]]) -> None:
        texts = [SEP + key if isinstance(key, str) else key[0] for key in keys]
        columns = []
        for values, offsets in self._encode(texts):
            data = values.tobytes()
            columns.append([data[start:end] for start, end in pairwise((offsets * values.itemsize).tolist())])
            self.size += len(data)
        self.size += sum(map(len, texts)) + len(keys) * _BYTES_AN_ENTRY
        turns.update(zip(keys, zip(*columns, strict=True), strict=True))
