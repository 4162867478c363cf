"""Which of the entities that share a name the words mean, going by years, numbers, articles and the dialogue."""

import re

from recwiz_tok.linking.index import Entry
from recwiz_tok.linking.lexicon import CAPITAL, DIGITS, LOWER
from recwiz_tok.linking.name_forms import FULL, HEAD, SERIES, YEAR
from recwiz_tok.linking.passage import History, Match, Passage, Span
from recwiz_tok.linking.words import ARTICLES, NUMBER_END

_YEAR_REACH = 6
_SEQUEL_NUMBERS = frozenset(f"{number}{NUMBER_END}" for number in range(2, 10))
_COUNTED = frozenset({"times", "x", "d", "days", "nights", "weeks", "months", "years", "hours", "次", "遍", "回"})
_is_year = re.compile(YEAR).fullmatch


def choose(
    entries: list[Entry], passage: Passage, first: int, match: Match, room: range, history: History
) -> Span | None:
    """The words as the entry that they most likely mean, unless a year or number rules every one out.

    The span may grow over an article or a number, within the words of `room`.
    """
    words, gaps = passage.words, passage.gaps
    last, key, approximate = match
    if last + 1 < len(words) and words[last + 1].shape == DIGITS and _bracketed_year(passage, last + 1):
        year = int(words[last + 1].folded)
        entries = [entry for entry in entries if entry.year is None or abs(entry.year - year) <= 1]
    elif (number := _instalment(passage, last + 1)) in room and entries and entries[0].is_item:
        entries, last = _sequel(entries, int(words[number].key[0])), number
    entries = [entry for entry in entries if entry.kind != SERIES]
    if not entries or (last > first and words[last].shape == DIGITS and _counts(passage, last)):
        return None
    article = words[first - 1].folded if first - 1 in room and gaps[first].isspace() else ""
    years = [
        int(word.folded)
        for word in words[last + 1 : last + 1 + _YEAR_REACH] + words[max(first - 3, 0) : first]
        if word.shape == DIGITS and _is_year(word.folded)
    ]
    entry = entries[0]
    if len(entries) > 1:
        # In "the Joker", the article may as well belong to the sentence.
        telling = None if article in ARTICLES and words[first - 1].shape == LOWER != words[first].shape else article
        entry = _likeliest(entries, last + 1 - first, telling, years, history)
        # "Harry Potter" names a series, and no one work unless a year or the dialogue says which.
        is_singled_out = entry.year in years or entry.entity_id in history.entities
        if entry.kind == HEAD and not is_singled_out and len({e.entity_id for e in entries if e.kind == HEAD}) > 1:
            return None
    has_article = bool(article) and (
        article == entry.article or (article == "the" and words[first - 1].shape == CAPITAL and first > 1)
    )
    return Span(first, last, key, entry, has_article, approximate, entry.year in years)


def _likeliest(entries: list[Entry], size: int, article: str | None, years: list[int], history: History) -> Entry:
    def preference(entry: Entry) -> tuple[object, ...]:
        return (
            -years.index(entry.year) if entry.year in years else -len(years),
            history.entities.get(entry.entity_id, 0) if entry.kind != HEAD or entries[0].kind == HEAD else 0,
            entry.year is not None or (entry.kind == FULL and entries[0].year is None),
            0 if entry.in_series and entry.rank < entries[0].rank else -entry.kind,
            entry.in_series,
            # "Alien" is not "A Lien", but a stray apostrophe or numeral tells little.
            len(entry.folded) == size,
            entry.article == article if article in ARTICLES else True,
            -entry.rank[0],
            article is None or article in ARTICLES or not entry.article,
        )

    best = max(entries, key=preference)
    # Catalogues list some works twice. The fuller spelling then stands for both.
    twins = [e for e in entries if e.year and (e.year, e.kind, e.rank[0]) == (best.year, best.kind, best.rank[0])]
    if len(twins) < 2 or best.entity_id in history.entities:
        return best
    return max(twins, key=lambda entry: len(entry.article + "".join(entry.words)))


def _instalment(passage: Passage, word: int) -> int:
    """Where the number stands, if the words from this one make the title before them a sequel. Otherwise -1."""
    words, gaps = passage.words, passage.gaps
    if word + 1 < len(words) and words[word].key in ("part", "chapter", "volume") and len(gaps[word]) < 3:
        word += 1
    if word == len(words) or words[word].key not in _SEQUEL_NUMBERS or gaps[word] not in (" ", ""):
        return -1
    goes_on = word + 1 < len(words)
    if goes_on and gaps[word + 1] in ("/", ".", ":") and words[word + 1].shape == DIGITS:
        return -1  # A rating or a time.
    is_numeral = words[word].shape != LOWER or words[word].folded.startswith("i")
    if goes_on and gaps[word + 1] == " " and (not is_numeral or words[word].folded == "v"):
        return -1  # "Frozen two summers ago", "Alien v Predator".
    return -1 if _counts(passage, word) else word


def _counts(passage: Passage, number: int) -> bool:
    """Whether the number counts something, as in "I saw Frozen 2 times"."""
    after = passage.words[number + 1 : number + 2]
    is_small = passage.words[number].key in _SEQUEL_NUMBERS
    return is_small and any(word.folded in _COUNTED for word in after) and not passage.gaps[number + 1].strip()


def _sequel(entries: list[Entry], number: int) -> list[Entry]:
    """In a series whose sequels have subtitles and no numbers, the one that came out at this place."""
    works = sorted({entry.year: entry for entry in entries if entry.year and entry.kind in (FULL, HEAD)}.items())
    series = [entry for _, entry in works]
    unbroken = [entry.kind for entry in series[:number]] == [FULL] + [HEAD] * (number - 1)
    return series[number - 1 : number] if unbroken else []


def _bracketed_year(passage: Passage, word: int) -> bool:
    gaps = passage.gaps
    return (
        gaps[word].endswith(("(", "（"))
        and gaps[word + 1].startswith((")", "）"))
        and bool(_is_year(passage.words[word].folded))
    )


def end_of(passage: Passage, bounds: list[int], span: Span, stop: int, limit: int) -> tuple[int, int]:
    """A mention's last character and word. It takes in a year in brackets."""
    year = span.last + 1
    if year < stop and len(passage.gaps[year].strip()) == 1 and _bracketed_year(passage, year):
        return min(bounds[2 * year + 1] + 1, limit), year
    return bounds[2 * span.last + 1], span.last
