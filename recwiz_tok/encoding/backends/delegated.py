"""Encoders for tokenizers that only their own Python call can drive."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from recwiz_tok.encoding.backends.base import TOKEN, Encoder
from recwiz_tok.encoding.guard import Controls
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Ragged, lengths_of, offsets_of

# An id, and the start and end of its characters.
LocatedId = tuple[int, int, int]


def _ragged(rows: Sequence[Sequence[Sequence[int]]]) -> Ragged:
    values = np.array([token for row in rows for token in row], np.int64).reshape(-1, 3)
    return Ragged(values, offsets_of(lengths_of(rows)))


class OwnCallEncoder(Encoder):
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def _tokens(self, texts: Sequence[str], *, located: bool, **options: bool) -> list[list[LocatedId]]:
        if not texts:
            return []
        try:
            out = self._tokenizer(
                list(texts), add_special_tokens=False, return_offsets_mapping=located, verbose=False, **options
            )
            places = out["offset_mapping"] if located else [[(0, 0)] * len(ids) for ids in out["input_ids"]]
        except (NotImplementedError, KeyError):
            kind = type(self._tokenizer).__name__
            raise InputError(f"labels and spans need token offsets, which {kind} does not give") from None
        return [
            [(token, a, b) for token, (a, b) in zip(*row, strict=True)]
            for row in zip(out["input_ids"], places, strict=True)
        ]

    def encode(self, texts: Sequence[str]) -> Ragged:
        rows = _ragged(self._tokens(texts, located=False))
        return Ragged(rows.values[:, 0].astype(TOKEN), rows.offsets)

    def locate(self, texts: Sequence[str]) -> Ragged:
        return _ragged(self._tokens(texts, located=True))


class PiecewiseEncoder(OwnCallEncoder):
    """Knows control tokens only by their aliases: the text between those is encoded as plain text."""

    def __init__(self, tokenizer: Any, controls: Controls) -> None:
        super().__init__(tokenizer)
        self._ids = {alias: tokenizer.convert_tokens_to_ids(token) for token, alias in controls.aliases.items()}
        self._aliases = re.compile(f"({'|'.join(self._ids) or '(?!)'})")

    def _tokens(self, texts: Sequence[str], *, located: bool, **options: bool) -> list[list[LocatedId]]:
        return [self._pieced(text, located) for text in texts]

    def _pieced(self, text: str, located: bool) -> list[LocatedId]:
        tokens, position = [], 0
        controls, unknown = set(self._ids.values()), self._tokenizer.unk_token_id
        for piece in self._aliases.split(text):
            if piece in self._ids:
                tokens.append((self._ids[piece], position, position + len(piece)))
            elif piece:
                for token, start, end in super()._tokens([piece], located=located, split_special_tokens=True)[0]:
                    # A word table has its control tokens among its words.
                    if (plain := unknown if token in controls else token) is not None:
                        tokens.append((plain, position + start, position + end))
            position += len(piece)
        return tokens
