"""How ordinary a phrase is: 0 for one that is never an everyday expression, up to `LEVELS` - 1."""

import re
from collections.abc import Iterable
from functools import cache

import numpy as np

from recwiz_tok.linking.codes import CodeTable, codes_of
from recwiz_tok.linking.lexicon import words_by_rarity
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.words import is_unspaced
from recwiz_tok.ragged import Array

LEVELS = 12
# The levels below this are for pairs of words that go together in English at large.
SEEN_IN_CHAT = 4
# Where a language is written without spaces, its dictionary says which runs of characters are ordinary words.
_SCRIPTS = {"zh": "[\u3400-\u9fff]", "ja": "[\u3041-\u30fc]", "ko": "[\uac00-\ud7a3]"}
_RAREST_IN_DICTIONARY = 7.0


def phrase_levels(model: Model, names: Iterable[str]) -> CodeTable:
    """The levels of English phrases, and of words in the scripts that these names have."""
    text = "".join(name for name in names if not name.isascii())
    return _table(model, *(language for language, script in _SCRIPTS.items() if re.search(script, text)))


@cache
def _table(model: Model, *languages: str) -> CodeTable:
    codes, levels = zip(_english(model), *map(_dictionary, languages), strict=True)
    return CodeTable(np.concatenate(codes), np.concatenate(levels), missing=0)


@cache
def _english(model: Model) -> tuple[Array, Array]:
    return codes_of(model.phrases), model.phrase_levels


@cache
def _dictionary(language: str) -> tuple[Array, Array]:
    levels = {
        word: min(int((_RAREST_IN_DICTIONARY - rarity) * 2) + 1, LEVELS - 1)
        for rarity, words in words_by_rarity(language)
        if rarity < _RAREST_IN_DICTIONARY
        for word in filter(is_unspaced, words)
    }
    return codes_of(levels), np.fromiter(levels.values(), np.int8)
