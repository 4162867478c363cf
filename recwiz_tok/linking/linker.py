"""The linker: one face over finding mentions and resolving titles."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, TypeVar

import numpy as np

from recwiz_tok.checks import check_whole
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus, mention_columns
from recwiz_tok.data.dialogue import Mention
from recwiz_tok.data.feedback import SHOWN
from recwiz_tok.data.keys import as_entity_id
from recwiz_tok.errors import InputError
from recwiz_tok.linking.answer_entries import Listed, longer_readings, remark_of, title_of
from recwiz_tok.linking.answers import final_part, marked_layouts, plain_lines
from recwiz_tok.linking.finding import Finder
from recwiz_tok.linking.index import NameIndex
from recwiz_tok.linking.model import trained_model
from recwiz_tok.linking.scoring import SpanScorer
from recwiz_tok.linking.titles import SURE, Candidate, Resolver
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners

# A corpus is linked in batches of whole dialogues, whose arrays then fit the processor's cache.
_BATCH_CHARACTERS = 100_000

Value = TypeVar("Value")


class Linker:
    """Finds a catalogue's entities in plain text. It builds its index on first use, and threads may share it.

    Args:
        catalog: The entities to find, by name or alias.
        min_confidence: The least confidence of a mention. Raise it for precision, lower it for recall.
        language: Whose word frequencies tell names from ordinary words, as a code such as `"en"` or `"de"`.
    """

    def __init__(self, catalog: Catalog, *, min_confidence: float = 0.5, language: str = "en") -> None:
        if not isinstance(catalog, Catalog):
            raise InputError(f"a linker needs a Catalog, not {type(catalog).__name__}; try Catalog(names)")
        if not isinstance(min_confidence, int | float) or not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must be a number from 0 to 1, not {min_confidence!r}")
        _check_text(language, "language")
        self._catalog = catalog
        self._options: dict[str, Any] = {"min_confidence": float(min_confidence), "language": language}
        self._built: tuple[Finder, Resolver] | None = None
        self._building = threading.Lock()

    @property
    def catalog(self) -> Catalog:
        """The entities that it finds."""
        return self._catalog

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's keyword arguments, as plain JSON values."""
        return dict(self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._options), (self._catalog,)

    def __repr__(self) -> str:
        return f"Linker({self._catalog!r})"

    def _parts(self) -> tuple[Finder, Resolver]:
        with self._building:
            if self._built is None:
                model = trained_model()
                index = NameIndex(self._catalog, model, self._options["language"])
                self._built = Finder(index, SpanScorer(index, model), self._options["min_confidence"]), Resolver(index)
            return self._built

    def find(
        self,
        turns: Sequence[str],
        *,
        known: Sequence[Sequence[Mention]] | None = None,
        shown: Sequence[Sequence[int]] | None = None,
    ) -> list[list[Mention]]:
        """The mentions in each turn of one dialogue, in order. No turn's result depends on a later turn.

        Args:
            turns: The text of each turn.
            known: Each turn's existing mentions. They are returned too, are never overlapped, and count as context.
                One without a span gets one if the text names its entity, and otherwise comes last.
            shown: For each turn, the ids of the items that it showed, in order. They come first among namesakes, and
                "the second one" picks from them.
        """
        if isinstance(turns, str):
            raise InputError("find takes a dialogue's turns; for one text, pass [text]")
        turns = list(turns)
        for text in turns:
            _check_text(text, "a turn")
        for what, given in (("known mentions", known), ("shown items", shown)):
            if given is not None and len(given) != len(turns):
                raise InputError(f"there are {len(turns)} turns but {what} for {len(given)}")
        known_by_turn = {turn: _in_order(each, turns[turn]) for turn, each in enumerate(known or ()) if each}
        shown_by_turn = {turn: list(map(as_entity_id, ids)) for turn, ids in enumerate(shown or ()) if len(ids)}
        for ids in shown_by_turn.values():
            self._catalog.rows(np.array(ids))
        return self._parts()[0].find(turns, (), known_by_turn, shown_by_turn)

    def find_in_each(self, dialogues: Sequence[Sequence[tuple[str, Sequence[Mention]]]]) -> list[list[Mention]]:
        """`find` for many dialogues, at the fixed cost of one. It gives all their turns' mentions in one list.

        Each turn is its text and its known mentions, in order.
        """
        turns = list(chain.from_iterable(dialogues))
        known = {number: mentions for number, (_, mentions) in enumerate(turns) if mentions}
        return self._parts()[0].find([text for text, _ in turns], set(accumulate(map(len, dialogues))), known, {})

    def link(self, corpus: Corpus) -> Corpus:
        """The corpus over this linker's catalogue, with the mentions found in its text added to those it has."""
        if not isinstance(corpus, Corpus):
            raise InputError(f"link takes a Corpus, not {type(corpus).__name__}; for a list of texts, use find")
        corpus = corpus.with_catalog(self._catalog)
        finder, shown = self._parts()[0], corpus.feedback.by_turn(SHOWN, corpus.num_turns)
        found: list[list[Mention]] = []
        for openings in _batches(corpus):
            first, end = openings[0], openings[-1]
            known = _by_turn(_mentions(corpus, first, end), corpus.mention_offsets[first : end + 1])
            offsets = shown.offsets[first : end + 1]
            shown_by_turn = _by_turn(shown.values[offsets[0] : offsets[-1]].tolist(), offsets)
            found += finder.find(corpus.texts[first:end], set((openings - first).tolist()), known, shown_by_turn)
        return corpus.with_mentions(**mention_columns(found))

    def candidates(self, title: str, limit: int = 5) -> list[Candidate]:
        """The entities that a title may mean, best first, including those too doubtful for `resolve`."""
        _check_text(title, "a title")
        check_whole("limit", limit, 1)
        return self._ranked(title)[:limit]

    def resolve(self, title: str) -> int | None:
        """The id of the entity with this title, or None. It never settles for another year, sequel, model or size."""
        return _sure(self.candidates(title, 1))

    def _ranked(self, title: str, remark: str = "") -> list[Candidate]:
        ranked = self._parts()[1].candidates(title, remark)
        entity_id = self._catalog.entity2id.get(title)
        if entity_id is not None and entity_id not in dict(ranked):
            return [Candidate(entity_id, 1.0)]  # A name with no words in it, such as "$".
        return ranked

    def resolve_answer(self, answer: str) -> list[int | None]:
        """For each entry of a model's ranked list, its id or None. For an answer in prose, the ids it mentions."""
        _check_text(answer, "an answer")
        answer, is_name = final_part(answer), self._catalog.entity2id.__contains__
        marked, tried = list(marked_layouts(answer, is_name)), []
        for entries in (*marked, plain_lines(answer, is_name)):
            ids = list(map(self._resolve_entry, entries))
            resolved = [entity_id for entity_id in ids if entity_id is not None]
            # Headings may be genres, which a catalogue holds without recommending them.
            items = self._parts()[1].count_items(resolved)
            if 2 * items >= len(ids) > 0:
                return ids
            tried.append((items, len(resolved), ids))
        _, any_resolved, ids = max(tried, key=lambda each: each[:2])
        if marked or any_resolved:
            return ids
        return [mention.entity_id for mention in self.find([answer])[0]] or ids

    def _resolve_entry(self, entry: Listed) -> int | None:
        spells_a_name = self._parts()[1].spells_a_name
        whole = (text for text in longer_readings(entry) if text in self._catalog.entity2id or spells_a_name(text))
        return _sure(self._ranked(next(whole, None) or title_of(entry), remark_of(entry)))


