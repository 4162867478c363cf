"""Many texts as one array of tokens, with running sums that describe any run of them in constant time."""

from collections.abc import Callable, Sequence

import numpy as np

from recwiz_tok.linking.lexicon import BLANK, COUNTS, DIGITS, EDGE, EDGE_TOKEN, RECORD, SORTS
from recwiz_tok.ragged import Array


class Tokens:
    """An edge token stands before each text and after the last. A run is given by its first and last token."""

    def __init__(self, texts: Sequence[str], records_of: Callable[[str], bytes]) -> None:
        joined = f" {EDGE_TOKEN} ".join(["", *texts, ""])
        if joined.count(EDGE_TOKEN) > len(texts) + 1:
            joined = f" {EDGE_TOKEN} ".join(["", *(text.replace(EDGE_TOKEN, "\1") for text in texts), ""])
        records = np.frombuffer(b"".join(map(records_of, joined[1:-1].split(" "))), RECORD)
        self._ends = records["width"].cumsum()
        if (is_blank := records["shape"] == BLANK).any():
            records, self._ends = records.compress(~is_blank), self._ends[~is_blank]
        self.records = records
        self.word, self.shape = records["word"].copy(), records["shape"].copy()
        self.edges = (self.shape == EDGE).nonzero()[0]
        # Marks and "the" have no key.
        self.has_key = records["code"] != 0
        self.keyed = self.has_key.nonzero()[0]
        self.is_attached = records["width"] == records["size"]
        # Whether the token goes on from the one before, as the 5 of "XM5" does. No name begins or ends there.
        is_spaced_word = (self.shape <= DIGITS) & self.has_key
        self.is_glued = self.is_attached & is_spaced_word
        self.is_glued[1:] &= is_spaced_word[:-1]
        self._counts = np.zeros((len(records) + 1, len(COUNTS)), np.int32)
        records["counts"].cumsum(axis=0, out=self._counts[1:])
        # The sums and products wrap round, and the differences are right all the same.
        self._unshifts = records["unshift"].cumprod() * records["shift"]
        own = records["code"] * records["shift"].cumprod() * records["unshift"]
        self._codes_through = own.cumsum()
        self._codes_before = self._codes_through - own

    def codes(self, first: Array, last: Array) -> Array:
        return (self._codes_through[last] - self._codes_before[first]) * self._unshifts[first]

    def counts(self, first: Array, last: Array) -> Array:
        """A row for each run, and a column for each of `COUNTS`."""
        return self._counts.take(last + 1, axis=0) - self._counts.take(first, axis=0)

    def sort(self, token: Array) -> Array:
        """Which of `SORTS` each word is."""
        return self.records["look"][token] % len(SORTS)

    def text_of(self, token: Array) -> Array:
        return self.edges.searchsorted(token) - 1

    def end(self, token: Array, text: Array) -> Array:
        """Where the token ends, in the characters of its text."""
        return self._ends[token] - self._ends[self.edges[text]] - 1

    def start(self, token: Array, text: Array) -> Array:
        return self.end(token, text) - self.records["size"][token]
