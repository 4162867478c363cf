"""A dialogue as a grid of turns, for hierarchical models."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from recwiz_tok.checks import Index, Positive
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.roles import USER
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Field, Job, covered, register_field
from recwiz_tok.ragged import Array, Frame, Ragged, first_occurrences, offsets_of, owners
from recwiz_tok.tensors.columns import Column, Grid, Scalars, Sequences, Windows
from recwiz_tok.tensors.outputs import Output
from recwiz_tok.tensors.shape import Shape


def _kept_turns(job: Job, max_turns: int) -> tuple[Array, Array]:
    """Each example's first turn and count: a dialogue's first turns, but the last before a response."""
    examples = job.examples
    counts = np.minimum(examples.end - examples.first, max_turns)
    return examples.first if examples.rule == "dialogue" else examples.end - counts, counts


@register_field
class Speakers(Field, frozen=True):
    """`senders` (1 the user, -1 the assistant, 0 padding) and `conversation_lengths`."""

    max_turns: Positive

    def columns(self, job: Job) -> Sequence[Column]:
        first, counts = _kept_turns(job, self.max_turns)
        cut = counts < job.examples.end - job.examples.first
        job.count(f"truncated: dialogues over {self.max_turns} turns lost the rest", cut)
        senders = Windows(np.where(job.corpus.roles == USER, 1, -1), first, counts)
        return [Sequences("senders", senders, Output()), Scalars("conversation_lengths", Output(), counts)]


@register_field
class Turns(Field, frozen=True):
    """[examples, turns, tokens] of `max_turns` turns, each under the stream's limit, and their lengths."""

    refuses: ClassVar[tuple[str, ...]] = (
        "padding", "padding_side", "pad_to_multiple_of", "return_token_type_ids", "max_entities", "return_entity_spans"
    )  # fmt: skip

    max_turns: Positive
    stream: Index = 0
    key: str = "input_ids"
    mask_key: str | None = "attention_mask"
    lengths_key: str = "lengths"
    # Frame each turn in the start and end tokens, in place of the tokenizer's own frame.
    own_frame: bool = False
    # If given: the distinct items, and for each a 0/1 [turns, tokens] mask.
    occurrence_keys: tuple[str, str] | None = None
    # If given: the ids moved one to the left, each token of a title being the vocabulary's size + the item's index.
    target_key: str | None = None

    def columns(self, job: Job) -> Sequence[Column]:
        stream = job.stream(self.stream)
        if stream.settings.padding_side == "left":
            raise InputError("a grid of turns is padded on the right; leave padding_side as 'right'")
        own = Frame((stream.special_id("bos_token"),), (stream.special_id("eos_token"),)) if self.own_frame else None
        corpus, shape = job.corpus_for(stream), Shape(stream, job.options, frame=own)
        frame, pad = shape.frame, stream.settings.pad_id or 0
        is_item = corpus.is_item
        places = CharRanges(owners(corpus.mention_offsets)[is_item], corpus.starts[is_item], corpus.ends[is_item])
        tokens, spans = stream.codec.encoder.encode_with_spans(corpus.texts, places)
        kept = shape.truncate(Windows.of(tokens), job.notes, f"turns of {self.key}")
        first, counts = _kept_turns(job, self.max_turns)

        def grid(key: str, values: Array, around: Frame, output: Output, mask_key: str | None = None) -> Grid:
            return Grid(key, output, Sequences(key, kept.onto(values), output, around, mask_key), first, counts)

        mask_key = None if job.options.return_attention_mask is False else self.mask_key
        columns: list[Column] = [
            grid(self.key, kept.values, frame, Output("ids", self.stream, pad=pad), mask_key),
            Sequences(self.lengths_key, Windows(kept.lengths + len(frame), first, counts), Output()),
        ]
        if self.occurrence_keys:
            items_key, masks_key = self.occurrence_keys
            new, numbers = _number_items(corpus, is_item)
            items = Windows.over(
                Ragged(corpus.entity_ids, corpus.mention_offsets).where(new), job.examples.first, first + counts
            )
            columns.append(Sequences(items_key, items, Output("entities", pad=corpus.catalog.pad_id)))
            marks = covered(spans, len(kept.values), numbers)
            columns.append(grid(masks_key, marks, frame.filled(0), Output(masks_for=items_key)))
        if self.target_key:
            indexes = np.searchsorted(corpus.catalog.ever_item_ids, corpus.entity_ids[is_item])
            titles = covered(spans, len(kept.values), indexes + max(stream.codec.vocabulary.values()) + 1)
            shifted = Frame(frame.before[1:], (*frame.after, pad))
            output = Output("response", self.stream, pad=pad)
            columns.append(grid(self.target_key, np.where(titles, titles, kept.values), shifted, output))
        return columns


def _number_items(corpus: Corpus, is_item: Array) -> tuple[Array, Array]:
    """Which mentions introduce an item to their dialogue; and for each item mention, its item's number from 1."""
    dialogue_offsets = corpus.mention_offsets[corpus.turn_offsets]
    dialogue = owners(dialogue_offsets)
    new = first_occurrences(dialogue, corpus.entity_ids) & is_item
    seen = offsets_of(new)
    pairs = dialogue * len(corpus.catalog) + corpus.catalog.rows(corpus.entity_ids)
    _, introductions, groups = np.unique(pairs, return_index=True, return_inverse=True)
    return new, (seen[1:] - seen[dialogue_offsets][dialogue])[introductions[groups]][is_item]