def _sure(ranked: list[Candidate]) -> int | None:
    return ranked[0].entity_id if ranked and ranked[0].score >= SURE else None


def _batches(corpus: Corpus) -> Iterator[Array]:
    """For each batch of dialogues, the turn at which each starts, and the turn after the last."""
    sizes = offsets_of(lengths_of(corpus.texts) + 1)[corpus.turn_offsets]
    firsts = np.flatnonzero(np.diff(sizes[:-1] // _BATCH_CHARACTERS, prepend=-1))
    return (corpus.turn_offsets[first : end + 1] for first, end in pairwise([*firsts.tolist(), len(corpus)]))


def _mentions(corpus: Corpus, first: int, end: int) -> list[Mention]:
    """Those of the turns from `first` up to `end`."""
    part = slice(corpus.mention_offsets[first], corpus.mention_offsets[end])
    columns = (column[part].tolist() for column in (corpus.starts, corpus.ends, corpus.entity_ids, corpus.confidences))
    return [Mention(*row) if row[0] >= 0 else Mention(None, None, *row[2:]) for row in zip(*columns, strict=True)]


def _by_turn(values: list[Value], offsets: Array) -> dict[int, list[Value]]:
    """The values of each turn that has any."""
    by_turn: dict[int, list[Value]] = {}
    for turn, value in zip(owners(offsets - offsets[0]).tolist(), values, strict=True):
        by_turn.setdefault(turn, []).append(value)
    return by_turn


def _check_text(value: object, what: str) -> None:
    if not isinstance(value, str):
        raise InputError(f"{what} must be text, not {type(value).__name__}")


def _in_order(mentions: Sequence[Mention], text: str) -> list[Mention]:
    ordered = sorted(mentions, key=lambda mention: (mention.start is None, mention.start or 0))
    done = 0
    for start, end, *_ in ordered:
        if start is not None:
            if end is None or not done <= start <= end <= len(text):
                raise InputError(f"the known mention at {start}:{end} is outside its turn or overlaps another")
            done = end
    return ordered
