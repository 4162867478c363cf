"""What a row needs to know of other dialogues: what its user liked before, and how popular each item is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xxhash

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.feedback import LIKED, SHOWN
from recwiz_tok.ragged import Array, Ragged

NO_USER = "dialogues with no history: they name no user"
NO_TIME = "dialogues with no history: they have no time, unlike the user's others"
BY_ORDER = "dialogues whose history follows the order of the files, as they have no time"


def dialogue_marks(corpus: Corpus) -> Array:
    """A number for each dialogue that is the same in any shard: from its id or, if it has none, its words."""
    words = corpus.fingerprints() if None in corpus.dialogue_ids else [b""] * len(corpus)
    marks = (
        own if name is None else name.encode(errors="surrogatepass")
        for name, own in zip(corpus.dialogue_ids, words, strict=True)
    )
    return np.fromiter(map(xxhash.xxh3_64_intdigest, marks), np.uint64, len(corpus))


class _Visit(NamedTuple):
    """One dialogue of a user. `verdicts` has each item in order, with whether it was liked or disliked."""

    mark: int
    time: datetime | None
    verdicts: list[tuple[int, bool]]


@dataclass
class Background:
    """It adds up over corpora, which must come in order, so that blocks give what the whole would."""

    visits: dict[str, list[_Visit]] = field(default_factory=dict)
    mentions: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, corpus: Corpus) -> Background:
        own = cls(mentions=Counter(corpus.entity_ids[corpus.is_item].tolist()))
        if not any(corpus.users):
            return own
        feedback = corpus.feedback.take(corpus.feedback.kinds != SHOWN)
        verdicts = list(zip(feedback.ids.tolist(), (feedback.kinds == LIKED).tolist(), strict=True))
        bounds = pairwise(feedback.turns.searchsorted(corpus.turn_offsets).tolist())
        for user, mark, time, (a, b) in zip(
            corpus.users, dialogue_marks(corpus).tolist(), corpus.times, bounds, strict=True
        ):
            if user:
                own.visits.setdefault(user, []).append(_Visit(mark, time, verdicts[a:b]))
        return own

    @classmethod
    def joined(cls, parts: Iterable[Background]) -> Background:
        whole = cls()
        for part in parts:
            whole.mentions.update(part.mentions)
            for user, visits in part.visits.items():
                whole.visits.setdefault(user, []).extend(visits)
        return whole

    def after(self, earlier: Background) -> Background:
        """For data that follows the training data: the likes of both, and the training data's popularity."""
        return Background(Background.joined([earlier, self]).visits, earlier.mentions)

    @cached_property
    def _histories(self) -> dict[tuple[str, int], dict[tuple[int, datetime | None], list[int]]]:
        return {}

    def histories(self, corpus: Corpus, marks: Array, limit: int, notes: Counter[str]) -> Ragged:
        """For each dialogue, the latest items that its user liked in earlier ones, oldest first."""
        rows: list[list[int]] = []
        for user, mark, time in zip(corpus.users, marks.tolist(), corpus.times, strict=True):
            if user and (user, limit) not in self._histories:
                self._histories[user, limit] = _liked_before(self.visits.get(user, []), limit)
            found = self._histories[user, limit].get((mark, time)) if user else None
            if found is None:
                notes[NO_TIME if user else NO_USER] += 1
            elif found and time is None:
                notes[BY_ORDER] += 1
            rows.append(found or [])
        return Ragged.from_rows(rows)


def _liked_before(visits: list[_Visit], limit: int) -> dict[tuple[int, datetime | None], list[int]]:
    """If any of a user's dialogues has a time, only those that have one can be put in order."""
    timed = sorted((visit for visit in visits if visit.time), key=lambda visit: (visit.time, visit.mark))
    liked: dict[int, None] = {}
    histories: dict[tuple[int, datetime | None], list[int]] = {}
    history, last_time = list[int](), None
    for mark, time, verdicts in timed or visits:
        # Of two dialogues that start together, neither is the earlier.
        if time is None or time != last_time:
            history, last_time = [item for item, _ in zip(reversed(liked), range(limit), strict=False)][::-1], time
        histories.setdefault((mark, time), history)
        for item, is_liked in verdicts:
            liked.pop(item, None)
            if is_liked:
                liked[item] = None
    return histories
