"""The start of a data set, as sentences that SentencePiece's trainer will not skip."""

import re
from collections.abc import Iterable

from recwiz_tok.errors import InputError

# The trainer skips a longer sentence. Raising its limit is no cure: BPE aborts the process on a very long word.
MAX_SENTENCE_BYTES = 4192
# The trainer marks unknown characters with this one, and skips a sentence that holds it.
_RESERVED = "\u2585"
_SAFE_CHARS = MAX_SENTENCE_BYTES // 4
_SHORT_PART = re.compile(rf".{{1,{_SAFE_CHARS}}}(?= |\Z)|.{{{_SAFE_CHARS}}}", re.DOTALL)


def leading_sentences(texts: Iterable[str], maxchars: int) -> list[bytes]:
    """The first `maxchars` characters. Nothing past them is read."""
    sentences: list[bytes] = []
    room, empty = maxchars, 0
    for text in texts:
        text = text[:room].replace(_RESERVED, " ")
        room -= len(text)
        empty += not text
        try:
            sentence = text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"the text {text[:60]!r} is not valid Unicode at position {error.start}") from error
        if len(sentence) > MAX_SENTENCE_BYTES:
            sentences += [part.encode() for part in _SHORT_PART.findall(text)]
        elif sentence:
            sentences.append(sentence)
        # An endless source of empty texts must end too.
        if not room or empty > maxchars:
            break
    if not any(map(bytes.strip, sentences)):
        raise InputError("the data set has no text to train on")
    return sentences
