"""A bounded memo whose hits cost one dictionary look-up."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")

_MAX_ENTRIES = 100_000
_MAX_KEY_LENGTH = 200


class Memo(dict[str, Value]):
    """Threads may share it: at worst two of them compute the same value."""

    def __init__(self, compute: Callable[[str], Value]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> Value:
        value = self._compute(key)
        if len(key) <= _MAX_KEY_LENGTH:
            if len(self) >= _MAX_ENTRIES:
                self.clear()
            self[key] = value
        return value
