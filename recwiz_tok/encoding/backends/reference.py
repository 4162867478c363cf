"""The `tokenizers` library as an encoder: it serves every configuration, and is the oracle for the others."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from recwiz_tok.encoding.backends.base import TOKEN, Encoder
from recwiz_tok.encoding.packed_text import utf8
from recwiz_tok.ragged import Array, Ragged


class ReferenceEncoder(Encoder):
    def __init__(self, definition: Callable[[], str]) -> None:
        self._definition = definition

    @cached_property
    def _tokenizer(self) -> Any:
        # A private instance: the wrapped tokenizer's own holds the padding and truncation of its last call.
        return Tokenizer.from_str(self._definition())

    def _run(self, inputs: Sequence[Any], *, located: bool, words: bool = False) -> tuple[Ragged, list[Any]]:
        call = self._tokenizer.encode_batch if located or words else self._tokenizer.encode_batch_fast
        try:
            encodings = call(list(inputs), add_special_tokens=False, is_pretokenized=words)
        except (TypeError, UnicodeError):
            utf8(["".join(text) for text in inputs])
            raise
        rows = Ragged.from_rows([encoding.ids for encoding in encodings], TOKEN)
        if located:
            bounds = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
            spans = np.fromiter(bounds, np.int64, 2 * len(rows.values)).reshape(-1, 2)
            rows = Ragged(np.column_stack([rows.values, spans]), rows.offsets)
        return rows, encodings

    def encode(self, texts: Sequence[str]) -> Ragged:
        return self._run(texts, located=False)[0]

    def locate(self, texts: Sequence[str]) -> Ragged:
        return self._run(texts, located=True)[0]

    def encode_words(self, words: list[str], *, located: bool) -> Ragged:
        """A row for each word. Many words share a call, whose fixed cost exceeds a word's."""
        starts = range(0, len(words), 512)
        rows, encodings = self._run([words[at : at + 512] for at in starts], located=located, words=True)
        word_of_token: Array = Ragged.from_rows([encoding.word_ids for encoding in encodings]).values
        word_of_token += np.repeat(starts, rows.lengths)
        return Ragged(rows.values, np.searchsorted(word_of_token, np.arange(len(words) + 1)))
