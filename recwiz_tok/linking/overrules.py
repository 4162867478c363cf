"""Where the words speak for themselves, whatever the network makes of their context."""

import numpy as np

from recwiz_tok.linking.codes import CodeTable
from recwiz_tok.linking.forms import Forms
from recwiz_tok.linking.lexicon import (
    BREAKS,
    CAPITAL,
    CAPITALS,
    FUNCTION,
    FUNCTION_RARITY,
    GIVEN_NAME,
    LOWER,
    MARK,
    NUMBERS,
    PROPER,
    RARITY,
    RESPELT,
    SPELLING,
    UNSPACED,
    WORDS,
    WRITING,
)
from recwiz_tok.linking.model import BASE, Model
from recwiz_tok.linking.model_numbers import TIERS
from recwiz_tok.linking.name_forms import FULL, KEY, MODEL, SUBTITLE
from recwiz_tok.linking.phrase_levels import SEEN_IN_CHAT
from recwiz_tok.linking.spotting import SpanColumns
from recwiz_tok.linking.tokens import Tokens
from recwiz_tok.ragged import Array

# Log odds.
_LIKELY, _CERTAIN = 1.0, 4.0
# Rarities in tenths. Words that add up to a long run are no accident, and a telling one is no small talk.
_LONG_RUN, _UNUSUAL_PAIR, _UNUSUAL, _TELLING = 220, 90, 50, 37
_CUES = ("at", "called", "named")
_NEXT_TWO = np.array([[1], [2]])


class Overrules:
    def __init__(self, forms: Forms, model: Model, levels: CodeTable) -> None:
        self._forms, self._levels, self._is_tier = forms, levels, model.is_among(TIERS)
        self._is_cue, self._in = model.is_among(_CUES), model.vocabulary["in"]
        self._bracketed_year = np.array([[model.vocabulary["("]], [model.vocabulary["<year>"]]])

    def apply(self, odds: Array, tokens: Tokens, spans: SpanColumns) -> None:
        kind, more = spans.spelling["kind"], spans.counts - spans.spelling["counts"]
        is_exact = (more[:, SPELLING] == 0) & (more[:, BREAKS] <= 0) & (tokens.shape[spans.first] != UNSPACED)
        is_dated = self._forms.years[spans.spelling["form"]] > 0
        is_certain = is_exact & (spans.counts[:, RARITY] >= _LONG_RUN)
        # The year itself is checked when the entity is chosen.
        has_year = (tokens.word.take(spans.last + _NEXT_TWO, mode="clip") == self._bracketed_year).all(axis=0)
        is_certain |= has_year & (kind < SUBTITLE) & is_dated
        least = np.where(is_certain, _CERTAIN, -np.inf)
        least[is_exact & ~is_certain & self._is_plainly_named(tokens, spans, more)] = _LIKELY
        is_overruled = odds[:, BASE] + odds[:, BASE + 1 :].clip(max=0).sum(axis=1) < least
        odds[is_overruled] = odds[is_overruled].clip(min=0)
        odds[:, BASE] = np.maximum(odds[:, BASE], least)
        # With no year to show that it is a work's, what follows a colon may be a town or a finish: "in Fremont".
        is_fragment = (kind == SUBTITLE) & ~is_dated
        is_fragment &= (tokens.shape[spans.first] == LOWER) | (tokens.word[spans.first - 1] == self._in)
        odds[is_fragment | _is_a_persons_first_name(tokens, spans), BASE] -= _CERTAIN
        if (is_code := (kind == MODEL) | (kind == KEY)).any():
            odds[is_code] = 0
            odds[is_code, BASE] = np.where(self._is_another_thing(tokens, spans, more), -2 * _CERTAIN, _CERTAIN)[
                is_code
            ]

    def _is_plainly_named(self, tokens: Tokens, spans: SpanColumns, more: Array) -> Array:
        """Exact names win, unless they are ordinary words in an ordinary place, or part of a longer name."""
        first, last, code, counts, _, spelling = spans
        words, rarity, capitals = counts[:, WORDS], counts[:, RARITY], counts[:, CAPITALS]
        before, is_capitalised, level = tokens.shape[first - 1], tokens.shape[first] == CAPITAL, self._levels[code]
        stands_alone = ((before != CAPITAL) | _is_function_word(tokens, first - 1)) & (
            tokens.shape[last + 1] != CAPITAL
        )
        is_telling = (rarity > _TELLING * np.minimum(words, 2)) & (counts[:, NUMBERS] < words)
        as_listed, is_whole = more[:, WRITING] == 0, spelling["kind"] == FULL
        # A capital tells nothing where a sentence starts, or on a word that always has one.
        is_inside = (capitals != 1) | (before < MARK)
        stands_out = is_capitalised & is_inside & ((tokens.sort(first) < PROPER) | (words > 1))
        is_phrase = as_listed & (words > 1) & ((capitals > 1) | (level < SEEN_IN_CHAT))
        is_word = as_listed & stands_out & (rarity > _UNUSUAL)
        # People and genres are not introduced as items are.
        is_no_item = ~self._forms.is_item[self._forms.rows[spelling["form"]]] & is_inside & (as_listed | (words > 1))
        # Dated works are named after all manner of things. For other names, less will do.
        is_cued = self._is_cue[tokens.word[first - 1]] & (stands_out | (is_capitalised & is_whole))
        is_unusual = is_whole & (words > 1) & (rarity > _UNUSUAL_PAIR) & (level == 0)
        is_undated = self._forms.years[spelling["form"]] == 0
        is_named = (is_whole & (is_phrase | is_word | is_no_item)) | (is_undated & (is_cued | is_unusual))
        return stands_alone & is_telling & is_named

    def _is_another_thing(self, tokens: Tokens, spans: SpanColumns, more: Array) -> Array:
        """Whether words only happen to spell a model number or a key. "at 11 30" is a time, and not the AT1130."""
        counts = spans.counts
        is_split = ~tokens.is_attached[spans.first + 1] & (spans.last > spans.first)
        is_everyday = _is_function_word(tokens, spans.first) & (tokens.shape[spans.first] <= CAPITAL)
        is_numbers = (counts[:, NUMBERS] == counts[:, WORDS]) & (more[:, NUMBERS] > 0)
        is_accident = ((is_everyday | is_numbers) & is_split) | (more[:, BREAKS] > 0) | (counts[:, RESPELT] > 0)
        return is_accident | self._is_tier[tokens.word[spans.last + 1]]


def _is_a_persons_first_name(tokens: Tokens, spans: SpanColumns) -> Array:
    """As "Judy" is in "Judy Garland"."""
    after = spans.last + 1
    has_surname = (tokens.shape[after] == CAPITAL) & (tokens.sort(after) != FUNCTION)
    return has_surname & (spans.first == spans.last) & (tokens.sort(spans.first) == GIVEN_NAME)


def _is_function_word(tokens: Tokens, token: Array) -> Array:
    return tokens.records["counts"][token, RARITY] < FUNCTION_RARITY
