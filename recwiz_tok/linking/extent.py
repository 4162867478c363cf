"""The whole of a mention: its words, and the article and marks that its name has round them."""

import re

from recwiz_tok.linking.index import Entry
from recwiz_tok.linking.name_forms import LEADING
from recwiz_tok.linking.words import article_before

_SENTENCE_OPENS = re.compile(r"(?:^|[.!?])\W*$")
_POSSESSIVE = re.compile(r"['’][sS]\b")
_CLOSERS = {"(": ")）", "（": ")）", "[": "]", "【": "】"}
_LAST_OPEN_BRACKET = re.compile(r"([(（\[【])[^(（\[【)）\]】]*$")
_FIRST_WORD = re.compile(r"[^\W_]|&")


def whole_extent(text: str, start: int, end: int, entry: Entry, room: range) -> tuple[int, int]:
    """The words from `start` to `end`, grown within `room`."""
    if entry.rest:
        end = _with_ending(text, end, entry)
    if not entry.text[0].isalnum() and (word := _FIRST_WORD.search(entry.text)):
        start -= word.start() * text.endswith(entry.text[: word.start()], room.start, start)
    if (article := article_before(text, start)) and (opening := start - len(article)) >= room.start:
        is_capitalised = article == "The " and not _SENTENCE_OPENS.search(text[max(opening - 8, 0) : opening])
        start = opening if is_capitalised or article[:-1].lower() == entry.article else start
    stop = start + len(entry.name)
    if stop > end and text.startswith(entry.name, start) and not text[stop - 1 : stop + 1].ljust(2).isalnum():
        end = stop
    closer = text[end : end + 1]
    if closer and closer in ")）]】" and (opened := _LAST_OPEN_BRACKET.search(text, start, end)):
        end += closer in _CLOSERS[opened[1]]
    return start, min(end, room.stop)


def _with_ending(text: str, end: int, entry: Entry) -> int:
    if _POSSESSIVE.match(entry.rest) and (possessive := _POSSESSIVE.match(text, end)):
        return possessive.end()
    return end + len(entry.rest) if entry.kind != LEADING and text.startswith(entry.rest, end) else end
