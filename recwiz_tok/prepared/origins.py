"""Where each example of a shard came from."""

from collections.abc import Sequence
from functools import cached_property

import msgspec
import numpy as np

from recwiz_tok.ragged import Array

# A dialogue's id or, if it has none, its number in the corpus; and a turn's number in that dialogue.
Origin = tuple[str | int, int]


class Origins(msgspec.Struct, dict=True):
    # The ids of the shard's dialogues, as a JSON list.
    ids: np.ndarray
    # For each example.
    dialogues: np.ndarray
    turns: np.ndarray

    @classmethod
    def of(cls, ids: Sequence[str | None], dialogues: Array, turns: Array) -> "Origins":
        return cls(np.frombuffer(msgspec.json.encode(ids), np.uint8), dialogues, turns)

    @cached_property
    def _decoded_ids(self) -> list[str | None]:
        return msgspec.json.decode(self.ids.tobytes())

    def at(self, rows: Array, earlier_dialogues: int) -> list[Origin]:
        ids = self._decoded_ids
        places = zip(self.dialogues[rows].tolist(), self.turns[rows].tolist(), strict=True)
        return [(earlier_dialogues + number if (own := ids[number]) is None else own, turn) for number, turn in places]
