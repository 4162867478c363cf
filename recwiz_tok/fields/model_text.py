"""Scripts: corpora whose text is ready to encode. Typed specials are guarded, and items are in the recipe's style."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.markup import GUARD, guarded, mention_ranges
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.packed_text import BETWEEN
from recwiz_tok.encoding.tag_scan import Untagged
from recwiz_tok.ragged import Array, Ragged, lengths_of, offsets_of, owners

# Small and full-width punctuation, which a normaliser can turn into the start of a special token.
_COMPATIBILITY_FORMS = [chr(code) for code in range(0xFE10, 0xFF66)]
_RUN = 1024


def edit(corpus: Corpus, turns: Iterable[int], change: Callable[[str], str]) -> Corpus:
    """Change the text of these turns stretch by stretch, so that spans stay true."""
    texts, offsets = list(corpus.texts), corpus.mention_offsets
    starts, ends = corpus.starts.copy(), corpus.ends.copy()
    for turn in turns:
        placed = offsets[turn] + np.flatnonzero(starts[offsets[turn] : offsets[turn + 1]] >= 0)
        cuts = [0, *np.column_stack([starts[placed], ends[placed]]).ravel().tolist(), len(texts[turn])]
        parts = [change(texts[turn][start:end]) for start, end in pairwise(cuts)]
        texts[turn], bounds = "".join(parts), offsets_of(lengths_of(parts))
        starts[placed], ends[placed] = bounds[1:-1:2], bounds[2:-1:2]
    return replace(corpus, texts=texts, starts=starts, ends=ends)


def write_items(corpus: Corpus, spell: Callable[[int], str]) -> Corpus:
    """Put `spell(id)` in place of the words of each item that has a span."""
    placed = corpus.starts >= 0
    chosen = np.flatnonzero(placed & corpus.is_item)
    items, which = np.unique(corpus.entity_ids[chosen], return_inverse=True)
    spellings = list(map(spell, items.tolist()))
    turn = owners(corpus.mention_offsets)
    changed, place = np.unique(turn[chosen], return_inverse=True)
    old = list(map(corpus.texts.__getitem__, changed.tolist()))
    source, bounds = "".join(old), offsets_of(lengths_of(old))

    # All those turns are spliced as one string, and cut apart again.
    starts, ends = (positions[chosen] + bounds[place] for positions in (corpus.starts, corpus.ends))
    parts = [""] * (2 * len(chosen) + 1)
    parts[::2] = [source[a:b] for a, b in zip([0, *ends.tolist()], [*starts.tolist(), len(source)], strict=True)]
    parts[1::2] = map(spellings.__getitem__, which.tolist())
    growth = np.zeros(corpus.num_mentions, np.int64)
    growth[chosen] = lengths_of(spellings)[which] - (ends - starts)
    grown, result, texts = offsets_of(growth), "".join(parts), list(corpus.texts)
    cuts = (bounds + np.append(grown[corpus.mention_offsets[changed]], grown[-1])).tolist()
    for number, start, end in zip(changed.tolist(), cuts, cuts[1:], strict=False):
        texts[number] = result[start:end]
    shift = (grown[:-1] - grown[corpus.mention_offsets[turn]]) * placed
    return replace(corpus, texts=texts, starts=corpus.starts + shift, ends=corpus.ends + shift + growth)


def containing(texts: Sequence[str], needles: Iterable[str]) -> list[int]:
    """The rows that hold any of the needles."""
    joined = "".join(texts)
    # One character is found far more quickly than a word.
    present = [needle for needle in needles if needle[0] in joined and needle in joined]
    return sorted({row for needle in present for row, text in enumerate(texts) if needle in text})


def _openers(engine: Engine) -> set[str]:
    openers = {"<", GUARD[0]}.union(*(stream.controls.openers for stream in engine.streams))
    return openers | {form for form in _COMPATIBILITY_FORMS if unicodedata.normalize("NFKC", form)[0] in openers}


def guard_for(engine: Engine) -> Callable[[str], str]:
    """As `escape`, for the special tokens that these streams really have."""
    return partial(re.compile(f"[{re.escape(''.join(sorted(_openers(engine))))}]").sub, guarded)


def from_corpus(corpus: Corpus, engine: Engine) -> Corpus:
    guard = guard_for(engine)
    corpus = replace(corpus, system_prompts=[prompt and guard(prompt) for prompt in corpus.system_prompts])
    if risky := containing(corpus.texts, _openers(engine)):
        corpus = edit(corpus, risky, guard)
    items = engine.tags.items
    return corpus if items.items.style == "text" else write_items(corpus, items.markup)


def _turn_names(dialogues: Sequence[Sequence[str]]) -> Iterable[str]:
    return (f"dialogue {row}, turn {turn}" for row, turns in enumerate(dialogues) for turn in range(len(turns)))


def from_tagged(
    dialogues: Sequence[Sequence[str]], roles: Sequence[int] | Array, engine: Engine, *, spans: bool
) -> Corpus:
    """Tagged turns exactly as given. Where mentions lie is worked out only if `spans` are needed."""
    tagged = list(chain.from_iterable(dialogues))
    unknown: Counter[str] = Counter()
    # In runs that fit the processor's cache.
    runs = [] if spans else [engine.tags.strip_known(tagged[at : at + _RUN]) for at in range(0, len(tagged), _RUN)]
    if runs and len(stripped := [run for run in runs if run]) == len(runs):
        # Left joined: most often the next step joins them anyway.
        texts: Any = Untagged(BETWEEN.join(plain.data for plain, _ in stripped), tagged)
        entities = Ragged.concat([ids for _, ids in stripped])
        places: Array = np.full((len(entities.values), 2), -1)
    else:
        parsed = [engine.tags.split(t, where, unknown) for t, where in zip(tagged, _turn_names(dialogues), strict=True)]
        texts, entities = ["".join(parts) for parts, _ in parsed], Ragged.from_rows([ids for _, ids in parsed])
        places = np.array([pair for parts, ids in parsed if ids for pair in mention_ranges(parts)], np.int64).reshape(
            -1, 2
        )
        places[places[:, 0] == places[:, 1]] = -1
    return Corpus(
        catalog=engine.tags.catalog,
        turn_offsets=offsets_of(lengths_of(dialogues)),
        dialogue_ids=[None] * len(dialogues),
        system_prompts=[None] * len(dialogues),
        dialogue_info=[None] * len(dialogues),
        texts=texts,
        roles=np.asarray(roles, np.int8),
        turn_info=[None] * len(tagged),
        mention_offsets=entities.offsets,
        starts=places[:, 0],
        ends=places[:, 1],
        entity_ids=entities.values,
        confidences=np.ones(len(places)),
        unknown=unknown,
    )
