"""Which of the entities that share a name the words mean, going by years, numbers, attributes and the dialogue."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from recwiz_tok.linking.attributes import holders_of, narrowed, phrases
from recwiz_tok.linking.history import DialogueSoFar
from recwiz_tok.linking.index import Entry, NameIndex
from recwiz_tok.linking.name_forms import FULL, HEAD, LEADING, MODEL, SERIES, SHORTENED, SUBTITLE, YEAR
from recwiz_tok.linking.scoring import Span
from recwiz_tok.linking.words import article_before, fold, keys_of, letters_of, word_key

_UNITS = "times|x|d|minutes|hours|days|nights|weeks|months|years|pm|am|people|guests|tickets|rooms|stars?|miles|dollars"
_COUNTED = rf"(?i:\s*(?:(?:{_UNITS})\b|[次遍回]))"
# A number that makes the title before it a sequel. It is no rating or time, nor as in "Frozen two summers ago".
_SEQUEL = (
    r"(?i:[,: ]{0,2}(?:part|pt\.?|chapter|volume|vol\.?)(?= ))? "
    r"(?:([2-9](?![/.:,-]?\d)|(?ai:i{2,3}|iv|vi{1,3}|ix)|Two|Three|Four|Five|Six)"
    r"|((?ai:two|three|four|five|six|v))(?! \w))"
    rf"\b(?!{_COUNTED})"
)
_YEAR_OR_SEQUEL = re.compile(rf"[!?.]?\s*[(（]({YEAR})[)）]|{_SEQUEL}")
_ENDS_IN_A_COUNT = re.compile(rf"(?<=\s[2-9]){_COUNTED}")
_YEARS = re.compile(rf"(?<!\d){YEAR}(?!\d)")
_NEW = " new ", " newest ", " latest ", " upcoming "
_AGES = *_NEW, " original ", " first ", " old "
# In characters: how far a year may stand from its title, and an attribute from its name.
_YEAR_BEFORE, _YEAR_AFTER = 20, 35
_CLOSE, _SAME_TURN = 60, 200
_EARLIER_TURNS = 12
_CLOSE_WORDS = 5
_CACHED_GROUPS, _CACHED_TURNS = 10_000, 100


class Chooser:
    def __init__(self, index: NameIndex) -> None:
        self._index = index
        self._holders = lru_cache(_CACHED_GROUPS)(self._clue_holders)
        self._phrases = lru_cache(_CACHED_TURNS)(lambda text: list(phrases(keys_of(text), backwards=True)))

    def choose(self, span: Span, texts: Sequence[str], limit: int, history: DialogueSoFar) -> tuple[Entry, int] | None:
        """The entry that the words most likely mean, and where they end: a year or number before `limit` joins them.

        None if a year or number rules every entry out, or if the words fit several things equally.
        """
        entries, text, end = self._index.entries(span.group), texts[span.text], span.end
        if following := _YEAR_OR_SEQUEL.match(text, end):
            if following[1]:
                entries = [entry for entry in entries if not entry.year or abs(entry.year - int(following[1])) <= 1]
                end = following.end() if following.end() <= limit else end
            elif following.end() <= limit and self._may_have_sequels(entries[0]):
                entries, end = _sequel(entries, int(word_key(fold(following[2] or following[3])))), following.end()
        elif len(entries) > 1 and text.endswith(_AGES, 0, span.start):
            entries = _newest_or_oldest(entries, is_new=text.endswith(_NEW, 0, span.start))
        if not (following and following[1]) and entries and entries[-1].kind >= SERIES:
            entries = [entry for entry in entries if entry.kind != SERIES]
        if not entries or (span.words > 1 and _ENDS_IN_A_COUNT.match(text, span.end)):
            return None
        entry = entries[0] if len(entries) == 1 else self._among(entries, span, texts, history)
        return entry and (entry, end)

    def _may_have_sequels(self, entry: Entry) -> bool:
        """A number after a long name, or after a model number, is a quantity."""
        return entry.is_item and entry.kind != MODEL and (entry.year > 0 or entry.words < 5)

    def _among(self, entries: list[Entry], span: Span, texts: Sequence[str], history: DialogueSoFar) -> Entry | None:
        """Each kind of evidence in turn leaves the entries that fit it, if any do."""
        text, clues = texts[span.text], self._holders(span.group)
        entries = [entry for entry in entries if entry.plurals == span.plurals] or entries
        if _YEARS.search(text, max(span.start - _YEAR_BEFORE, 0), span.end + _YEAR_AFTER):
            entries = _of_the_year(entries, span, text)
        if entries[0].kind < SUBTITLE:
            # A whole name beats the head of another, whatever came before.
            entries = [entry for entry in entries if entry.kind < HEAD]
        if clues and len(entries) > 1:
            entries = _fitting(entries, clues, _said_round(text, span))
        if met := [entry for entry in entries if entry.entity_id in history.entities]:
            latest = max([history.entities[entry.entity_id] for entry in met])
            entries = [entry for entry in met if history.entities[entry.entity_id] == latest]
        if clues and len(entries) > 1:
            earlier = texts[max(span.text - _EARLIER_TURNS, history.first_text) : span.text]
            said = chain.from_iterable(self._phrases(turn[-_SAME_TURN:]) for turn in reversed(earlier))
            entries = _fitting(entries, clues, said)
        if len(entries) == 1:
            return entries[0]
        return None if self._is_vague(entries) else _likeliest(entries, span, text)

    def _is_vague(self, entries: list[Entry]) -> bool:
        """Whether the words name a series or a maker, and so no one thing. Mere namesakes are not vague."""
        best = entries[0]
        if best.kind not in (MODEL, HEAD, LEADING):
            return False
        rivals = [entry for entry in entries if entry.kind == best.kind or not best.year]
        return len({entry.text + entry.rest if entry.kind == LEADING else entry.name for entry in rivals}) > 1

    def _clue_holders(self, group: int) -> dict[str, set[int]]:
        """For each attribute value or detail of the group's entities, the rows that have it."""
        entries, attributes = self._index.entries(group), self._index.attributes
        if len(entries) < 2 and not attributes.keys:
            return {}
        return holders_of((entry.row, [*attributes.of(entry.row), *self._details(entry)]) for entry in entries)

    def _details(self, entry: Entry) -> list[str]:
        """What a name sets off at its end, such as a branch or a colour. A dated work has a subtitle there."""
        if entry.year or entry.kind == FULL:
            return []
        parts = re.split(r"[(（\[,:|]| [-–—] | by ", entry.name)[1:]
        return ["".join(keys_of(part)).removesuffix("店") for part in parts if not part.strip(" )]").isdigit()]

    def vouched_rows(self, span: Span, text: str) -> set[int]:
        """The entities whose attribute or branch stands right by the words, as in "circles by post malone"."""
        if not (holders := self._holders(span.group)):
            return set()
        if not span.capitals and span.words == 1 and self._index.entries(span.group)[0].kind == LEADING:
            return set()  # "A restaurant in Reno" is not Reno's Restaurant Lulu.
        after = keys_of(text[span.end : span.end + _CLOSE])[:_CLOSE_WORDS]
        before = keys_of(text[max(span.start - _CLOSE, 0) : span.start])[-_CLOSE_WORDS:]
        return {row for said in chain(phrases(after), phrases(before)) for row in holders.get(said, ())}


