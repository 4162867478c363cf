"""The texts that are most like a given one, by the runs of three letters that they share."""

from collections.abc import Sequence

import numpy as np

from recwiz_tok.linking.codes import CodeTable
from recwiz_tok.linking.words import letters_of
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners, ranges

# Bounds the work of one search, whatever the catalogue's size. The rarest trigrams are looked up first.
_MAX_POSTINGS = 200_000


class TrigramIndex:
    """A trigram weighs more the fewer texts have it."""

    def __init__(self, texts: Sequence[str]) -> None:
        grams, holders = _trigrams(texts)
        distinct, counts = np.unique(grams, return_counts=True)
        self._numbers = CodeTable(distinct, np.arange(len(distinct)), missing=-1)
        self._holders, self._offsets = holders, offsets_of(counts)
        # The last entry is for a trigram that no text has.
        self._counts = np.append(counts, 0)
        self._weights = np.log((len(texts) + 10) / self._counts.clip(min=1)) ** 2
        self._norms = np.sqrt(np.bincount(holders, self._weights[:-1].repeat(counts), len(texts)))

    def nearest(self, text: str, limit: int) -> list[tuple[int, float]]:
        """The numbers of the likest texts, best first, each with its cosine."""
        numbers = self._numbers[_trigrams([text])[0]]
        norm = np.sqrt(self._weights[numbers].sum())
        numbers = numbers[numbers >= 0]
        numbers = numbers[np.argsort(self._counts[numbers], kind="stable")]
        numbers = numbers[self._counts[numbers].cumsum() <= _MAX_POSTINGS]
        counts = self._counts[numbers]
        holders, places = np.unique(self._holders[ranges(self._offsets[numbers], counts)], return_inverse=True)
        cosines = np.bincount(places, self._weights[numbers].repeat(counts)) / self._norms[holders] / norm
        best = np.argsort(-cosines, kind="stable")[:limit]
        return list(zip(holders[best].tolist(), cosines[best].tolist(), strict=True))


def _trigrams(texts: Sequence[str]) -> tuple[Array, Array]:
    """Each text's distinct trigrams as numbers, sorted, and the text that each is from."""
    letters = list(map(letters_of, texts))
    points = np.frombuffer("".join(letters).encode("utf-32-le"), np.uint32).astype(np.uint64)
    holders = owners(offsets_of(lengths_of(letters))).astype(np.int32)
    is_inside = holders[:-2] == holders[2:]
    grams, holders = (points[:-2] << 42 | points[1:-1] << 21 | points[2:])[is_inside], holders[2:][is_inside]
    order = np.argsort(grams, kind="stable")
    grams, holders = grams[order], holders[order]
    is_new = np.ones(len(grams), bool)
    is_new[1:] = (grams[1:] != grams[:-1]) | (holders[1:] != holders[:-1])
    return grams[is_new], holders[is_new]
