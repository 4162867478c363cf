"""Dialogues without markup, stored in columns."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain, compress, pairwise
from typing import Any, overload

import numpy as np

from recwiz_tok.data import splitting
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.dialogue import Dialogue, Mention, Turn
from recwiz_tok.data.feedback import NO_FEEDBACK, UNKNOWN_ITEM, FeedbackTable, feedback_note
from recwiz_tok.data.messages import speech_of
from recwiz_tok.data.roles import ROLES
from recwiz_tok.data.unknown import AMBIGUOUS, NOT_ITEMS, ambiguous_among, check_mostly_known
from recwiz_tok.errors import InputError
from recwiz_tok.files.limits import MAX_TURNS
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners, ranges

# In the order of a `Dialogue`'s fields.
DIALOGUE_COLUMNS = ("dialogue_ids", "system_prompts", "dialogue_info", "users", "times", "tools")


def mention_columns(by_turn: Sequence[Sequence[Any]], entity_ids: Array | None = None) -> dict[str, Any]:
    """A corpus's columns for each turn's mentions. Give `entity_ids` for mentions that do not hold theirs."""
    mentions = list(chain.from_iterable(by_turn))
    return {
        "mention_offsets": offsets_of(lengths_of(by_turn)),
        "starts": np.array([-1 if m.start is None else m.start for m in mentions], np.int64),
        "ends": np.array([-1 if m.end is None else m.end for m in mentions], np.int64),
        "entity_ids": np.array([m.entity_id for m in mentions], np.int64) if entity_ids is None else entity_ids,
        "confidences": np.array([1 if m.confidence is None else m.confidence for m in mentions], np.float64),
    }


def merged_info(parts: Iterable[Mapping[str, Sequence[Any]] | None]) -> dict[str, list[Any]] | None:
    merged: dict[str, list[Any]] = {}
    for part in parts:
        for key, values in (part or {}).items():
            merged.setdefault(key, []).extend(values)
    return merged or None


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
    # An entry may be a function that gives the mapping, so that a reader need not decode what few callers want.
    dialogue_info: list[Any]
    users: list[str | None]
    times: list[datetime | None]
    tools: list[Any]
    # For each turn.
    texts: list[str]
    roles: Array
    turn_info: list[Any]
    # The messages, or None where the text is all that they hold.
    logged: list[Any]
    mention_offsets: Array
    # For each mention; a start and end of -1 mean no span.
    starts: Array
    ends: Array
    entity_ids: Array
    confidences: Array
    # What reading left out: counts by reason, and mentions by the name that the catalogue lacks.
    notes: Counter[str] = field(default_factory=Counter)
    unknown: Counter[str] = field(default_factory=Counter)
    # For each mention, whether the source says that it is no item. None if the source never says so.
    not_items: Array | None = None
    feedback: FeedbackTable = NO_FEEDBACK

    @property
    def is_item(self) -> Array:
        """For each mention, whether it is of an item, retired or not, and the source does not deny that."""
        in_catalog = self.catalog.was_ever_item(self.entity_ids)
        return in_catalog if self.not_items is None else in_catalog & ~self.not_items

    @classmethod
    def from_columns(cls, catalog: Catalog, turn_offsets: Array, texts: Any, roles: Array, **columns: Any) -> Corpus:
        """Make a corpus from its flat columns, without checking them. Columns that are left out are empty."""
        for name in DIALOGUE_COLUMNS:
            columns.setdefault(name, [None] * (len(turn_offsets) - 1))
        for name in ("turn_info", "logged"):
            columns.setdefault(name, [None] * len(roles))
        if "entity_ids" not in columns:
            columns |= mention_columns([]) | {"mention_offsets": np.zeros(len(roles) + 1, np.int64)}
        columns.setdefault("confidences", np.ones(len(columns["entity_ids"])))
        return cls(catalog, turn_offsets, texts=texts, roles=roles, **columns)

    @classmethod
    def from_dialogues(cls, dialogues: Iterable[Dialogue], catalog: Catalog | None = None) -> Corpus:
        """Make a corpus from `Dialogue`s over `catalog`. One speaker's consecutive turns are merged."""
        dialogues = list(dialogues)
        turns = [turn for dialogue in dialogues for turn in dialogue.turns]
        if strange := {turn.role for turn in turns} - set(ROLES):
            raise InputError(f"a turn's role must be 'user' or 'assistant', not {strange.pop()!r}")
        for turn in turns:
            if turn.logged is not None and turn.text != " ".join(filter(None, speech_of(turn.logged))):
                raise InputError(f"the text {turn.text[:60]!r} is not what its turn's logged messages say")
        if any(dialogue.time and not dialogue.time.tzinfo for dialogue in dialogues):
            raise InputError("a dialogue's time needs a time zone")
        corpus = cls.from_columns(
            Catalog() if catalog is None else catalog,
            offsets_of([len(dialogue.turns) for dialogue in dialogues]),
            [turn.text for turn in turns],
            np.array([turn.role == "assistant" for turn in turns], np.int8),
            dialogue_ids=[dialogue.id for dialogue in dialogues],
            system_prompts=[dialogue.system_prompt for dialogue in dialogues],
            dialogue_info=[dialogue.info for dialogue in dialogues],
            users=[None if dialogue.user is None else str(dialogue.user) for dialogue in dialogues],
            times=[dialogue.time for dialogue in dialogues],
            tools=[dialogue.tools or None for dialogue in dialogues],
            turn_info=[turn.info for turn in turns],
            logged=[turn.logged for turn in turns],
            feedback=FeedbackTable.of(turns),
            **mention_columns([turn.mentions for turn in turns]),
        )
        corpus.catalog.rows(np.concatenate([corpus.entity_ids, corpus.feedback.ids]))
        return corpus.merged()

    def opens_a_run(self) -> Array:
        """For each turn, and for the end, whether a speaker's run or a dialogue starts there."""
        opens = np.ones(self.num_turns + 1, bool)
        opens[1:-1] = self.roles[1:] != self.roles[:-1]
        opens[self.turn_offsets] = True
        return opens

    def merged(self) -> Corpus:
        """For columns filled with a row for each message: check them, and join each speaker's run with spaces."""
        message = owners(self.mention_offsets)
        corpus = self._in_text_order(message)
        corpus._check_spans()
        opens = self.opens_a_run()
        turn_offsets = offsets_of(opens)[self.turn_offsets]
        if (longest := np.diff(turn_offsets).max(initial=0)) > MAX_TURNS:
            raise InputError(f"a dialogue has {longest:,} turns; the limit is {MAX_TURNS:,}")
        if opens.all():
            return corpus

        bounds, turn_of = np.flatnonzero(opens), np.cumsum(opens) - 1
        texts, info, logged = (list(compress(c, opens.tolist())) for c in (self.texts, self.turn_info, self.logged))
        runs, has_info, has_logs = np.flatnonzero(np.diff(bounds) > 1), any(self.turn_info), any(self.logged)
        for turn, first, end in zip(runs.tolist(), bounds[runs].tolist(), bounds[runs + 1].tolist(), strict=True):
            texts[turn] = " ".join(filter(None, self.texts[first:end]))
            if has_info:
                info[turn] = merged_info(self.turn_info[first:end])
            if has_logs and any(self.logged[first:end]):
                parts = (Turn(ROLES[self.roles[n]], self.texts[n], logged=self.logged[n]) for n in range(first, end))
                logged[turn] = [message for part in parts for message in part.messages]
        lengths = lengths_of(self.texts)
        position = offsets_of(lengths + (lengths > 0))
        shift = np.where(corpus.starts < 0, 0, position[message] - position[bounds[turn_of[message]]])
        return replace(
            corpus,
            turn_offsets=turn_offsets,
            texts=texts,
            roles=self.roles[bounds[:-1]],
            turn_info=info,
            logged=logged,
            feedback=self.feedback._replace(turns=turn_of[self.feedback.turns]).distinct(),
            mention_offsets=self.mention_offsets[bounds],
            starts=corpus.starts + shift,
            ends=corpus.ends + shift,
        )._in_text_order(turn_of[message])

    def _in_text_order(self, turn_of_mention: Array) -> Corpus:
        place = np.where(self.starts == -1, np.iinfo(np.int64).max, self.starts)
        if not ((turn_of_mention[1:] == turn_of_mention[:-1]) & (place[1:] < place[:-1])).any():
            return self
        return replace(self, **self._mention_columns(np.lexsort((place, turn_of_mention))))

    def _check_spans(self) -> None:
        if not self.num_mentions:
            return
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
        """Join several corpora that share one catalogue into one corpus."""
        if len(parts) < 2:
            return parts[0] if parts else cls.from_dialogues([])
        if any(part.catalog != parts[0].catalog for part in parts):
            raise InputError("these corpora have different catalogues; move them to one with `with_catalog`")
        columns: dict[str, Any] = {}
        for name, first in vars(parts[0]).items():
            values = [getattr(part, name) for part in parts]
            if name == "not_items":
                marks = [np.zeros(p.num_mentions, bool) if p.not_items is None else p.not_items for p in parts]
                columns[name] = np.concatenate(marks) if any(value is not None for value in values) else None
            elif name == "feedback":
                columns[name] = FeedbackTable.concat(values, offsets_of([part.num_turns for part in parts]))
            elif name.endswith("_offsets"):
                columns[name] = offsets_of(np.concatenate([np.diff(offsets) for offsets in values]))
            elif isinstance(first, np.ndarray):
                columns[name] = np.concatenate(values)
            elif isinstance(first, list):
                columns[name] = list(chain.from_iterable(values))
            elif isinstance(first, Counter):
                columns[name] = sum(values, Counter())
        return cls(parts[0].catalog, **columns)

    def select(self, indices: Sequence[int] | Array) -> Corpus:
        """Give a corpus of the dialogues at these indices, in this order."""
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
            feedback=self.feedback.of_turns(turns),
            **pick(rows, *DIALOGUE_COLUMNS),
            **pick(turns, "texts", "turn_info", "logged"),
            **self._mention_columns(mentions),
        )

    def fingerprints(self) -> list[bytes]:
        """A digest of each dialogue's words, blind to case and spacing. Copies of a dialogue share one."""
        return [
            hashlib.blake2b(
                " ".join(" \0 ".join(self.texts[first:end]).casefold().split()).encode(errors="surrogatepass"),
                digest_size=16,
            ).digest()
            for first, end in pairwise(self.turn_offsets.tolist())
        ]

    def split(self, *shares: float, seed: int = 0, by: str = "dialogue") -> tuple[Corpus, ...]:
        """Divide the dialogues, as in `train, valid, test = corpus.split(0.8, 0.1, 0.1)`.

        Args:
            shares: The share of the dialogues for each part.
            seed: Fixes the random draw.
            by: "dialogue" draws at random, and keeps copies together. "user" keeps each user's dialogues together.
                "time" gives the earliest to the first part.

        Returns:
            A corpus for each share.
        """
        splitting.check_split(shares, by)
        if by == "time":
            parts = splitting.parts_by_time(self.times, shares)
        else:
            marks = splitting.user_marks(self.users, self.fingerprints()) if by == "user" else self.fingerprints()
            parts = splitting.parts_by_lot(marks, shares, seed)
        return tuple(self.select(np.flatnonzero(parts == part)) for part in range(len(shares)))

    def _mention_columns(self, keep: Array) -> dict[str, Any]:
        names = ("starts", "ends", "entity_ids", "confidences", *["not_items"] * (self.not_items is not None))
        return {name: getattr(self, name)[keep] for name in names}

    def with_mentions(self, **columns: Any) -> Corpus:
        """With other mentions. One that the source said is no item stays so, and so do new ones of that entity."""
        changed = replace(self, not_items=None, **columns)
        if self.not_items is None:
            return changed

        def pairs(corpus: Corpus, groups: Array) -> Array:
            return groups[owners(corpus.mention_offsets)] * len(self.catalog) + self.catalog.rows(corpus.entity_ids)

        # The dialogue speaks for a mention unless its own turn does. An item's mark outweighs the other kind.
        marks = np.zeros(changed.num_mentions, bool)
        for groups in (owners(self.turn_offsets), np.arange(self.num_turns)):
            old, new = pairs(self, groups), pairs(changed, groups)
            marks = np.where(np.isin(new, old), ~np.isin(new, old[~self.not_items]), marks)
        return replace(changed, not_items=marks)

    def with_catalog(self, catalog: Catalog) -> Corpus:
        """The same dialogues with `catalog`'s ids. Mentions that it lacks stay as text, counted in `unknown`."""
        if catalog is self.catalog:
            return self
        moved = self.with_ids(
            self.catalog.translate(self.entity_ids, catalog), catalog, self.catalog.name, self.is_item
        )
        if not len(self.feedback.ids):
            return moved
        feedback = self.feedback._replace(ids=self.catalog.translate(self.feedback.ids, catalog))
        lost = Counter(feedback_note(kind, UNKNOWN_ITEM) for kind in feedback.kinds[feedback.ids < 0].tolist())
        return replace(moved, feedback=feedback.take(feedback.ids >= 0).distinct(), notes=moved.notes + lost)

    def with_ids(self, ids: Array, catalog: Catalog, old_name: Callable[[int], str], is_item: Array) -> Corpus:
        """With a new id for each mention. One of -1 drops the mention, and counts it in `unknown` by its old name."""
        known = ids >= 0
        columns = self._mention_columns(known)
        columns["entity_ids"] = ids[known]
        unknown = Counter(map(old_name, self.entity_ids[~known].tolist()))
        notes = {AMBIGUOUS: ambiguous_among(unknown, catalog), NOT_ITEMS: int(np.count_nonzero(~known & ~is_item))}
        return replace(
            self,
            catalog=catalog,
            notes=self.notes + Counter(notes),
            mention_offsets=offsets_of(known)[self.mention_offsets],
            unknown=self.unknown + unknown,
            **columns,
        )

    def check_mostly_known(self, where: str, way_on: str) -> None:
        """Raise `InputError` if most mentions of items have no id, which suggests the wrong catalogue.

        The message names the data as `where`, and offers `way_on` as the way to continue.
        """
        if self.unknown:
            check_mostly_known(where, int(self.is_item.sum()), self.unknown, self.notes, self.catalog, way_on)

    def __len__(self) -> int:
        return len(self.dialogue_ids)

    @property
    def num_turns(self) -> int:
        """The number of turns in all the dialogues."""
        return len(self.texts)

    @property
    def num_mentions(self) -> int:
        """The number of mentions in all the dialogues."""
        return len(self.entity_ids)

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} dialogues, {self.num_turns:,} turns, {self.num_mentions:,} mentions)"

    def turn(self, index: int) -> Turn:
        """A turn by its number in the whole corpus."""
        columns = self._mention_columns(np.arange(*self.mention_offsets[index : index + 2]))
        columns.pop("not_items", None)
        mentions = tuple(
            Mention(None, None, *rest) if start < 0 else Mention(start, end, *rest)
            for start, end, *rest in zip(*(column.tolist() for column in columns.values()), strict=True)
        )
        shown, liked, disliked = self.feedback.at(index)
        role, text, info = ROLES[self.roles[index]], self.texts[index], self.turn_info[index]
        return Turn(role, text, mentions, info, shown, liked, disliked, self.logged[index])

    def info(self, dialogue: int) -> Mapping[str, Any] | None:
        """What the source knows about a dialogue."""
        info = self.dialogue_info[dialogue]
        return info() if callable(info) else info

    @overload
    def __getitem__(self, index: int) -> Dialogue: ...
    @overload
    def __getitem__(self, index: slice) -> Corpus: ...
    def __getitem__(self, index: int | slice) -> Dialogue | Corpus:
        if isinstance(index, slice):
            return self.select(range(len(self))[index])
        index = range(len(self))[index]
        turns = tuple(map(self.turn, range(*self.turn_offsets[index : index + 2])))
        facts = self.users[index], self.times[index], self.tools[index]
        return Dialogue(turns, self.dialogue_ids[index], self.system_prompts[index], self.info(index), *facts)

    def __iter__(self) -> Iterator[Dialogue]:
        return (self[index] for index in range(len(self)))
