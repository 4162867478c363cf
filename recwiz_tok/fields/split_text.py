"""A corpus as a given word table sees it: where a file has split a turn into words, those words are the text."""

import re
from bisect import bisect_left, bisect_right
from dataclasses import replace
from itertools import accumulate

import msgspec

from recwiz_tok.caches import Memo
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.dialogue import SPLIT_WORDS
from recwiz_tok.data.markup import SPLIT, WORD_GAP, unescape
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.errors import InputError
from recwiz_tok.fields.model_text import write_items

_ITEM_WORD = re.compile(r"@\d+")


def as_split(plain: Corpus, styled: Corpus, engine: Engine) -> Corpus:
    """`plain` and `styled` are one corpus before and after its items were written in the recipe's style."""
    texts, starts, ends = list(styled.texts), styled.starts.copy(), styled.ends.copy()
    guarded = Memo(lambda word: word if _ITEM_WORD.fullmatch(word) else engine.guard(word))
    offsets = plain.mention_offsets.tolist()
    for turn, info in enumerate(plain.turn_info):
        if not info or not info.get(SPLIT_WORDS):
            continue
        text, entries = plain.texts[turn], _entries(info[SPLIT_WORDS])
        shown = [" " + entry if isinstance(entry, str) else entry[1] for entry in entries]
        # A hook may have changed the text, and the words are then no longer its own.
        if "".join(shown)[1:] != unescape(text):
            continue
        words = [guarded[entry if isinstance(entry, str) else entry[0]] for entry in entries]
        texts[turn] = SPLIT + WORD_GAP.join(words) + SPLIT
        old = list(accumulate(map(len, shown), initial=-1))
        new = list(accumulate((len(word) + len(WORD_GAP) for word in words), initial=len(SPLIT)))
        free = 0
        for mention in range(offsets[turn], offsets[turn + 1]):
            if plain.starts[mention] >= 0:
                start, end = (len(unescape(text[: places[mention]])) for places in (plain.starts, plain.ends))
                first = max(bisect_right(old, start) - 1, free)
                free = max(bisect_left(old, end), bisect_right(old, end) - 1)
                starts[mention], ends[mention] = (new[first], new[free] - len(WORD_GAP)) if first < free else (-1, -1)
    split, items = replace(styled, texts=texts, starts=starts, ends=ends), engine.tags.items
    return write_items(split, items.spelling) if items.items.style == "unknown" else split


def _entries(written: object) -> list[str | tuple[str, str]]:
    try:
        return msgspec.convert(written, list[str | tuple[str, str]])
    except msgspec.ValidationError as error:
        raise InputError(f"a turn's {SPLIT_WORDS!r} must list words, or [word, text] pairs: {error}") from None
