"""Scripts: corpora whose text is ready to encode. Typed specials are guarded, and items are in the recipe's style."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from recwiz_tok.corpus import Corpus
from recwiz_tok.engine import Engine
from recwiz_tok.engine.scan import Untagged
from recwiz_tok.joined import BETWEEN
from recwiz_tok.markup import GUARD
from recwiz_tok.ragged import Array, Ragged, lengths_of, offsets_of, owners

# Small and full-width punctuation, which a normaliser can turn into the start of a special token.
_COMPATIBILITY_FORMS = [chr(code) for code in range(0xFE10, 0xFF66)]
_RUN = 1024


def edit(
    corpus: Corpus,
    turns: Iterable[int],
    words: Callable[[str], str] = str,
    mention: Callable[[str, int], str] = lambda words, _: words,
) -> Corpus:
    """Rewrite these turns, keeping spans true: `words` maps every stretch of text, then `mention` each mention."""
    texts, offsets = list(corpus.texts), corpus.mention_offsets.tolist()
    starts, ends, ids = corpus.starts.tolist(), corpus.ends.tolist(), corpus.entity_ids.tolist()
    for turn in turns:
        parts: list[str] = []
        old, done, size = texts[turn], 0, 0
        for at in range(offsets[turn], offsets[turn + 1]):
            if starts[at] >= 0:
                gap, name = words(old[done : starts[at]]), mention(words(old[starts[at] : ends[at]]), ids[at])
                parts += (gap, name)
                done, starts[at] = ends[at], size + len(gap)
                size = ends[at] = starts[at] + len(name)
        texts[turn] = "".join(parts) + words(old[done:])
    return replace(corpus, texts=texts, starts=np.array(starts, np.int64), ends=np.array(ends, np.int64))


def containing(texts: Sequence[str], needles: Iterable[str]) -> list[int]:
    """The rows that hold any of the needles."""
    joined = "".join(texts)
    return sorted({row for needle in needles if needle in joined for row, text in enumerate(texts) if needle in text})


def from_corpus(corpus: Corpus, engine: Engine) -> Corpus:
    openers = {"<", GUARD[0]}.union(*(stream.controls.openers for stream in engine.streams))
    openers.update(form for form in _COMPATIBILITY_FORMS if unicodedata.normalize("NFKC", form)[0] in openers)
    opener = re.compile(f"[{re.escape(''.join(sorted(openers)))}]")

    def guard(text: str) -> str:
        return opener.sub(rf"\g<0>{GUARD}", text)

    corpus = replace(corpus, system_prompts=[prompt and guard(prompt) for prompt in corpus.system_prompts])
    if risky := containing(corpus.texts, openers):
        corpus = edit(corpus, risky, words=guard)
    if engine.tags.items.items.style != "text":
        corpus = edit(corpus, np.flatnonzero(np.diff(corpus.mention_offsets)).tolist(), mention=engine.tags.items.write)
    return corpus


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
        parsed = [engine.tags.parse(t, where, unknown) for t, where in zip(tagged, _turn_names(dialogues), strict=True)]
        texts, mentions = [text for text, _ in parsed], [found for _, found in parsed]
        entities = Ragged.from_rows([[mention.entity_id for mention in found] for found in mentions])
        places = np.array([(-1, -1) if m.end is None else m[:2] for m in chain.from_iterable(mentions)], np.int64)
        places = places.reshape(-1, 2)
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


def token_spans(located: Ragged, text_lengths: Array, rows: Array, starts: Array, ends: Array) -> Array:
    """[n, 2]: the run of `located.values` that overlaps each character range of its row; -1 for a start of -1."""
    bases = offsets_of(text_lengths + 1)
    shift = bases[owners(located.offsets)]
    first = np.searchsorted(np.maximum.accumulate(located.values[:, 2] + shift), bases[rows] + starts, "right")
    end = np.searchsorted(np.maximum.accumulate(located.values[:, 1] + shift), bases[rows] + ends, "left")
    return np.where((starts < 0)[:, None], -1, np.column_stack([first, np.maximum(first, end)]))
