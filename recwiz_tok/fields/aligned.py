"""Outputs with one value for each token of a context. They follow their `Context` in a recipe."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from recwiz_tok.checks import Index, Positive
from recwiz_tok.data.markup import unescape
from recwiz_tok.fields.base import Field, Job, register_field
from recwiz_tok.fields.entities import multi_hot
from recwiz_tok.ragged import Array, owners
from recwiz_tok.tensors.columns import Column, Sequences
from recwiz_tok.tensors.outputs import Output


def _aligned(key: str, context: Sequences, values: Array, default: int) -> Sequences:
    output = context.output.aligned(context.key, "per_token", default)
    return Sequences(key, context.windows.onto(values), output, context.frame.filled(default))


@register_field
class ItemMask(Field, frozen=True):
    """The entity id at each item's token, else the entity pad id; and those ids as a multi-hot vector of `rows`."""

    needs_places: ClassVar[bool] = True

    key: str = "dbpedia_mask"
    stream: Index = 0
    multi_hot_key: str | None = None
    rows: Positive | None = None

    def columns(self, job: Job) -> Sequence[Column]:
        corpus, context = job.corpus, job.contexts[self.stream]
        assert context.placed
        # By position and not by token, since a closed word table gives one token to all the items that it lacks.
        mentions, (starts, ends) = context.placed.mentions, context.placed.spans.T
        marked = corpus.is_item[mentions] & (starts < ends)
        values = np.full(len(context.tokens.values), corpus.catalog.pad_id)
        values[starts[marked]] = corpus.entity_ids[mentions[marked]]
        mask = _aligned(self.key, context.column, values, corpus.catalog.pad_id)
        return [mask, multi_hot(self.multi_hot_key, mask.windows, job, self.rows)] if self.multi_hot_key else [mask]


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
        vocabulary = stream.codec.vocabulary
        words = sorted(vocabulary, key=vocabulary.__getitem__)
        table = self.table or {w: n for n, w in enumerate(dict.fromkeys(map(str.lower, filter(str.isalpha, words))), 1)}
        by_id = np.zeros(vocabulary[words[-1]] + 1, np.int64)
        by_id[[vocabulary[word] for word in words]] = [table.get(word.lower(), 0) for word in words]
        values = by_id[context.tokens.values]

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
