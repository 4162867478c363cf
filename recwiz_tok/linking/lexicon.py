"""What is known about a word before its context is seen."""

from functools import cache
from typing import NamedTuple

from recwiz_tok.caches import Memo
from recwiz_tok.errors import InputError
from recwiz_tok.linking.index import NameIndex
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.words import fold, is_unspaced, word_key

LOWER, CAPITAL, UPPER, DIGITS, CASELESS = "x", "X", "U", "9", "-"
# Rarity is -log10 of a word's share of running text: 1.3 for "the", 4 for "comedy", 6 for "inception".
UNHEARD_OF = 8.5
MAYBE_MISSPELT = 6.2

# The scorer learns from talk about films. These let the same cues serve for books, music and products.
_CUE_GROUPS = {
    "movie": "film flick book novel album song game product model title",
    "movies": "films flicks books novels albums songs games products models titles",
    "watch": "rewatch buy order stream",
    "watched": "rewatched bought ordered streamed finished wrote authored",
    "seen": "read",
    "watching": "rewatching reading buying using",
    "directed": "written published",
    "actor": "actress author writer singer",
    "favorite": "favourite fav fave",
}
_CUES = {word: cue for cue, words in _CUE_GROUPS.items() for word in words.split()}


class Word(NamedTuple):
    key: str
    folded: str
    cue: str
    # The feature that it adds to spans nearby.
    topic: str
    shape: str
    # "given" name, other "proper" word, "rare" word, "common" word or "function" word.
    sort: str
    rarity: float
    respelt: bool


@cache
def rarities(language: str) -> dict[str, float]:
    import wordfreq  # Slow to import, and a linker may never be used.

    if language not in (known := wordfreq.available_languages()):
        raise InputError(f"there are no word frequencies for {language!r}; choose from {', '.join(sorted(known))}")
    table: dict[str, float] = {}
    for centibels, words in reversed(list(enumerate(wordfreq.read_cBpack(known[language])))):
        table.update(dict.fromkeys(map(fold, words), centibels / 100))
    return table


class Lexicon:
    def __init__(self, index: NameIndex, model: Model, language: str) -> None:
        self._index, self._model = index, model
        self._rarities = rarities(language)
        self.words = Memo(self._describe)

    def _describe(self, written: str) -> Word:
        folded = fold(written)
        key = word_key(folded)
        rarity = self._rarities.get(folded, UNHEARD_OF)
        cue = _CUES.get(folded, folded)
        if written.islower():
            shape = LOWER
        elif written[0].isdigit():
            shape, rarity = DIGITS, min(2.0 + len(written), 5.0)
            cue = "<year>" if len(written) == 4 else "1" if written == "1" else "<number>"
        elif written.isupper():
            shape = UPPER if len(written) > 1 else LOWER if written == "I" else CAPITAL
        elif written.lower() != written:
            shape = LOWER if folded.startswith("i'") else CAPITAL
        else:
            shape, rarity = (CASELESS, rarity) if written[0].isalpha() or is_unspaced(written) else (LOWER, 2.0)
        if folded in self._model.given_names:
            sort = "given"
        elif folded in self._model.proper_words:
            sort = "proper"
        else:
            sort = "function" if rarity < 3 else "common" if rarity < 5.7 else "rare"
        topic = f"near {cue if shape != CAPITAL or sort in ('function', 'common') else sort.upper()}"
        if rarity >= MAYBE_MISSPELT and key not in self._index.vocabulary and not self._index.begins_a_key(key):
            for meant in self._index.near_words(key)[:1]:
                rarity = self._rarities.get(meant, UNHEARD_OF)
                return Word(meant, folded, cue, topic, shape, sort, rarity, True)
        return Word(key, folded, cue, topic, shape, sort, rarity, False)

    def phrase_rarity(self, phrase: str) -> float:
        """Of characters from a script without spaces, read as one word."""
        languages = ("ko",) if "\uac00" <= phrase[0] <= "\ud7a3" else ("zh", "ja") if phrase[0] >= "\u3005" else ()
        tables = [self._rarities, *map(rarities, languages)]
        return min(table.get(phrase, UNHEARD_OF) for table in tables)
