"""The evidence that a span names an entity, as the scorer's inputs. No feature names an entity or a domain."""

from typing import NamedTuple

import numpy as np

from recwiz_tok.linking.codes import CodeTable
from recwiz_tok.linking.forms import FORM_ARTICLES
from recwiz_tok.linking.index import NameIndex
from recwiz_tok.linking.lexicon import (
    BREAKS,
    CAPITALS,
    LOWER,
    PLURALS,
    RARITY,
    RESPELT,
    SHAPES,
    SORTS,
    SPELLING,
    UNCAPITALISED,
    WORDS,
    WRITING,
)
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.name_forms import KINDS
from recwiz_tok.linking.phrase_levels import LEVELS
from recwiz_tok.linking.spotting import SpanColumns
from recwiz_tok.linking.tokens import Tokens
from recwiz_tok.ragged import Array, offsets_of

# The scorer sees this many words on each side. It never sees which words the span has, so it learns no name by heart.
REACH = 5
PLACES = 2 * REACH
_STEPS = np.arange(1, REACH + 1)[:, None]
_SMALL_CATALOGUE = 100
# A phrase in lower case that chat uses this often is not worth scoring, unless one of these stands by it.
_EVERYDAY = 7
_CUES_BEFORE = ('"', "seen", "saw", "watched", "called", "named", "titled", "play", "song", "read")
_CUES_AFTER = ("(", "by")

_SHARING = ("first_word_sharing", "next_word_sharing")
_LEVELS = ("level", "level_with_previous", "level_with_next", "level_at_start", "level_at_end")
_LOOKS = ("two_before", "before", "first", "last", "after", "two_after", "turn_opening", "turn_ending")
_RARITIES = tuple(f"rarity_{token}" for token in _LOOKS[1:5])
# How many values each feature has. Larger values count as the last.
_SIZES = {
    "kind": len(KINDS),
    **dict.fromkeys(("is_dated", "is_item", "is_shared", "name_has_capitals"), 2),
    "ending": 3,
    **dict.fromkeys(("same_spelling", "same_writing", "is_respelt", "other_plurals", "is_broken"), 2),
    **dict.fromkeys(("more_words", "uncapitalised", "capitals"), 3),
    **dict.fromkeys(("words", "words_left", "turn_length", "turn_capitals", "article", *_SHARING), 9),
    **dict.fromkeys(_LEVELS, LEVELS),
    **dict.fromkeys(("rarity", *_RARITIES), 18),
    **dict.fromkeys(_LOOKS, len(SHAPES) * 2 * len(SORTS)),
}
_OFFSETS = offsets_of(list(_SIZES.values()))[:, None]
NUM_FEATURE_VALUES = _OFFSETS[-1].item()


class NetworkInputs(NamedTuple):
    """`words` and `features` have a column for each span. `opening` is its first token, or its article."""

    words: Array
    features: Array
    opening: Array


class Evidence:
    def __init__(self, index: NameIndex, model: Model, levels: CodeTable) -> None:
        self._index, self._levels = index, levels
        # An entity that is no item, such as a genre, is meant in its common sense.
        codes, rows = index.spellings["code"], index.forms.rows[index.spellings["form"]]
        everyday = np.setdiff1d(levels.codes_from(_EVERYDAY), codes[~index.forms.is_item[rows]])
        self._everyday = CodeTable(everyday, np.ones(len(everyday), np.int8), missing=0)
        self._articles = np.array([model.vocabulary.get(article, -1) for article in FORM_ARTICLES])
        self._possessive = model.vocabulary["'s"]
        self._cues_before, self._cues_after = map(model.is_among, (_CUES_BEFORE, _CUES_AFTER))

    def worth_scoring(self, tokens: Tokens, first: Array, last: Array) -> Array:
        """For each run, False if it is plainly a common phrase in its common sense."""
        is_everyday = (self._everyday[tokens.codes(first, last)] > 0) & (tokens.shape[first] == LOWER)
        is_cued = self._cues_before[tokens.word[first - 1]] | self._cues_after[tokens.word[last + 1]]
        return ~is_everyday | is_cued | (tokens.shape[last] != LOWER)

    def inputs(self, tokens: Tokens, spans: SpanColumns, text: Array) -> NetworkInputs:
        """`text` says which text each span is in. Nothing outside that text is looked at."""
        index, forms = self._index, self._index.forms
        first, last, _, counts, group, spelling = spans
        form, edge_before, edge_after = spelling["form"], tokens.edges[text], tokens.edges[text + 1]
        article = forms.articles[form]
        has_article = tokens.word[first - 1] == self._articles[article]
        # The ending of "Alice's" belongs to the name, and is no context.
        wants_ending = spelling["next_token"] == self._possessive
        has_ending = wants_ending & (tokens.word[last + 1] == self._possessive)
        opening = first - has_article
        before, after = np.maximum(opening - _STEPS, edge_before), np.minimum(last + has_ending + _STEPS, edge_after)
        words = tokens.word[np.concatenate([before, after])]

        near = np.array([before[1], before[0], first, last, after[0], after[1], edge_before + 1, edge_after - 1])
        more, outside = counts - spelling["counts"], tokens.counts(edge_before, edge_after) - counts
        firsts, lasts = (
            np.array([first, first - 1, first, first - 1, last]),
            np.array([last, last, last + 1, first, last + 1]),
        )
        # A neighbour without a key adds nothing to a phrase, and so says nothing.
        levels = self._levels[tokens.codes(firsts, lasts)] * (tokens.has_key[firsts] & tokens.has_key[lasts])
        sharing = _doublings(index.word_counts[spelling["word_codes"].T]) * (len(index.catalog) > _SMALL_CATALOGUE)
        named = {
            "kind": spelling["kind"],
            "is_dated": forms.years[form] > 0,
            "is_item": forms.is_item[forms.rows[form]],
            "is_shared": index.group_sizes[group] > 1,
            "name_has_capitals": spelling["counts"][:, CAPITALS] > 0,
            "ending": wants_ending * (1 + has_ending),
            "same_spelling": more[:, SPELLING] == 0,
            "same_writing": more[:, WRITING] == 0,
            "is_respelt": counts[:, RESPELT],
            "other_plurals": more[:, PLURALS] != 0,
            "is_broken": more[:, BREAKS] > 0,
            "more_words": np.sign(more[:, WORDS]) + 1,
            "uncapitalised": counts[:, UNCAPITALISED],
            "capitals": counts[:, CAPITALS],
            "words": counts[:, WORDS],
            "words_left": spelling["words_left"],
            "turn_length": _doublings(outside[:, WORDS]),
            "turn_capitals": np.ceil(8 * outside[:, CAPITALS] / (outside[:, WORDS] + 1)),
            "article": (article > 0) + has_article * (1 + tokens.shape[opening]),
            "rarity": counts[:, RARITY] // 12,
            **dict(zip(_SHARING, sharing, strict=True)),
            **dict(zip(_LEVELS, levels, strict=True)),
            **dict(zip(_RARITIES, tokens.records["rarity"][near[1:5]], strict=True)),
            **dict(zip(_LOOKS, tokens.records["look"][near], strict=True)),
        }
        features = np.array([named[name] for name in _SIZES], np.int64)
        return NetworkInputs(words, np.minimum(features + _OFFSETS[:-1], _OFFSETS[1:] - 1), opening)


def _doublings(counts: Array) -> Array:
    return np.frexp(counts)[1]
