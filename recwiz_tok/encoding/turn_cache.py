"""A bounded cache of encoded turns. A dialogue's contexts overlap, so most of a call has been seen before."""

from collections.abc import Callable, Sequence
from itertools import chain, compress, pairwise
from operator import not_
from typing import Any

import numpy as np

from recwiz_tok.data.markup import SEP
from recwiz_tok.ragged import Ragged, lengths_of, offsets_of

MAX_BYTES = 64 * 2**20
_BYTES_AN_ENTRY = 300


class TurnCache:
    """Cuts texts just before each `<sep>`. Entries never change, so threads can share it."""

    def __init__(self, encode: Callable[[Sequence[str]], list[Ragged]], dtypes: list[Any]) -> None:
        self._encode = encode
        self._turns: dict[Any, tuple[bytes, ...]] = {}
        self._dtypes = dtypes
        self.size = 0

    def encode(self, texts: Sequence[str]) -> list[Ragged]:
        if self.size > MAX_BYTES:
            # A new table: a thread in mid-call keeps the one that it started with.
            self._turns, self.size = {}, 0
        turns, bounds = self._turns, [0]
        keys: list[Any] = []
        for text in texts:
            pieces: list[Any] = text.split(SEP)
            # A first turn has no separator before it, so it is keyed apart.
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

    def _learn(self, keys: list[Any], turns: dict[Any, Any]) -> None:
        texts = [SEP + key if isinstance(key, str) else key[0] for key in keys]
        columns = [_byte_rows(rows, dtype) for rows, dtype in zip(self._encode(texts), self._dtypes, strict=True)]
        self.size += sum(map(len, chain(texts, *columns))) + len(keys) * _BYTES_AN_ENTRY
        turns.update(zip(keys, zip(*columns, strict=True), strict=True))


def _byte_rows(rows: Ragged, dtype: Any) -> list[bytes]:
    values, offsets = rows.values.astype(dtype, copy=False), rows.offsets
    data = values.tobytes()
    return [data[start:end] for start, end in pairwise((offsets * values.itemsize).tolist())]
