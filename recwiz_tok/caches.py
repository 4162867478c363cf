"""The two kinds of cache. Both are bounded, and threads may share them: at worst two compute the same value."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")

_MAX_ENTRIES = 100_000
_MAX_KEY_LENGTH = 200
_MAX_PARTS = 64


class Memo(dict[str, Value]):
    """A function of short strings, whose hits cost one dictionary look-up."""

    def __init__(self, compute: Callable[[str], Value]) -> None:
        self._compute = compute

    def __missing__(self, key: str) -> Value:
        value = self._compute(key)
        if len(key) <= _MAX_KEY_LENGTH:
            if len(self) >= _MAX_ENTRIES:
                self.clear()
            self[key] = value
        return value


class Once(dict[Hashable, Any]):
    """A few costly things, each made when it is first asked for."""

    def __call__(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if (value := self.get(key)) is None:
            if len(self) >= _MAX_PARTS:
                self.clear()
            value = self[key] = make()
        return value
