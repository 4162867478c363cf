"""Finding where a labelled name stands in its message."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

from recwiz_tok.data.names import one_spaced
from recwiz_tok.errors import InputError
from recwiz_tok.files import limits

LabelSpan = tuple[int | None, int | None]

_QUALIFIER = re.compile(r" ?\([^()]*\)$")
# Letters and digits of the scripts that put spaces between words.
_WORD = r"[^\W_\u0e00-\u0eff\u2e80-\U0010ffff]"
_INSIDE_WORD = re.compile(f"(?<={_WORD}){_WORD}")
_OPENING = re.compile(rf"{_WORD}+|.", re.DOTALL)
# Up to this many forms, a search for each is quicker than one walk along the words.
_FEW_FORMS = 16


def _folded(text: str) -> str:
    """Lower case, with every character in its place."""
    return text.replace("İ", "i").lower().replace("’", "'").replace("ς", "σ").replace("\xa0", " ").replace("\n", " ")


def _matches(forms: Collection[str], text: str) -> Iterator[tuple[str, int]]:
    """Each form with each place where it starts, in time that does not grow with the number of forms."""
    if len(forms) <= _FEW_FORMS:
        for form in forms:
            start = -1
            while (start := text.find(form, start + 1)) >= 0:
                yield form, start
        return
    lengths: dict[str, set[int]] = {}
    for form in forms:
        lengths.setdefault(_OPENING.findall(form)[0], set()).add(len(form))
    for word in _OPENING.finditer(text):
        for length in lengths.get(word[0], ()):
            if len(form := text[word.start() : word.start() + length]) == length and form in forms:
                yield form, word.start()


def _occurrences(forms: Collection[str], text: str) -> dict[str, list[int]]:
    """Where each form stands as whole words."""
    starts: dict[str, list[int]] = {}
    for form, start in _matches(forms, text):
        if not _INSIDE_WORD.match(text, start) and not _INSIDE_WORD.match(text, start + len(form)):
            starts.setdefault(form, []).append(start)
    return starts


def _put_best_first(
    starts: dict[str, list[int]], wanted: dict[str, list[int]], text: str, names: Sequence[str]
) -> None:
    """Where a form has places to spare and may be ordinary words, the linker says where it is meant."""
    doubtful = [
        form
        for form, found in starts.items()
        if len(found) > len(wanted[form])
        and (" " not in form or len({text[start : start + len(form)] for start in found}) > 1)
    ]
    if doubtful:
        from recwiz_tok.linking.occurrences import odds_by_character  # Most files never need the scorer.

        odds = odds_by_character(text, [names[wanted[form][0]] for form in doubtful])
        for form in doubtful:
            starts[form].sort(key=lambda start: -max(odds[start : start + len(form)]))


def locate(text: str, names: Sequence[str], taken: Sequence[LabelSpan] = ()) -> list[LabelSpan]:
    """A span of whole words for each name, ignoring case and a final "(year)"; (None, None) if there is none.

    Spans overlap neither each other nor `taken`, and longer names choose first. A name that stands in several
    places takes the one that reads most like a mention.
    """
    if len(names) > limits.MAX_LABELS:
        raise InputError(f"a message has {len(names):,} labels without a position; the limit is {limits.MAX_LABELS:,}")
    used = bytearray(len(text))
    for first, end in taken:
        if first is not None and end is not None and 0 <= first < end <= len(text):
            used[first:end] = b"\1" * (end - first)
    wanted: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        form = _folded(one_spaced(name))
        forms = [form, _QUALIFIER.sub("", form)]
        if not form.isascii():
            forms += [unicodedata.normalize(way, words) for way in ("NFC", "NFD") for words in forms]
        for words in filter(None, dict.fromkeys(forms)):
            wanted.setdefault(words, []).append(place)
    starts = _occurrences(wanted, _folded(text))
    _put_best_first(starts, wanted, text, names)
    spans: list[LabelSpan] = [(None, None)] * len(names)
    for form in sorted(starts, key=len, reverse=True):
        free = (start for start in starts[form] if used.find(1, start, start + len(form)) < 0)
        for place in wanted[form]:
            if spans[place][0] is None and (start := next(free, None)) is not None:
                used[start : start + len(form)] = b"\1" * len(form)
                spans[place] = start, start + len(form)
    return spans
