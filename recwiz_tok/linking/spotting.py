"""The runs of a text's words that spell a name, and may be a mention of it."""

from typing import NamedTuple

import numpy as np

from recwiz_tok.linking.index import IS_A_NAME, NameIndex, spelt_codes
from recwiz_tok.linking.lexicon import BREAKS, NUMBERS, PLURALS, RARITY, RESPELT, UNSPACED, WORDS
from recwiz_tok.linking.name_forms import KEY, MODEL
from recwiz_tok.linking.tokens import Tokens
from recwiz_tok.ragged import Array

# In words. Each round of the search looks twice as far ahead as the last.
_FIRST_REACH, _MAX_REACH = 4, 100
# In tenths. A word that is rarer than this is the same name in the singular and the plural.
_RARE = 55


class SpanColumns(NamedTuple):
    """Columns. `counts` are of the text's tokens, and `spelling` is the record of the name's that fits them best."""

    first: Array
    last: Array
    code: Array
    counts: Array
    group: Array
    spelling: Array

    def take(self, rows: Array) -> "SpanColumns":
        return SpanColumns(*(column.take(rows, axis=0) for column in self))


def runs_like_names(tokens: Tokens, index: NameIndex) -> tuple[Array, Array]:
    """The first and last token of each run that may spell a name: leftmost first, and then longest first."""
    keyed, found = tokens.keyed, []
    starts, steps = np.arange(len(keyed)), np.arange(_FIRST_REACH)
    while len(starts) and steps[0] < _MAX_REACH:
        first, last = keyed[starts], keyed.take(starts + steps[:, None], mode="clip")
        marks = index.marks[index.slots(tokens.codes(first, last))] * (last < keyed[-1])
        step, start = (marks == IS_A_NAME).nonzero()
        found.append((first[start], last[step, start]))
        # The text may split a word that the name has whole, so one step that begins no name does not end the search.
        starts = starts[(marks[-1] | marks[-2]) > 0]
        steps = steps[-1] + 1 + np.arange(2 * len(steps))
    first, last = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(first * len(tokens.word) - last)
    return first[order], last[order]


def spans_of(tokens: Tokens, index: NameIndex, first: Array, last: Array) -> SpanColumns:
    """Those of the runs that do spell a name."""
    code = tokens.codes(first, last)
    group = index.groups[code]
    rows = (group >= 0).nonzero()[0]
    first, last, code, group = first[rows], last[rows], code[rows], group[rows]
    counts = tokens.counts(first, last)
    exact = index.by_spelling[spelt_codes(code, counts)]
    spelling = index.spellings.take(np.where(exact >= 0, exact, index.group_starts[group]))
    more = counts - spelling["counts"]
    is_wrong = tokens.is_glued[first] | tokens.is_glued[last + 1]
    # "3:00" is not 300, but a model number may be spaced in any way.
    is_wrong |= (more[:, NUMBERS] != 0) & (spelling["kind"] != MODEL) & (spelling["kind"] != KEY)
    is_wrong |= (more[:, PLURALS] != 0) & (counts[:, WORDS] == 1) & (counts[:, RARITY] < _RARE)
    # It takes the other words of a name to vouch for one with two slips.
    is_wrong |= (counts[:, RESPELT] > 1) & (counts[:, WORDS] == 1)
    is_wrong |= (more[:, BREAKS] > 0) & (np.maximum(tokens.shape[first], tokens.shape[last]) == UNSPACED)
    return SpanColumns(first, last, code, counts, group, spelling).take((~is_wrong).nonzero()[0])
