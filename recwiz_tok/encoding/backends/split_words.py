"""Words that a file has already split go to a word table as they are, past the tokenizer's own rules."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from recwiz_tok.caches import Memo
from recwiz_tok.data.markup import SPLIT, WORD_GAP, unescape
from recwiz_tok.encoding.backends.base import TOKEN, Encoder, Route, encode_apart
from recwiz_tok.encoding.definition import Definition
from recwiz_tok.encoding.guard import any_marked
from recwiz_tok.ragged import Ragged, lengths_of, offsets_of, owners


class SplitWordsEncoder(Encoder):
    """Between two SPLIT marks, each word is one look-up. All other text goes to `usual`."""

    def __init__(self, usual: Encoder, config: Definition) -> None:
        self._usual, self._config, self._ids = usual, config, Memo(self._look_up)

    def _look_up(self, guarded: str) -> int:
        config, word = self._config, unescape(guarded)
        if word == guarded and word in config.added:
            return config.added[word].id
        word = config.normalize(word) if config.normalize else word
        is_known = word in config.vocabulary and word not in config.added
        return config.vocabulary[word if is_known else config.model("unk_token")]

    def encode(self, texts: Sequence[str]) -> Ragged:
        return self._run(texts, located=False) if any_marked(texts, SPLIT) else self._usual.encode(texts)

    def locate(self, texts: Sequence[str]) -> Ragged:
        return self._run(texts, located=True) if any_marked(texts, SPLIT) else self._usual.locate(texts)

    def _run(self, texts: Sequence[str], *, located: bool) -> Ragged:
        parts = [text.split(SPLIT) for text in texts]
        pieces, bounds = list(chain.from_iterable(parts)), offsets_of(lengths_of(parts))
        first_piece = bounds[owners(bounds)]
        inside = np.flatnonzero((np.arange(len(pieces)) - first_piece) % 2).tolist()
        usual = self._usual.locate if located else self._usual.encode
        rows = encode_apart(pieces, usual, Route(inside, partial(self._by_word, located=located)))
        if located:
            starts = offsets_of(lengths_of(pieces) + len(SPLIT))
            rows.values[:, 1:] += (starts[:-1] - starts[first_piece])[owners(rows.offsets), None]
        return Ragged(rows.values, rows.offsets[bounds])

    def _by_word(self, pieces: Sequence[str], *, located: bool) -> Ragged:
        split = [piece.split(WORD_GAP) for piece in pieces]
        words, bounds = list(chain.from_iterable(split)), offsets_of(lengths_of(split))
        ids = np.fromiter(map(self._ids.__getitem__, words), TOKEN, len(words))
        if not located:
            return Ragged(ids, bounds)
        lengths = lengths_of(words)
        places = offsets_of(lengths + len(WORD_GAP))
        starts = places[:-1] - places[bounds[owners(bounds)]]
        return Ragged(np.column_stack([ids, starts, starts + lengths]), bounds)
