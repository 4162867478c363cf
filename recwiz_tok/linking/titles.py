"""One title, known to be a title, to the entities that it may mean."""

from collections.abc import Iterator
from typing import NamedTuple

from recwiz_tok.linking.index import Entry, NameIndex, article_of
from recwiz_tok.linking.lexicon import MAYBE_MISSPELT, Lexicon, Word
from recwiz_tok.linking.name_forms import ALTERNATIVE, FULL, HEAD, SERIES, SHORTENED, SUBTITLE, parse_name
from recwiz_tok.linking.words import words_of

# A title resolves to its best candidate from this score up.
SURE = 0.75
_KIND_SCORES = {FULL: 1.0, ALTERNATIVE: 0.95, SHORTENED: 0.92, SUBTITLE: 0.85, HEAD: 0.8, SERIES: 0.8}
_DOUBTFUL = 0.6


class Candidate(NamedTuple):
    """`score` ranks, from 0 to 1. It is not a probability."""

    entity_id: int
    score: float


def rank_candidates(title: str, index: NameIndex, lexicon: Lexicon) -> list[Candidate]:
    year, forms = parse_name(title)
    if year is None and len(parts := title.rsplit(None, 1)) == 2 and index.key_of(forms[0][0]) not in index.rows:
        # A bare year at the end dates the title, unless it is part of a name, as in "Blade Runner 2049".
        dated = parse_name(f"{parts[0].rstrip(',-– ')} ({parts[1]})")
        if dated[0] is not None and any(
            entry.year == dated[0] for entry in index.entries[index.key_of(dated[1][0][0])]
        ):
            year, forms = dated
    scored = [pair for form, kind in forms for pair in _matches(form, kind, year, index, lexicon)]
    scored.sort(key=lambda pair: (-pair[0], not index.is_called(pair[1], title), pair[1].rank))
    best: dict[int, float] = {}
    for score, entry in scored:
        best.setdefault(entry.entity_id, round(score, 3))
    return list(map(Candidate._make, best.items()))


def _matches(
    form: str, kind: int, year: int | None, index: NameIndex, lexicon: Lexicon
) -> Iterator[tuple[float, Entry]]:
    written = words_of(form)
    article = article_of(form, written)
    words = [lexicon.words[word] for word in written[bool(article) :]]
    key = index.key_of(form)
    keys = [key, "".join(word.key for word in words), *index.near[key]] if kind == FULL else [key]
    for other in dict.fromkeys(keys):
        entries = index.entries[other]
        shared = len({entry.entity_id for entry in entries}) > 1
        for entry in entries:
            same_year = year is not None and year == entry.year
            score = _KIND_SCORES[kind] * _KIND_SCORES[entry.kind]
            score *= 1.0 if entry.article == article else 0.98
            score *= 1.0 if entry.folded == [word.folded for word in words] else 0.99
            # Part of a title may as well belong to another work, unless the year or its length vouches for it.
            if kind >= SUBTITLE or entry.kind == SERIES or (entry.kind >= SUBTITLE and shared):
                vouched = same_year or (kind == SUBTITLE and len(words) > 2)
                score *= 1.0 if vouched and FULL in (kind, entry.kind) else _DOUBTFUL
            if other != key:
                score *= 0.85 if _is_slip(words, entry, same_year) else _DOUBTFUL
            if year is not None and not same_year:
                # Sources often differ by a year: a festival, then the release.
                same_title = other == key and entry.kind < SUBTITLE and entry.article == article
                score *= 0.9 if entry.year is None or (abs(entry.year - year) == 1 and same_title) else 0.4
            yield score, entry


def _is_slip(words: list[Word], entry: Entry, same_year: bool) -> bool:
    """Whether a near spelling is a mistake. "Aliens" is no mistake for "Alien", nor "Hill" for "Hell"."""
    changed = [word for word in words if word.folded not in entry.folded]
    if any(word.folded.removesuffix("s") in entry.folded or f"{word.folded}s" in entry.folded for word in changed):
        return len(words) > 2
    if any(word.respelt or word.rarity >= MAYBE_MISSPELT for word in changed):
        return True
    # A lost "and" or "of" in a long title, or a long word spelt the other way, as "colour" is.
    return (len(words) > 3 and all(word.rarity < 2.2 for word in changed)) or (
        same_year and len(words) > 1 and all(len(word.folded) > 5 for word in changed)
    )
