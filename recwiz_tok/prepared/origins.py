"""Where each example of a shard came from."""

from collections.abc import Sequence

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

    def at(self, rows: Array, earlier_dialogues: int) -> list[Origin]:
        if "decoded" not in self.__dict__:
            self.__dict__["decoded"] = msgspec.json.decode(self.ids.tobytes())
        ids, places = (
            self.__dict__["decoded"],
            zip(self.dialogues[rows].tolist(), self.turns[rows].tolist(), strict=True),
        )
        return [(earlier_dialogues + number if ids[number] is None else ids[number], turn) for number, turn in places]
