"""Semantic-id codes as tokens. A code, once given, never changes, and none is another's equal or beginning."""

import re
from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

import msgspec
import numpy as np

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array

Code = tuple[str, ...]

_CODE_TOKEN = re.compile(r"<\S+>|\[\S+\]")
_NUMBERED_TOKEN = re.compile(r"<[a-z]_(\d+)>")


class Codebooks(msgspec.Struct, frozen=True):
    """The centres of each level, from which a new item gets its code."""

    levels: int
    size: int
    # Little-endian float32, [levels, size, dimensions].
    values: bytes

    @classmethod
    def of(cls, centres: Array) -> "Codebooks":
        return cls(centres.shape[0], centres.shape[1], centres.astype("<f4").tobytes())

    @property
    def centres(self) -> Array:
        return np.frombuffer(self.values, "<f4").reshape(self.levels, self.size, -1)

    def tokens(self) -> list[str]:
        return [level_token(level, number) for level in range(self.levels) for number in range(self.size)]

    def numbers_in(self, code: Code) -> tuple[int, ...] | None:
        """The reverse of `level_token`, or None for a code that these codebooks cannot have made."""
        numbers = tuple(int(match[1]) for match in map(_NUMBERED_TOKEN.fullmatch, code) if match)
        return numbers if len(numbers) == len(code) == self.levels and max(numbers) < self.size else None

    def __repr__(self) -> str:
        return f"Codebooks(levels={self.levels}, size={self.size})"


def level_token(level: int, number: int | str) -> str:
    return f"<{chr(ord('a') + level)}_{number}>"


def _tokens(owner: Any, code: Any) -> Code:
    parts = list(map(str, code.tolist() if hasattr(code, "tolist") else code)) if hasattr(code, "__iter__") else []
    tokens = tuple(level_token(level, part) if part.isdecimal() else part for level, part in enumerate(parts))
    # A token that is an ordinary string would also be split out of everyone's words.
    if isinstance(code, str) or not tokens or not all(map(_CODE_TOKEN.fullmatch, tokens)):
        raise InputError(f"the code of entity {owner} must be a list of numbers or of tokens like <a_1>, not {code!r}")
    return tokens


class _Taken:
    def __init__(self, codes: Iterable[Code]) -> None:
        self._codes: set[Code] = set()
        self._beginnings: set[Code] = set()
        self._numbers: dict[Code, Any] = {}
        for code in codes:
            self._add(code)

    def _add(self, code: Code) -> Code:
        self._codes.add(code)
        self._beginnings.update(code[:length] for length in range(1, len(code)))
        return code

    def _clash(self, code: Code) -> int:
        """How many of its tokens it shares with a code that it cannot be told from; 0 if there is none."""
        lengths = (length for length in range(1, len(code) + 1) if code[:length] in self._codes)
        return next(lengths, len(code) * (code in self._beginnings))

    def claim(self, code: Code) -> Code:
        """A code that is taken gets one more token. It goes before the last shared one, so the other stays whole."""
        own, place = code, self._clash(code) - 1
        while self._clash(own):
            own = (*code[:place], f"<same_{next(self._numbers.setdefault(code, count(1)))}>", *code[place:])
        return self._add(own)


def codes_by_id(codes: Mapping[Any, Any], catalog: Catalog) -> dict[int, Any]:
    """From a table by id or by key, the codes of the catalogue's entities."""
    owners = zip(catalog.ids_of(codes), codes.values(), strict=True)
    return {entity_id: code for entity_id, code in owners if entity_id is not None}


def distinct_codes(codes: Mapping[int, Any], catalog: Catalog, earlier: Mapping[int, Code]) -> dict[int, Code]:
    """The `earlier` codes, and those of `codes` for the other entities."""
    given = {entity_id: _tokens(entity_id, code) for entity_id, code in codes.items() if entity_id >= 0}
    for entity_id in given.keys() & earlier.keys():
        if given[entity_id] not in (earlier[entity_id], tuple(t for t in earlier[entity_id] if "same_" not in t)):
            raise InputError(
                f"codes= gives {catalog.name(entity_id)!r} another code than it has; "
                "give only the new items' codes, or their embeddings="
            )
    taken = _Taken(earlier.values())
    # In order of id, so that a later item cannot take an earlier one's code.
    return {**earlier, **{i: taken.claim(given[i]) for i in sorted(given.keys() - earlier.keys())}}
