"""What is known about a token before its context is seen, packed as one record of an array."""

import struct
from collections.abc import Callable
from functools import cache
from zlib import crc32

import numpy as np
from rapidfuzz.distance import OSA

from recwiz_tok.caches import Memo
from recwiz_tok.errors import InputError
from recwiz_tok.linking.codes import code_of, shifts_of
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.words import fold, is_unspaced, tokens_of, word_key

# The first four are words of scripts with spaces. An EDGE stands between texts.
SHAPES = LOWER, CAPITAL, UPPER, DIGITS, UNSPACED, MARK, EDGE, BLANK = range(8)
SORTS = FUNCTION, COMMON, RARE, PROPER, GIVEN_NAME = range(5)
EDGE_TOKEN = "\2"
# Rarity is -log10 of a word's share of running text: 1.3 for "the", 4 for "comedy", 6 for "inception".
UNHEARD_OF = 8.5
MAYBE_MISSPELT = 6.2
# In tenths, as in a token's counts. Commoner words than this are the likes of "at" and "it".
FUNCTION_RARITY = 27

# These add up over a run of tokens. Equal sums of SPELLING mean the same words, and of WRITING the same capitals too.
COUNTS = WORDS, RARITY, CAPITALS, UNCAPITALISED, NUMBERS, PLURALS, RESPELT, BREAKS, SPELLING, WRITING = range(10)
RECORD = np.dtype(
    [
        *((name, "<u8") for name in ("code", "shift", "unshift")),
        # `width` includes the blanks before the token. `word` is its number in the scorer's vocabulary.
        *((name, "<i4") for name in ("width", "size", "word", "shape", "look", "rarity")),
        ("counts", "<i4", len(COUNTS)),
    ]
)
_pack = struct.Struct(f"<3Q{6 + len(COUNTS)}i").pack
_BREAKS = frozenset(".,!?;:\n。、…")
_SAME_MARKS = (
    dict.fromkeys("“”«»„《》「」『』〈〉*`", '"') | dict.fromkeys("–—", "-") | {"‘": "'", "。": ".", "、": ","}
)


def words_by_rarity(language: str) -> list[tuple[float, list[str]]]:
    """The commonest first."""
    import wordfreq  # Slow to import, and a linker may never be used.

    if language not in (known := wordfreq.available_languages()):
        raise InputError(f"there are no word frequencies for {language!r}; choose from {', '.join(sorted(known))}")
    return [(centibels / 100, words) for centibels, words in enumerate(wordfreq.read_cBpack(known[language]))]


@cache
def rarities(language: str) -> dict[str, float]:
    table: dict[str, float] = {}
    for rarity, words in reversed(words_by_rarity(language)):
        table.update(dict.fromkeys(map(fold, words), rarity))
    return table


def vocabulary_word(folded: str) -> str:
    """The scorer knows one word for all years, one for other numbers, and one for each kind of mark."""
    if folded[:1].isdigit() and folded != "1":
        return "<year>" if len(folded) == 4 and folded[:2] in ("19", "20") else "<number>"
    return _SAME_MARKS.get(folded, folded)


class Lexicon:
    """`respell` gives the key that an unusual word's key is meant to be."""

    def __init__(self, model: Model, language: str, respell: Callable[[str], str]) -> None:
        self._model, self._rarities, self._respell = model, rarities(language), respell
        self._tokens = Memo(self._record)
        # For what stands between two spaces, the records of its tokens. Most text costs this one look-up.
        chunks = Memo(lambda chunk: b"".join(map(self._tokens.__getitem__, tokens_of(" " + chunk))))
        self.records_of = chunks.__getitem__

    def rarity(self, folded: str) -> float:
        return self._rarities.get(folded, UNHEARD_OF)

    def meant(self, folded: str) -> str:
        """The word's key, with any slip put right."""
        key = word_key(folded)
        return self._respell(key) if self.rarity(folded) >= MAYBE_MISSPELT else key

    def _record(self, token: str) -> bytes:
        written = token.strip() or token[-1]
        folded = fold(written)
        shape, word = _shape(written), self._model.vocabulary.get(vocabulary_word(folded), 0)
        look = (shape * 2 + (written == token)) * len(SORTS)
        if shape >= MARK:
            key, counts = EDGE_TOKEN * (shape == EDGE), [0] * len(COUNTS)
            counts[BREAKS] = folded[:1] in _BREAKS
            return _pack(code_of(key), *shifts_of(key), len(token), len(written), word, shape, look, 0, *counts)
        key = self.meant(folded)
        is_respelt = key != word_key(folded)
        if shape >= DIGITS:
            rarity = 3.0 if shape == UNSPACED else min(2.0 + len(written), 5.0)
        else:
            rarity = self.rarity(key if is_respelt else folded) if folded[:1].isalpha() else 2.0
        if folded in self._model.given_names:
            look += GIVEN_NAME
        elif folded in self._model.proper_words:
            look += PROPER
        else:
            look += FUNCTION if rarity < 3 else COMMON if rarity < 5.7 else RARE
        counts = [
            key != "",
            int(rarity * 10) if key else 0,
            shape in (CAPITAL, UPPER),
            shape == LOWER and rarity > 3.2,
            key[:1].isdigit(),
            word_key(folded) + "s" == folded.replace("'", "") and key != "",
            OSA.distance(key, word_key(folded)) if is_respelt else 0,
            0,
            _checksum(folded) if key else 0,
            _checksum(written) if key else 0,
        ]
        sizes = len(token), len(written)
        return _pack(code_of(key), *shifts_of(key), *sizes, word, shape, look, int(rarity * 2), *counts)


def _checksum(word: str) -> int:
    return crc32(word.encode()) >> 8


def _shape(written: str) -> int:
    if written.islower() or written in ("I", "&") or written[0] == "+" or written.startswith(("I'", "I’")):
        return LOWER
    if written.isupper():
        return UPPER if len(written) > 1 else CAPITAL
    if is_unspaced(written):
        return UNSPACED
    if written[0].isalnum():
        return DIGITS if written[0].isdigit() else LOWER if written.lower() == written else CAPITAL
    return EDGE if written == EDGE_TOKEN else BLANK if written.isspace() and written != "\n" else MARK
