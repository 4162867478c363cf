"""Runs of turns as ids. Each turn is encoded once if the tokenizer allows, and a run is then a window on the turns."""

from collections.abc import Sequence
from operator import add
from typing import NamedTuple

import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.encoding.engine import Encoded
from recwiz_tok.fields.base import Job, Placed
from recwiz_tok.ragged import Array, Ragged, lengths_of, offsets_of, owners, ranges
from recwiz_tok.tensors.columns import Windows


class Runs(NamedTuple):
    """Example `i` is the turns from `first[i]` up to `end[i]`, each after its role, with separators between."""

    first: Array
    end: Array
    roles: tuple[str, str]
    separator: str


class Windowed(NamedTuple):
    # What was encoded, and a row of ids for each.
    texts: Sequence[str]
    tokens: Ragged
    windows: Windows
    # If spans were asked for: each example's mentions, as positions in `tokens.values`.
    mentions: Windows | None = None
    # If they were asked for, or a field needs them: all the mentions in `tokens`.
    placed: Placed | None = None


def _later_turns(corpus: Corpus) -> Array:
    return np.arange(corpus.num_turns) > corpus.turn_offsets[owners(corpus.turn_offsets)]


def _headed(corpus: Corpus, roles: tuple[str, str], separator: str = "") -> tuple[Sequence[str], Array]:
    """Each turn after its role and, unless it opens its dialogue, the separator; and the length of those."""
    heads = [*roles, *(separator + role for role in roles)]
    kinds = corpus.roles + 2 * _later_turns(corpus)
    texts = list(map(add, map(heads.__getitem__, kinds.tolist()), corpus.texts)) if any(heads) else corpus.texts
    return texts, lengths_of(heads)[kinds]


def _encoded(job: Job, number: int, texts: Sequence[str], form: object) -> Ragged:
    """Markers stay in `texts`, so that streams which share a pass encode each form of the dialogues once."""
    known: dict[int, Ragged] = job.once(("ids", form), dict)
    if number not in known:
        known |= job.engine.encode_untagged(texts, number)
    return known[number]


def _located(
    job: Job, number: int, texts: Sequence[str], corpus: Corpus, mentions: Array, rows: Array, shifts: Array
) -> tuple[Ragged, Placed]:
    """The texts' ids, and the tokens of mentions that lie `shifts` into these rows of them."""
    starts, ends = corpus.starts[mentions], corpus.ends[mentions]
    places = CharRanges(rows, np.where(starts < 0, -1, starts + shifts), ends + shifts)
    tokens, spans = job.stream(number).codec.encoder.encode_with_spans(texts, places)
    return tokens, Placed(mentions, spans)


def _needs_places(job: Job, number: int) -> bool:
    return job.options.return_entity_spans or number in job.placed_streams


def by_turn(job: Job, number: int, runs: Runs) -> Windowed:
    """For a tokenizer whose text may be cut before the separator; and around it, if runs start in mid-dialogue."""
    stream, corpus = job.stream(number), job.split_corpora.get(number, job.corpus)
    separator, mentions, placed = stream.rewrite(runs.separator), None, None
    between = stream.codec.ids(separator) if stream.codec.cuts_around(separator) else None
    form = runs.roles, id(corpus)
    if _needs_places(job, number):
        corpus = job.corpus_for(stream)
        texts, heads = _headed(corpus, runs.roles, separator)
        turns = owners(corpus.mention_offsets)
        tokens, placed = _located(job, number, texts, corpus, np.arange(len(turns)), turns, heads[turns])
        if job.options.return_entity_spans:
            mentions = job.latest_mentions()
            mentions = mentions.onto(placed.spans[mentions.values])
    elif between is None:
        texts = _headed(corpus, runs.roles, runs.separator)[0]
        tokens = _encoded(job, number, texts, (form, runs.separator))
    else:
        texts = job.once(form, lambda: _headed(corpus, runs.roles)[0])
        tokens = _encoded(job, number, texts, form).prefixed(between, _later_turns(corpus))
    if between is not None and not any(runs.roles):
        lead = _later_turns(corpus) * len(between)
        job.turn_tokens[number] = Windows(tokens.values, tokens.offsets[:-1] + lead, tokens.lengths - lead)
    windows = Windows.over(tokens, runs.first, runs.end)
    # A run that starts in mid-dialogue leaves out the separator before its first turn.
    skipped = (runs.first > job.examples.first) * len(between or ())
    windows = Windows(tokens.values, windows.starts + skipped, windows.lengths - skipped)
    return Windowed(texts, tokens, windows, mentions, placed)


def by_example(job: Job, number: int, runs: Runs, closing: str) -> Windowed:
    """For any other tokenizer: each example is encoded whole."""
    stream = job.stream(number)
    corpus, separator, closing = job.corpus_for(stream), stream.rewrite(runs.separator), stream.rewrite(closing)
    turns, heads = _headed(corpus, runs.roles)
    texts = [separator.join(turns[first:end]) + closing for first, end in zip(runs.first, runs.end, strict=True)]
    if not _needs_places(job, number):
        tokens = stream.codec.encoder.encode(texts)
        return Windowed(texts, tokens, Windows.of(tokens))
    earliest = corpus.mention_offsets[job.examples.first]
    every = Ragged.gather(np.arange(corpus.num_mentions), earliest, corpus.mention_offsets[runs.end] - earliest)
    rows, turn = owners(every.offsets), owners(corpus.mention_offsets)[every.values]
    turn_starts = offsets_of(lengths_of(turns) + len(separator))
    shifts = turn_starts[turn] + heads[turn] - turn_starts[runs.first][rows]
    tokens, placed = _located(job, number, texts, corpus, every.values, rows, shifts)
    mentions = None
    if job.options.return_entity_spans:
        kept = job.latest_mentions()
        at = kept.values[ranges(kept.starts, kept.lengths)] + (every.offsets[:-1] - earliest).repeat(kept.lengths)
        mentions = Windows.of(Ragged(placed.spans[at], offsets_of(kept.lengths)))
    return Windowed(texts, tokens, Windows.of(tokens), mentions, placed)


def by_overrides(job: Job, encoded: Encoded) -> Windowed:
    """For examples that went through a subclass's stages, each as one string."""
    mentions = None
    if encoded.spans is not None:
        mentions = job.latest_mentions()
        mentions = mentions.onto(encoded.spans[mentions.values])
    return Windowed((), encoded.tokens, Windows.of(encoded.tokens), mentions)
