"""A corpus for the recipes that read only what was said, which must give the same with and without tool messages."""

from dataclasses import replace

import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.roles import USER
from recwiz_tok.ragged import Array, lengths_of, offsets_of


def without_silent_turns(corpus: Corpus) -> tuple[Corpus, Array]:
    """The corpus without the turns in which the assistant only used tools, and each remaining turn's old number."""
    has_log = np.array([logged is not None for logged in corpus.logged], bool)
    is_silent = (
        has_log & (corpus.roles != USER) & (lengths_of(corpus.texts) == 0) & (np.diff(corpus.mention_offsets) == 0)
    )
    # As the user's, such a turn adds no text, and joins the turns on both sides of it.
    roles = np.where(is_silent, USER, corpus.roles).astype(np.int8)
    speech = replace(corpus, roles=roles, logged=[None] * corpus.num_turns)
    opens = speech.opens_a_run()[:-1]
    numbers = np.flatnonzero(opens)
    # A merged turn is known by the last of its parts that spoke.
    spoke = np.flatnonzero(~is_silent)
    numbers[offsets_of(opens)[1:][spoke] - 1] = spoke
    return speech.merged(), numbers
