"""Outputs: what each key of a batch is, and how it is padded. Whoever makes a key declares it here."""

from __future__ import annotations

from typing import Literal

import msgspec
import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array

# The keys that a call adds to transformers' own.
ENTITIES, SPANS = "entities", "entity_spans"

Role = Literal[
    "ids",  # Tokens that the model reads.
    "response",  # Tokens that it learns to write, in a row of their own.
    "labels",  # For each token that it reads, the one to learn there, or IGNORED.
    "mask",  # For each token, 1; for padding, 0.
    "per_token",  # Any other value for each token.
    "offsets",  # For each token, a range of characters.
    "spans",  # For each of the input's entities, a range of tokens.
    "entities",  # The ids of the input's entities.
    "targets",  # The entity ids to predict.
    "listed",  # The entity ids of a list that goes with the row, such as its history.
    "messages",  # Chat messages, as JSON values.
    "tools",  # The tools that a chat's model may call, as one JSON value.
    "text",  # One string.
    "values",  # Anything else.
]


class Output(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one key of a batch holds (its `role`), and how it is padded (`pad`, `left`, `width` and `multiple`)."""

    role: Role = "values"
    # For tokens, the number of the tokenizer that they belong to.
    stream: int | None = None
    # For what goes with some tokens, such as a mask or spans, those tokens' key.
    follows: str | None = None
    # None if the tokenizer has no pad token.
    pad: int | None = 0
    left: bool = False
    # The least width, and what the width must be a multiple of.
    width: int = 0
    multiple: int = 1
    # If set, the ids leave as one multi-hot vector of this length for each row.
    hot: int | None = None
    # If set, the values are item numbers from 1, and leave as [batch, items, ...] masks. This key has the items.
    masks_for: str | None = None

    def aligned(self, key: str, role: Role, pad: int) -> Output:
        """An output with a value for each token of this one, whose key is `key`."""
        return msgspec.structs.replace(self, role=role, follows=key, pad=pad)

    @property
    def holds_ranges(self) -> bool:
        """Whether each value is a pair of start and end, as spans and offsets are."""
        return self.role in ("spans", "offsets")

    def width_for(self, longest: int) -> int:
        """Give the padded width of a batch whose longest row has this length."""
        return -(-max(longest, self.width) // self.multiple) * self.multiple

    def widths_for(self, longest: Array) -> Array:
        """Give `width_for` of each length in an array."""
        return -(-np.maximum(longest, self.width) // self.multiple) * self.multiple

    def pad_value(self, *, needed: bool) -> int:
        """Give the value to pad with. If padding is `needed` and there is no pad token, raise `InputError`."""
        if self.pad is None and needed:
            raise InputError(
                "cannot pad: the tokenizer has no pad token; set one, as in `tok.pad_token = tok.eos_token`"
            )
        return self.pad or 0
