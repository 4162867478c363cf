"""One title, known to be a title, to the entities that it may mean."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from recwiz_tok.linking.index import Entry, NameIndex, article_of
from recwiz_tok.linking.lexicon import MAYBE_MISSPELT, Lexicon
from recwiz_tok.linking.names import ALTERNATIVE, FULL, HEAD, SHORTENED, SUBTITLE, parse_name
from recwiz_tok.linking.words import fold, words_of

# A title resolves to its best candidate from this score up.
SURE = 0.75
_KIND_SCORES = {FULL: 1.0, ALTERNATIVE: 0.95, SHORTENED: 0.92, SUBTITLE: 0.85, HEAD: 0.8}
_DOUBTFUL = 0.6
_LONG_KEY = 18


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
    scored.sort(key=lambda pair: (-pair[0], pair[1].rank))
    best: dict[int, float] = {}
    for score, entry in scored:
        best.setdefault(entry.entity_id, round(score, 3))
    return list(map(Candidate._make, best.items()))


def _matches(
    form: str, kind: int, year: int | None, index: NameIndex, lexicon: Lexicon
) -> Iterator[tuple[float, Entry]]:
    written = words_of(form)
    article = article_of(form, written)
    written = written[bool(article) :]
    folded = list(map(fold, written))
    key = index.key_of(form)
    keys = [key]
    if kind == FULL:
        keys += ["".join(lexicon.words[word].key for word in written), *index.near[key]]
    for other in dict.fromkeys(keys):
        entries = index.entries[other]
        sharing = len({entry.entity_id for entry in entries})
        for entry in entries:
            same_year = year is not None and year == entry.year
            score = _KIND_SCORES[kind] * _KIND_SCORES[entry.kind]
            score *= (1.0 if entry.article == article else 0.98) * (1.0 if entry.folded == folded else 0.99)
            # Part of a title may as well be another work of the same series.
            partial = kind >= SUBTITLE or (entry.kind >= SUBTITLE and sharing > 1)
            if partial and not (same_year and FULL in (kind, entry.kind)):
                score *= _DOUBTFUL
            if other != key:
                # "Aliens" and "The Big Short" are no misspellings of "Alien" and "The Big Shot".
                changed = [lexicon.words[word] for word in folded if word not in entry.folded]
                misspelt = any(word.respelt or word.rarity >= MAYBE_MISSPELT for word in changed)
                plausible = misspelt or (same_year and len(key) > 7) or len(key) >= _LONG_KEY
                score *= 0.85 if plausible else _DOUBTFUL
            if year is not None and not same_year:
                # Sources often differ by a year: a festival, then the release.
                near = entry.year is None or (abs(entry.year - year) == 1 and other == key and entry.kind < SUBTITLE)
                score *= 0.9 if near else 0.4
            yield score, entry
