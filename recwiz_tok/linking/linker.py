"""The linker: one face over finding mentions and resolving titles."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from recwiz_tok.checks import check_whole
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus, mention_columns
from recwiz_tok.data.dialogue import Mention
from recwiz_tok.errors import InputError
from recwiz_tok.linking.answer_entries import Listed, longer_readings, title_of
from recwiz_tok.linking.answers import final_part, marked_layouts, plain_lines
from recwiz_tok.linking.finding import Finder
from recwiz_tok.linking.index import NameIndex
from recwiz_tok.linking.model import trained_model
from recwiz_tok.linking.passage import History
from recwiz_tok.linking.titles import SURE, Candidate, rank_candidates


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
        self._built: Finder | None = None
        self._building = threading.Lock()

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's keyword arguments, as plain JSON values."""
        return dict(self._options)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self._options), (self._catalog,)

    def __repr__(self) -> str:
        return f"Linker({self._catalog!r})"

    @property
    def _finder(self) -> Finder:
        with self._building:
            if self._built is None:
                self._built = Finder(NameIndex(self._catalog), trained_model(), **self._options)
            return self._built

    def find(self, turns: Sequence[str], *, known: Sequence[Sequence[Mention]] | None = None) -> list[list[Mention]]:
        """The mentions in each turn of one dialogue, in order. No turn's result depends on a later turn.

        `known` holds each turn's existing mentions. They are returned too, are never overlapped, and count as
        context. Any without a span come last.
        """
        if isinstance(turns, str):
            raise InputError("find takes a dialogue's turns; for one text, pass [text]")
        if known is not None and len(known) != len(turns):
            raise InputError(f"there are {len(turns)} turns but known mentions for {len(known)}")
        finder, history, found = self._finder, History(), []
        for number, text in enumerate(turns):
            _check_text(text, "a turn")
            found.append(finder.find(text, _in_order(known[number], text) if known and known[number] else (), history))
        return found

    def link(self, corpus: Corpus) -> Corpus:
        """The corpus over this linker's catalogue, with the mentions found in its text added to those it has."""
        if not isinstance(corpus, Corpus):
            raise InputError(f"link takes a Corpus, not {type(corpus).__name__}; for a list of texts, use find")
        corpus = corpus.with_catalog(self._catalog)
        found: list[list[Mention]] = []
        for start, end in pairwise(corpus.turn_offsets.tolist()):
            has_mentions = corpus.mention_offsets[start] < corpus.mention_offsets[end]
            known = [corpus.turn(turn).mentions for turn in range(start, end)] if has_mentions else None
            found += self.find(corpus.texts[start:end], known=known)
        return corpus.with_mentions(**mention_columns(found))

    def candidates(self, title: str, limit: int = 5) -> list[Candidate]:
        """The entities that a title may mean, best first, including those too doubtful for `resolve`."""
        _check_text(title, "a title")
        check_whole("limit", limit, 1)
        finder = self._finder
        ranked = rank_candidates(title, finder.index, finder.lexicon)
        if not ranked and (entity_id := self._catalog.entity2id.get(title)) is not None:
            return [Candidate(entity_id, 1.0)]  # A name with no words in it, such as "$".
        return ranked[:limit]

    def resolve(self, title: str) -> int | None:
        """The id of the entity with this title, or None. It never settles for another year or sequel."""
        return next((entity_id for entity_id, score in self.candidates(title, 1) if score >= SURE), None)

    def resolve_answer(self, answer: str) -> list[int | None]:
        """For each entry of a model's ranked list, its id or None. For an answer in prose, the ids it mentions."""
        _check_text(answer, "an answer")
        answer = final_part(answer)

        def is_name(line: str) -> bool:
            return self._catalog.id_of(line) is not None

        marked = [list(map(self._resolve_entry, entries)) for entries in marked_layouts(answer, is_name)]
        plain = list(map(self._resolve_entry, plain_lines(answer, is_name)))
        ids = max([*marked, plain], key=lambda ids: len(ids) - ids.count(None))
        if marked or ids.count(None) < len(ids):
            return ids
        return [mention.entity_id for mention in self.find([answer])[0]] or ids

    def _resolve_entry(self, entry: Listed) -> int | None:
        named = (text for text in longer_readings(entry) if self._catalog.id_of(text) is not None)
        return self.resolve(next(named, None) or title_of(entry))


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
