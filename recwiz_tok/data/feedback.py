"""What each turn showed, and what the user liked or disliked there, as one flat table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recwiz_tok.data.dialogue import Turn
from recwiz_tok.ragged import Array, Ragged, first_occurrences, owners, ranges

KINDS = ("shown", "liked", "disliked")
SHOWN, LIKED, DISLIKED = range(3)
UNKNOWN_ITEM, AMBIGUOUS_ITEM = (
    "not in the catalogue",
    "ambiguous, as several entities have that name and there is no key",
)


def feedback_note(kind: int, cause: str) -> str:
    return f"{KINDS[kind]} items left out: {cause}"


class FeedbackTable(NamedTuple):
    """A row for each entity, in order of turn."""

    turns: Array
    kinds: Array
    ids: Array

    @classmethod
    def of(cls, turns: Sequence[Turn]) -> FeedbackTable:
        rows = [
            (number, kind, entity_id)
            for number, turn in enumerate(turns)
            if len(turn.shown) or len(turn.liked) or len(turn.disliked)
            for kind, ids in enumerate((turn.shown, turn.liked, turn.disliked))
            for entity_id in ids
        ]
        return cls(*np.array(rows, np.int64).reshape(-1, 3).T)

    @classmethod
    def concat(cls, parts: Sequence[FeedbackTable], first_turns: Array) -> FeedbackTable:
        moved = [part._replace(turns=part.turns + first) for part, first in zip(parts, first_turns, strict=False)]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def take(self, rows: Array) -> FeedbackTable:
        return FeedbackTable(self.turns[rows], self.kinds[rows], self.ids[rows])

    def distinct(self) -> FeedbackTable:
        return self.take(first_occurrences(self.turns * len(KINDS) + self.kinds, self.ids))

    def of_turns(self, turns: Array) -> FeedbackTable:
        """For a corpus that has only these turns, in this order."""
        starts = self.turns.searchsorted(turns)
        counts = self.turns.searchsorted(turns, "right") - starts
        return self.take(ranges(starts, counts))._replace(turns=np.arange(len(turns)).repeat(counts))

    def with_ids(self, new: Ragged) -> FeedbackTable:
        """With each row's entity replaced by any number of others."""
        return self.take(owners(new.offsets))._replace(ids=new.values).distinct()

    def by_turn(self, kind: int, num_turns: int) -> Ragged:
        own = self.take(self.kinds == kind)
        return Ragged(own.ids, own.turns.searchsorted(np.arange(num_turns + 1)))

    def at(self, turn: int) -> tuple[tuple[int, ...], ...]:
        """One turn's ids of each kind."""
        start, end = self.turns.searchsorted((turn, turn + 1)) if len(self.turns) else (0, 0)
        if start == end:
            return (), (), ()
        return tuple(tuple(self.ids[start:end][self.kinds[start:end] == kind].tolist()) for kind in range(len(KINDS)))


NO_FEEDBACK = FeedbackTable.of([])