def _fitting(entries: list[Entry], holders: dict[str, set[int]], said: Iterator[str]) -> list[Entry]:
    rows = narrowed({entry.row for entry in entries}, holders, said)
    return [entry for entry in entries if entry.row in rows]


def _of_the_year(entries: list[Entry], span: Span, text: str) -> list[Entry]:
    after = _YEARS.findall(text, span.end, span.end + _YEAR_AFTER)
    for year in after + _YEARS.findall(text, max(span.start - _YEAR_BEFORE, 0), span.start):
        if dated := [entry for entry in entries if entry.year == int(year)]:
            return dated
    return entries


def _likeliest(entries: list[Entry], span: Span, text: str) -> Entry:
    written = article_before(text, span.start)
    article, head = written.strip().lower(), entries[0]
    # In "the Joker", the article may as well belong to the sentence.
    is_telling = article and not (written.islower() and span.capitals)

    def preference(entry: Entry) -> tuple[object, ...]:
        return (
            entry.year > 0 or (entry.kind == FULL and not head.year),
            0 if entry.in_series and entry.rank > head.rank else -entry.kind,
            entry.in_series,
            # "Alien" is not "A Lien", but a stray apostrophe or numeral tells little.
            entry.words == span.words,
            not is_telling or entry.article == article,
            entry.rank[0],
            bool(article) or not entry.article,
            text.startswith(entry.rest, span.end),
            not entry.year and text.startswith(entry.text, span.start),
        )

    best = max(entries, key=preference)
    # Catalogues list some works twice. The fuller spelling then stands for both.
    twins = [e for e in entries if e.year == best.year > 0 and e.kind == best.kind and e.rank[0] == best.rank[0]]
    return max([best, *twins], key=lambda e: len(e.article + letters_of(e.text))) if len(twins) > 1 else best


def _said_round(text: str, span: Span) -> Iterator[str]:
    """The phrases round a span. What follows it closely most often belongs to it, and then what comes just before."""
    after = keys_of(text[span.end : span.end + _SAME_TURN])
    before = keys_of(text[max(span.start - _SAME_TURN, 0) : span.start])
    yield from phrases(after[:_CLOSE_WORDS])
    yield from phrases(before[-_CLOSE_WORDS:], backwards=True)
    yield from phrases(after)
    yield from phrases(before, backwards=True)


def _newest_or_oldest(entries: list[Entry], *, is_new: bool) -> list[Entry]:
    """Of a title's remakes and sequels, the one that "the new" or "the original" means."""
    works = [entry for entry in entries if entry.year and entry.kind not in (SUBTITLE, LEADING)]
    year = (max if is_new else min)((entry.year for entry in works), default=0)
    return [entry._replace(kind=min(entry.kind, SHORTENED)) for entry in works if entry.year == year] or entries


def _sequel(entries: list[Entry], number: int) -> list[Entry]:
    """In a series whose sequels have subtitles and no numbers, the one that came out at this place."""
    works = sorted({entry.year: entry for entry in entries if entry.year and entry.kind in (FULL, HEAD)}.items())
    series = [entry for _, entry in works]
    unbroken = [entry.kind for entry in series[:number]] == [FULL] + [HEAD] * (number - 1)
    return series[number - 1 : number] if unbroken else []
