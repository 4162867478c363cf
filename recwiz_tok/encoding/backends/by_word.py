"""Encoding each distinct word once, for tokenizers that never look across a space."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np

from recwiz_tok.encoding.backends.base import Encoder, Route, encode_apart
from recwiz_tok.encoding.backends.reference import ReferenceEncoder
from recwiz_tok.ragged import Ragged, lengths_of, offsets_of

# SentencePiece's normaliser reads whole graphemes, and a space can be part of one. These never join a space:
# Latin, Greek, Cyrillic, punctuation, CJK, Hangul and most emoji.
_ALONE = "\x00-\u02ff\u0370-\u0482\u2010-\u205f\u3001-\u3029\u3041-\u3096\u30a0-\ud7a3\U0001f400-\U0001faff"
_MAY_JOIN_A_SPACE = re.compile(f"[^{_ALONE}](?: |$|(?<![^ ].))")
_WORTH_IT = 4000


class WordEncoder(Encoder):
    def __init__(self, backend: ReferenceEncoder, *, reads_graphemes: bool) -> None:
        self._backend = backend
        self._reads_graphemes = reads_graphemes

    def encode(self, texts: Sequence[str]) -> Ragged:
        return self._run(texts, located=False)

    def locate(self, texts: Sequence[str]) -> Ragged:
        return self._run(texts, located=True)

    def _run(self, texts: Sequence[str], *, located: bool) -> Ragged:
        whole = self._backend.locate if located else self._backend.encode
        if sum(map(len, texts)) < _WORTH_IT:
            return whole(texts)
        rows = []
        if self._reads_graphemes:
            rows = [row for row, text in enumerate(texts) if not text.isascii() and _MAY_JOIN_A_SPACE.search(text)]
        return encode_apart(texts, partial(self._by_word, located=located), Route(rows, whole))

    def _by_word(self, texts: Sequence[str], *, located: bool) -> Ragged:
        words = " ".join(texts).split(" ")
        numbers: dict[str, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(numbers.__getitem__, words), np.int64, len(words))
        distinct = list(numbers)
        tokens = self._backend.encode_words(distinct, located=located).take(codes)
        word_starts = offsets_of(lengths_of(distinct)[codes] + 1)
        text_starts = offsets_of(lengths_of(texts) + 1)
        first_words = np.searchsorted(word_starts, text_starts)
        if located:
            in_text = word_starts[:-1] - np.repeat(text_starts[:-1], np.diff(first_words))
            tokens.values[:, 1:] += np.repeat(in_text, tokens.lengths)[:, None]
        return Ragged(tokens.values, tokens.offsets[first_words])
