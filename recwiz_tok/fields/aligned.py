"""Outputs with one value for each token of a context. They follow their `Context` in a recipe."""

from collections.abc import Mapping, Sequence

import numpy as np

from recwiz_tok.checks import Index
from recwiz_tok.data.markup import unescape
from recwiz_tok.fields.base import Field, Job, register_field
from recwiz_tok.ragged import Array, owners
from recwiz_tok.tensors.columns import Column, Sequences
from recwiz_tok.tensors.outputs import Output


def _look_up(job: Job, stream: int, by_token: Mapping[str, int], default: int) -> Array:
    vocabulary = job.stream(stream).codec.vocabulary
    table = np.full(max(vocabulary.values()) + 1, default)
    known = by_token.keys() & vocabulary.keys()
    table[[vocabulary[token] for token in known]] = [by_token[token] for token in known]
    return table[job.contexts[stream].tokens.values]


def _aligned(key: str, context: Sequences, values: Array, default: int) -> Sequences:
    output = context.output.aligned(context.key, "per_token", default)
    return Sequences(key, context.windows.onto(values), output, context.frame.filled(default))


@register_field
class ItemMask(Field, frozen=True):
    """The entity id at each item's token, else the entity pad id. Items must be one token each."""

    key: str = "dbpedia_mask"
    stream: Index = 0

    def columns(self, job: Job) -> Sequence[Column]:
        items, pad = job.engine.tags.items, job.corpus.catalog.pad_id
        values = _look_up(job, self.stream, {token: item for item, (token,) in items.tokens.items()}, pad)
        return [_aligned(self.key, job.contexts[self.stream].column, values, pad)]


@register_field
class Concepts(Field, frozen=True):
    """Each lower-cased word's concept id, or 0, and those ids as a multi-hot vector.

    With no table, each alphabetic word of the vocabulary is a concept, numbered from 1 in the vocabulary's order.
    """

    table: dict[str, int] = {}  # noqa: RUF012 - msgspec copies it
    key: str = "concept_mask"
    multi_hot_key: str = "concept_multi_hot"
    stream: Index = 0

    def columns(self, job: Job) -> Sequence[Column]:
        stream, context = job.stream(self.stream), job.contexts[self.stream]
        words = sorted(stream.codec.vocabulary, key=stream.codec.vocabulary.__getitem__)
        table = self.table or {w: n for n, w in enumerate(dict.fromkeys(map(str.lower, filter(str.isalpha, words))), 1)}
        values = _look_up(job, self.stream, {word: table.get(word.lower(), 0) for word in words}, 0)

        # A word outside the vocabulary can still be a concept.
        unknown = context.tokens.values == stream.special_id("unk_token")
        texts = [
            stream.rewrite(context.texts[row]) for row in np.unique(owners(context.tokens.offsets)[unknown]).tolist()
        ]
        located = stream.codec.encoder.locate(texts)
        located = located.where(located.values[:, 0] == stream.special_id("unk_token"))
        places = zip(owners(located.offsets).tolist(), located.values.tolist(), strict=True)
        values[unknown] = [table.get(unescape(texts[row][start:end]).lower(), 0) for row, (_, start, end) in places]

        mask = _aligned(self.key, context.column, values, 0)
        return [mask, Sequences(self.multi_hot_key, mask.windows, Output(hot=max(table.values(), default=0) + 1))]
