"""The mentions that KGSF's own code finds. Its published counts and checkpoint depend on those that it misses."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.names import dbpedia
from recwiz_tok.ragged import Array, owners

# NLTK takes the number in "@123. and" for an ordinal, and leaves the stop on it.
_JOINED_STOP = re.compile(r"\. +[a-z;:,.!?]")


def found_by_kgsf(corpus: Corpus, notes: Counter[str]) -> Array:
    """A mask of the mentions. `notes` counts the others."""
    catalog, ids = corpus.catalog, corpus.entity_ids
    linked = [*catalog.outside_ids.get("dbpedia", {}).values()]
    linked += [entity_id for entity_id in np.unique(ids).tolist() if dbpedia(catalog.name(entity_id))]
    has_uri = np.isin(ids, linked)
    places = zip(owners(corpus.mention_offsets).tolist(), corpus.ends.tolist(), strict=True)
    joined = np.array([end > 0 and bool(_JOINED_STOP.match(corpus.texts[turn], end)) for turn, end in places], bool)
    joined &= has_uri & corpus.is_item
    notes["dropped as in KGSF: mentions of entities with no DBpedia URI"] += int(np.count_nonzero(~has_uri))
    notes["dropped as in KGSF: mentions before a full stop in mid-sentence"] += int(np.count_nonzero(joined))
    return has_uri & ~joined


def with_only(corpus: Corpus, mentions: Array) -> Corpus:
    kept = corpus.with_ids(
        np.where(mentions, corpus.entity_ids, -1), corpus.catalog, corpus.catalog.name, corpus.is_item
    )
    return replace(kept, unknown=corpus.unknown, notes=corpus.notes)
