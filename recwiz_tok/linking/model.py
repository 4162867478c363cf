"""What the scorer has learned: a network with one hidden layer. benchmarks/train_linker.py writes it."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from recwiz_tok.ragged import Array

MODEL_FILE = Path(__file__).with_name("model.npz")
# The network gives log odds, and what to add to them in each of these states of the dialogue.
OUTPUTS = BASE, IF_REPEATED, IF_LISTED, AFTER_LOWER_CASE, AFTER_CAPITALS = range(5)
# Weights are whole multiples of one over this. Sums are then exact, whatever else is scored in the same batch.
SCALE = 128
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Model:
    credit: str
    # The vocabulary. Word 0 stands for all others.
    words: list[str]
    given_names: frozenset[str]
    # Words that English usually capitalises.
    proper_words: frozenset[str]
    # The keys of phrases, and how often chat uses each in its ordinary sense. A level is twice the last.
    phrases: list[str]
    phrase_levels: Array
    word_vectors: Array
    # For each place round a span, the matrix from a word's vector to the hidden layer.
    place_weights: Array
    # For each value of each feature, what it adds to the hidden layer.
    feature_weights: Array
    output_weights: Array

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}

    def is_among(self, words: Iterable[str]) -> Array:
        """For each word of the vocabulary, whether it is one of these."""
        known = [self.vocabulary[word] for word in words if word in self.vocabulary]
        return np.bincount(known, minlength=len(self.words)) > 0

    @cached_property
    def _hidden_weights(self) -> Array:
        """A row for each word in each place, and then the features' rows."""
        by_place = self.word_vectors.astype(np.float32) @ self.place_weights.astype(np.float32)
        by_word = np.rint(by_place / SCALE).astype(np.int16).reshape(-1, by_place.shape[-1])
        return np.concatenate([by_word, self.feature_weights])

    def odds(self, words: Array, features: Array) -> Array:
        """The `OUTPUTS` of each span. Its words and features are a column of each argument."""
        starts = np.arange(len(words) + 1)[:, None] * len(self.words)
        rows = np.concatenate([words + starts[:-1], features + starts[-1]])
        hidden = np.empty((rows.shape[1], len(self.output_weights)))
        for at in range(0, len(hidden), _ROWS_AT_ONCE):
            part = slice(at, at + _ROWS_AT_ONCE)
            hidden[part] = self._hidden_weights.take(rows[:, part], axis=0).sum(axis=0, dtype=np.int16)
        return np.maximum(hidden, 0) @ self.output_weights / SCALE**2

    def save(self, path: Path) -> None:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        values = {name: sorted(value) if isinstance(value, frozenset) else value for name, value in values.items()}
        np.savez_compressed(path, **values)

    @classmethod
    def load(cls, path: Path) -> "Model":
        with np.load(path) as saved:
            values = {name: array.tolist() if array.dtype.kind == "U" else array for name, array in saved.items()}
        given_names, proper_words = (frozenset(values.pop(name)) for name in ("given_names", "proper_words"))
        return cls(given_names=given_names, proper_words=proper_words, **values)


@cache
def trained_model() -> Model:
    return Model.load(MODEL_FILE)
