"""The word of a catalogue that a misspelt word is meant to be."""

from collections import defaultdict
from collections.abc import Iterable

from rapidfuzz import process
from rapidfuzz.distance import OSA

from recwiz_tok.linking.words import keys_of

# Bounds the work of one search, whatever the catalogue's size.
_MAX_COMPARED = 2_000


def allowed_slips(key: str, *, two_from: int = 12) -> int:
    return 0 if len(key) < 5 or len(key) > 100 else 1 if len(key) < two_from else 2


class Respeller:
    def __init__(self, names: Iterable[str]) -> None:
        self.known = set(keys_of(" ".join(set(" ".join(names).split()))))
        self._alike: dict[tuple[str, int], list[str]] = defaultdict(list)
        for key in sorted(filter(str.isalpha, self.known)):
            self._alike[key[0], len(key)].append(key)

    def nearest(self, key: str) -> str | None:
        """The known key that is fewest slips away. It begins with the same letter."""
        if not (slips := allowed_slips(key, two_from=7)) or not key.isalpha():
            return None
        pool = []
        for length in (len(key), len(key) + 1, len(key) - 1):
            pool += self._alike.get((key[0], length), [])[:_MAX_COMPARED]
        found = process.extractOne(key, pool, scorer=OSA.distance, score_cutoff=slips)
        return found[0] if found else None
