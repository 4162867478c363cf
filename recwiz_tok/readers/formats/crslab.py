"""CRSLab's form of any corpus: each message is a list of words, or of GPT-2's or BERT's pieces."""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import msgspec

from recwiz_tok.data.dialogue import SPLIT_WORDS
from recwiz_tok.errors import InputError
from recwiz_tok.readers.builder import DraftBuilder, Names, labels_of
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.layout import FileLayout, Sample

# GPT-2 writes a printable byte as itself, and the others as the characters from U+0100 on.
_UNPRINTABLE = bytes([*range(33), *range(127, 161), 173])
_TO_BYTES = {256 + number: byte for number, byte in enumerate(_UNPRINTABLE)}
_BYTE_PIECE = re.compile("[!-~\xa1-\xac\xae-\u0143]+")
_WORD_PIECE = re.compile(r"##\w")
# BERT parts the sign from the number.
_PLACEHOLDERS = {"words": re.compile(r"@\d+"), "bytes": re.compile(r"@\d+"), "wordpieces": re.compile(r"@ ?\d+")}


def detect(sample: Sample) -> FileLayout | None:
    lists = [message["text"] for message in sample.objects or () if isinstance(message.get("text"), list)]
    if not sample.has_objects_under_a_key or not (sample.options.format or lists or "word" in sample.names):
        return None
    tokens, kind = {token for text in lists for token in text if isinstance(token, str) and token}, "words"
    if any(token.startswith("Ġ") for token in tokens) and all(map(_BYTE_PIECE.fullmatch, tokens)):
        kind = "bytes"
    elif any(map(_WORD_PIECE.match, tokens)):
        kind = "wordpieces"
    return FileLayout(read_crslab, sample.options, {"tokens": kind})


class _CrslabTurn(msgspec.Struct):
    role: str
    text: list[str] | str
    movies: Names = []
    item: Names | str | None = None
    movie: Names = []
    entity: Names = []
    word: list[str] = []
    target: list[Any] = []


class _Crslab(msgspec.Struct):
    dialog: list[_CrslabTurn] | None = None
    messages: list[_CrslabTurn] | None = None
    conv_id: int | str | None = None
    dialog_id: int | str | None = None


def _shown(tokens: list[str], kind: str) -> list[str]:
    """The text of each token, with the space before it."""
    if kind == "words":
        return [" " + token for token in tokens]
    if kind == "wordpieces":
        return [t[2:] if at and t.startswith("##") and t[2:] else " " + t for at, t in enumerate(tokens)]
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        shown = [decoder.decode(token.translate(_TO_BYTES).encode("latin-1")) for token in tokens]
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise InputError(f"the file is in GPT-2's pieces, but {str(tokens)[:80]} does not spell a text") from None
    return [" " + text.removeprefix(" ") for text in shown[:1]] + shown[1:]


def _write_titles(shown: list[str], titles: list[str], placeholder: re.Pattern[str]) -> None:
    """Put titles in place of the `@id`s, if there is one for each."""
    found = list(placeholder.finditer("".join(shown)))
    if len(found) != len(titles) or not titles:
        return
    bounds = list(accumulate(map(len, shown), initial=0))
    for match, title in zip(reversed(found), reversed(titles), strict=True):
        first, end = bisect_right(bounds, match.start()) - 1, bisect_left(bounds, match.end())
        before, after = shown[first][: match.start() - bounds[first]], shown[end - 1][match.end() - bounds[end - 1] :]
        shown[first:end] = [before + title + after, *[""] * (end - first - 1)]


def _text_and_words(tokens: list[str] | str, titles: list[str], kind: str) -> tuple[str, Sequence[Any]]:
    """A message's text, and its tokens in the form of `SPLIT_WORDS`."""
    if isinstance(tokens, str):
        shown, tokens = [" " + tokens], []
    elif kind == "words" and "@" not in (text := " ".join(tokens)):
        return text, tokens
    else:
        shown = _shown(tokens, kind)
    _write_titles(shown, titles, _PLACEHOLDERS[kind])
    words = [token if own == " " + token else [token, own] for token, own in zip(tokens, shown, strict=False)]
    return "".join(shown)[1:], words


def read_crslab(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """A turn's text is what its tokens spell. The tokens are kept too, for a recipe that is given their table."""
    builder, kind = DraftBuilder(layout.options), layout.keys["tokens"]
    for record in records:
        row = msgspec.json.decode(record, type=_Crslab, strict=False)
        if (turns := row.messages if row.dialog is None else row.dialog) is None:
            raise InputError("the record has no 'dialog'")
        for turn in turns:
            items = [*turn.movies, *turn.movie, *([turn.item] if isinstance(turn.item, str) else turn.item or ())]
            labels = labels_of(items, turn.entity) if items or turn.entity else []
            text, words = _text_and_words(turn.text, [entity.name for entity, _ in labels if entity.item], kind)
            builder.say(turn.role, text, labels, info={"word": turn.word, "goal": turn.target, SPLIT_WORDS: words})
        builder.end(row.dialog_id if row.conv_id is None else row.conv_id)
    return builder.draft()
