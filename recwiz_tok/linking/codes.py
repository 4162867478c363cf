"""Keys as 64-bit numbers, so that numpy can look up every run of a text's words at once.

A code is a polynomial in the key's bytes. The code of words run together therefore follows from their own codes, and
"Jo Jo Rabbit" has the code of "Jojo Rabbit".
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from recwiz_tok.ragged import Array

_BASE = 17
_MODULUS = 2**64
# Spreads a short key's code over the high bits too.
_SPREAD = 0x9E3779B97F4A7C15
# Python reads at most 4,300 digits as one number.
_MAX_BYTES = 2000
_MANY = 500


def code_of(key: str) -> int:
    digits = key.encode(errors="replace")[:_MAX_BYTES].hex()
    return int(digits[::-1] or "0", _BASE) * _SPREAD % _MODULUS


def codes_of(keys: Iterable[str]) -> Array:
    return np.fromiter(map(code_of, keys), np.uint64)


def shifts_of(key: str) -> tuple[int, int]:
    """The factor that moves a code to after this key, and the one that moves it back."""
    return _shifts(min(len(key.encode(errors="replace")), _MAX_BYTES))


@cache
def _shifts(size: int) -> tuple[int, int]:
    return pow(_BASE, 2 * size, _MODULUS), pow(_BASE, -2 * size, _MODULUS)


class CodeTable:
    """A number for each of some codes. Of equal codes, the first counts."""

    def __init__(self, codes: Array, values: Array, missing: int) -> None:
        order = np.argsort(codes, kind="stable")
        # One more entry lets a search end past the last code.
        self._codes = np.append(codes[order], np.uint64(_MODULUS - 1))
        self._values = np.append(values[order], np.array(missing, values.dtype))

    def codes_from(self, least: int) -> Array:
        return self._codes[self._values >= least]

    def __getitem__(self, codes: Array) -> Array:
        if codes.size < _MANY:
            places = self._codes.searchsorted(codes)
        else:
            # Searches in order stay in the processor's cache.
            order, places = codes.argsort(axis=None), np.empty(codes.shape, np.int64)
            places.put(order, self._codes.searchsorted(codes.take(order)))
        return self._values[np.where(self._codes[places] == codes, places, -1)]
