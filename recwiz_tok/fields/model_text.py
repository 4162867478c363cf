"""A corpus as the model will see it: typed special tokens are guarded, and items are in the recipe's style."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from recwiz_tok.data import markup
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.roles import ASSISTANT
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.encoding.tags import Parsed
from recwiz_tok.ragged import lengths_of, offsets_of, owners


def edit(corpus: Corpus, turns: Iterable[int], change: Callable[[str], str]) -> Corpus:
    """Change the text of these turns stretch by stretch, so that spans stay true."""
    texts, offsets = list(corpus.texts), corpus.mention_offsets
    starts, ends = corpus.starts.copy(), corpus.ends.copy()
    for turn in turns:
        placed = offsets[turn] + np.flatnonzero(starts[offsets[turn] : offsets[turn + 1]] >= 0)
        spans = zip(starts[placed].tolist(), ends[placed].tolist(), strict=True)
        parts = list(map(change, markup.cut(texts[turn], spans)))
        texts[turn], bounds = "".join(parts), offsets_of(lengths_of(parts))
        starts[placed], ends[placed] = bounds[1:-1:2], bounds[2:-1:2]
    return replace(corpus, texts=texts, starts=starts, ends=ends)


def write_items(corpus: Corpus, spell: Callable[[int], str], *, keeps_user_words: bool = False) -> Corpus:
    """Put `spell(id)` in place of the words of each item that has a span."""
    placed = corpus.starts >= 0
    turn = owners(corpus.mention_offsets)
    chosen = np.flatnonzero(placed & corpus.is_item & ((corpus.roles[turn] == ASSISTANT) | (not keeps_user_words)))
    items, which = np.unique(corpus.entity_ids[chosen], return_inverse=True)
    spellings = list(map(spell, items.tolist()))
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


def guarded(corpus: Corpus, engine: Engine) -> Corpus:
    corpus = replace(corpus, system_prompts=[prompt and engine.guard(prompt) for prompt in corpus.system_prompts])
    risky = engine.guard.rows_to_guard(corpus.texts)
    return edit(corpus, risky, engine.guard) if risky else corpus


def styled(corpus: Corpus, engine: Engine) -> Corpus:
    items = engine.tags.items
    if items.items.style == "text":
        return corpus
    return write_items(corpus, items.markup, keeps_user_words=items.items.keeps_user_words)


def tagged_turns(corpus: Corpus, engine: Engine) -> list[str]:
    """Each turn as tagged text, for hooks. They see the words as typed, unless those would read as markup."""
    id_of, tagged = engine.catalog.id_of, list(corpus.texts)
    risky = set(engine.guard.rows_to_guard(corpus.texts))
    for number in risky.union(owners(corpus.mention_offsets).tolist()):
        _, text, mentions, *_ = corpus.turn(number)
        spans = [(m.start, m.end) if m.start is not None and m.end else (len(text),) * 2 for m in mentions]
        parts = markup.cut(text, spans)
        named = zip(parts[1::2], mentions, strict=True)
        pins = [None if id_of(words.strip(" ")) == m.entity_id else m.entity_id for words, m in named]
        protect = engine.guard.if_needed(text) if number in risky else str
        tagged[number] = markup.write(list(map(protect, parts)), pins)
    return tagged


def with_parsed(corpus: Corpus, parsed: Parsed) -> Corpus:
    """The corpus with these texts and mentions in place of its own."""
    offsets = parsed.entities.offsets
    spans = np.full((offsets[-1], 2), -1)
    if parsed.parts is not None:
        is_placed = np.array([parts is not None for parts in parsed.parts], bool)[owners(offsets)]
        found = [span for parts in parsed.parts if parts and len(parts) > 1 for span in markup.mention_ranges(parts)]
        spans[is_placed] = np.array(found, np.int64).reshape(-1, 2)
        spans[spans[:, 0] == spans[:, 1]] = -1
    return corpus.with_mentions(
        texts=parsed.texts,
        mention_offsets=offsets,
        starts=spans[:, 0],
        ends=spans[:, 1],
        entity_ids=parsed.entities.values,
        confidences=np.ones(len(spans)),
        unknown=corpus.unknown + Counter(name for _, name in parsed.unknown),
    )
