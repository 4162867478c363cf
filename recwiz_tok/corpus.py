"""Dialogues without markup, stored in columns. `Dialogue`, `Turn` and `Mention` are views made on demand."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby
from typing import Any, NamedTuple, overload

import numpy as np

from recwiz_tok.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.limits import MAX_TURNS
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners, ranges

ROLES = ("user", "assistant")
USER, ASSISTANT = range(2)


class Mention(NamedTuple):
    """An entity in a turn. `start` and `end` count characters; both are None if the text does not name it."""

    start: int | None
    end: int | None
    entity_id: int
    confidence: float = 1.0


class Turn(NamedTuple):
    """One speaker's consecutive messages. `info` holds what the source knows, a list for each key."""

    role: str
    text: str
    mentions: Sequence[Mention] = ()
    info: Mapping[str, Sequence[Any]] | None = None


class Dialogue(NamedTuple):
    turns: Sequence[Turn]
    id: str | None = None
    system_prompt: str | None = None
    info: Mapping[str, Any] | None = None


def merge_messages(messages: Sequence[Turn]) -> Turn:
    """One speaker's messages as one turn, joined by spaces."""
    if len(messages) == 1:
        return messages[0]
    text, mentions = "", []
    info: dict[str, list[Any]] = {}
    for message in messages:
        text += " " if text and message.text else ""
        for start, end, *rest in message.mentions:
            span = (None, None) if start is None or end is None else (start + len(text), end + len(text))
            mentions.append(Mention._make((*span, *rest)))
        text += message.text
        for key, values in (message.info or {}).items():
            info.setdefault(key, []).extend(values)
    return Turn(messages[0].role, text, mentions, info or None)


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """A sequence of dialogues over one catalogue. Get one from `read_corpus` or `Corpus.from_dialogues`.

    Within a turn, mentions with a span come first, in text order, and do not overlap.
    """

    catalog: Catalog
    # For each dialogue.
    turn_offsets: Array
    dialogue_ids: list[str | None]
    system_prompts: list[str | None]
    dialogue_info: list[Any]
    # For each turn.
    texts: list[str]
    roles: Array
    turn_info: list[Any]
    mention_offsets: Array
    # For each mention; a start and end of -1 mean no span.
    starts: Array
    ends: Array
    entity_ids: Array
    confidences: Array
    # What reading left out: counts by reason, and mentions by the name that the catalogue lacks.
    notes: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)

    @classmethod
    def from_dialogues(cls, dialogues: Iterable[Dialogue], catalog: Catalog | None = None) -> Corpus:
        """Check and store dialogues, merging each speaker's consecutive messages."""
        dialogues = list(dialogues)
        merged = [
            [merge_messages(list(run)) for _, run in groupby(dialogue.turns, operator.itemgetter(0))]
            for dialogue in dialogues
        ]
        turns = list(chain.from_iterable(merged))
        if strange := {turn.role for turn in turns} - set(ROLES):
            raise InputError(f"a turn's role must be 'user' or 'assistant', not {strange.pop()!r}")
        mentions = [
            mention
            for turn in turns
            if turn.mentions
            for mention in sorted(turn.mentions, key=lambda m: (m.start is None, m.start or 0))
        ]
        corpus = cls(
            catalog=Catalog() if catalog is None else catalog,
            turn_offsets=offsets_of(lengths_of(merged)),
            dialogue_ids=[dialogue.id for dialogue in dialogues],
            system_prompts=[dialogue.system_prompt for dialogue in dialogues],
            dialogue_info=[dialogue.info for dialogue in dialogues],
            texts=[turn.text for turn in turns],
            roles=np.array([turn.role == "assistant" for turn in turns], np.int8),
            turn_info=[turn.info for turn in turns],
            mention_offsets=offsets_of([len(turn.mentions) for turn in turns]),
            starts=np.array([-1 if m.start is None else m.start for m in mentions], np.int64),
            ends=np.array([-1 if m.end is None else m.end for m in mentions], np.int64),
            entity_ids=np.array([m.entity_id for m in mentions], np.int64),
            confidences=np.array([m.confidence for m in mentions], np.float64),
        )
        corpus._validate()
        return corpus

    def _validate(self) -> None:
        self.catalog.rows(self.entity_ids)
        if (longest := np.diff(self.turn_offsets).max(initial=0)) > MAX_TURNS:
            raise InputError(f"a dialogue has {longest:,} turns; the limit is {MAX_TURNS:,}")
        turn = owners(self.mention_offsets)
        placed = (self.starts != -1) | (self.ends != -1)
        bad = (self.starts < 0) | (self.starts >= self.ends) | (self.ends > lengths_of(self.texts)[turn])
        bad[1:] |= (turn[1:] == turn[:-1]) & (self.starts[1:] < self.ends[:-1])
        for index in np.flatnonzero(bad & placed)[:1]:
            raise InputError(
                f"the mention at {self.starts[index]}:{self.ends[index]} of {self.texts[turn[index]][:80]!r} "
                "is empty, outside the text, or overlaps another"
            )

    @classmethod
    def concat(cls, parts: Sequence[Corpus]) -> Corpus:
        """Several corpora over one catalogue, as one."""
        if len(parts) < 2:
            return parts[0] if parts else cls.from_dialogues([])
        if any(part.catalog != parts[0].catalog for part in parts):
            raise InputError("these corpora have different catalogues; move them to one with `with_catalog`")
        columns: dict[str, Any] = {}
        for name, first in vars(parts[0]).items():
            values = [getattr(part, name) for part in parts]
            if name.endswith("_offsets"):
                columns[name] = offsets_of(np.concatenate([np.diff(offsets) for offsets in values]))
            elif isinstance(first, np.ndarray):
                columns[name] = np.concatenate(values)
            elif isinstance(first, list):
                columns[name] = list(chain.from_iterable(values))
            elif isinstance(first, Counter):
                columns[name] = sum(values, Counter())
        return cls(parts[0].catalog, **columns)

    def select(self, indices: Sequence[int] | Array) -> Corpus:
        """These dialogues, in this order."""
        rows = np.arange(len(self))[np.asarray(indices, np.int64)]
        turn_counts = np.diff(self.turn_offsets)[rows]
        turns = ranges(self.turn_offsets[rows], turn_counts)
        mention_counts = np.diff(self.mention_offsets)[turns]
        mentions = ranges(self.mention_offsets[turns], mention_counts)

        def pick(at: Array, *names: str) -> dict[str, Any]:
            return {name: list(map(getattr(self, name).__getitem__, at.tolist())) for name in names}

        return Corpus(
            self.catalog,
            turn_offsets=offsets_of(turn_counts),
            roles=self.roles[turns],
            mention_offsets=offsets_of(mention_counts),
            **pick(rows, "dialogue_ids", "system_prompts", "dialogue_info"),
            **pick(turns, "texts", "turn_info"),
            **self._mention_columns(mentions),
        )

    def _mention_columns(self, keep: Array) -> dict[str, Any]:
        return {name: getattr(self, name)[keep] for name in ("starts", "ends", "entity_ids", "confidences")}

    def with_catalog(self, catalog: Catalog) -> Corpus:
        """The same dialogues with `catalog`'s ids. Mentions that it lacks stay as text, counted in `unknown`."""
        if catalog is self.catalog:
            return self
        ids = self.catalog.translate(self.entity_ids, catalog)
        known = ids >= 0
        columns = self._mention_columns(known)
        columns["entity_ids"] = ids[known]
        return replace(
            self,
            catalog=catalog,
            mention_offsets=offsets_of(known)[self.mention_offsets],
            unknown=self.unknown + Counter(map(self.catalog.name, self.entity_ids[~known].tolist())),
            **columns,
        )

    def __len__(self) -> int:
        return len(self.dialogue_ids)

    @property
    def num_turns(self) -> int:
        return len(self.texts)

    @property
    def num_mentions(self) -> int:
        return len(self.entity_ids)

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} dialogues, {self.num_turns:,} turns, {self.num_mentions:,} mentions)"

    def turn(self, index: int) -> Turn:
        """A turn by its number in the whole corpus."""
        columns = self._mention_columns(np.arange(*self.mention_offsets[index : index + 2]))
        mentions = tuple(
            Mention(None, None, *rest) if start < 0 else Mention(start, end, *rest)
            for start, end, *rest in zip(*(column.tolist() for column in columns.values()), strict=True)
        )
        return Turn(ROLES[self.roles[index]], self.texts[index], mentions, self.turn_info[index])

    @overload
    def __getitem__(self, index: int) -> Dialogue: ...
    @overload
    def __getitem__(self, index: slice) -> Corpus: ...
    def __getitem__(self, index: int | slice) -> Dialogue | Corpus:
        if isinstance(index, slice):
            return self.select(range(len(self))[index])
        index = range(len(self))[index]
        turns = tuple(map(self.turn, range(*self.turn_offsets[index : index + 2])))
        return Dialogue(turns, self.dialogue_ids[index], self.system_prompts[index], self.dialogue_info[index])

    def __iter__(self) -> Iterator[Dialogue]:
        return (self[index] for index in range(len(self)))
