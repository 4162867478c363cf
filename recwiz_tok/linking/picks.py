"""Mentions that pick from the last list by place, as "the second one" does."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from recwiz_tok.data.dialogue import Mention

_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_FIGURES = ["1st", "2nd", "3rd", *(f"{number}th" for number in range(4, 11))]
_CHINESE = [f"第{numeral}" for numeral in "一二三四五六七八九十"]
_PLACES = {word: place for words in (_ORDINALS, _FIGURES, _CHINESE) for place, word in enumerate(words)}
_PLACES |= {"last": -1, "最后一": -1}
_PLACE = "|".join(_PLACES)
# "The last one I saw" and 第一个问题 ("the first question") pick nothing from a list.
_PICK = re.compile(
    rf"(?ai:\bthe ({_PLACE}) (?:one|option|choice|suggestion|result|item)\b"
    r"(?! (?:that )?(?:i|we) (?:ever |\w+ed\b|saw|read|bought)| of\b))"
    rf"|({_PLACE})[个家首部本款张](?:(?!\w)|(?=[吧的好怎不听看多在有]))"
)
_MAY_PICK = re.compile(r" (?<=[tdhTDH] )(?i:one|opt|cho|sug|res|ite)").search
# Nor does "the first one is Coco", which opens a new list.
_INTRODUCES = re.compile(r"\W{0,5}(?:is|was|would be)?\W{0,5}(?:called )?")
_CONFIDENCE = 0.8


def picks_in(text: str, listed: Sequence[int], placed: Sequence[Mention]) -> list[Mention]:
    """Those that overlap none of the turn's `placed` mentions, and come before it names anything off the list."""
    if text.isascii() and not _MAY_PICK(text):
        return []
    starts, ends = [mention.start or 0 for mention in placed], [0, *(mention.end or 0 for mention in placed)]
    moves_on = next((start for start, m in zip(starts, placed, strict=True) if m.entity_id not in listed), len(text))
    picks, opened = [], set(starts)
    for found in _PICK.finditer(text):
        place, introduced = _PLACES[(found[1] or found[2]).lower()], _INTRODUCES.match(text, found.end())
        is_free = ends[bisect_left(starts, found.end())] <= found.start() < moves_on
        if is_free and place < len(listed) and not (introduced and introduced.end() in opened):
            picks.append(Mention(found.start(), found.end(), listed[place], _CONFIDENCE))
    return picks
