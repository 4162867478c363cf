"""A dialogue as a grid of turns, for hierarchical models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from recwiz_tok.data.corpus import USER, Corpus
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.encoding.stream import Frame
from recwiz_tok.fields.base import Field, Job, covered
from recwiz_tok.ragged import Array, Ragged, first_occurrences, offsets_of, owners
from recwiz_tok.tensors.batch import Layout
from recwiz_tok.tensors.columns import Column, Grid, Scalars, Sequences, Windows
from recwiz_tok.tensors.shaping import Shape


def _kept_turns(job: Job, max_turns: int) -> tuple[Array, Array]:
    """Each example's first turn and count: a dialogue's first turns, but the last before a response."""
    examples = job.examples
    counts = np.minimum(examples.end - examples.first, max_turns)
    return examples.first if examples.rule == "dialogue" else examples.end - counts, counts


class Speakers(Field, frozen=True):
    """`senders` (1 the user, -1 the assistant, 0 padding) and `conversation_lengths`."""

    max_turns: int

    def columns(self, job: Job) -> Sequence[Column]:
        first, counts = _kept_turns(job, self.max_turns)
        cut = counts < job.examples.end - job.examples.first
        job.count(f"truncated: dialogues over {self.max_turns} turns lost the rest", cut)
        senders = Windows(np.where(job.script.roles == USER, 1, -1), first, counts)
        return [Sequences("senders", senders, Layout()), Scalars("conversation_lengths", Layout(), counts)]


class Turns(Field, frozen=True):
    """[examples, turns, tokens] of `max_turns` turns, each under the stream's limit, and their lengths."""

    refuses: ClassVar[tuple[str, ...]] = (
        "padding", "padding_side", "pad_to_multiple_of", "return_token_type_ids", "max_entities", "return_entity_spans"
    )  # fmt: skip

    max_turns: int
    stream: int = 0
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
        script, shape = job.script_for(stream), Shape(stream.settings, job.options)
        frame, pad = shape.frame, stream.settings.pad_id or 0
        if self.own_frame:
            frame = Frame((stream.special_id("bos_token"),), (stream.special_id("eos_token"),))
        is_item = script.is_item
        places = CharRanges(owners(script.mention_offsets)[is_item], script.starts[is_item], script.ends[is_item])
        tokens, spans = stream.encoder.encode_with_spans(script.texts, places)
        whole = Windows.of(tokens)
        kept = whole.keep(None if shape.max_length is None else max(shape.max_length - len(frame), 0), last=False)
        note = f"truncated: turns of {self.key} over {shape.max_length} tokens lost their end"
        job.count(note, kept.lengths < whole.lengths)
        first, counts = _kept_turns(job, self.max_turns)

        def grid(key: str, values: Array, around: Frame, layout: Layout, mask_key: str | None = None) -> Grid:
            return Grid(key, layout, Sequences(key, kept.onto(values), layout, around, mask_key), first, counts)

        mask_key = None if job.options.return_attention_mask is False else self.mask_key
        columns: list[Column] = [
            grid(self.key, kept.values, frame, Layout(pad), mask_key),
            Sequences(self.lengths_key, Windows(kept.lengths + len(frame), first, counts), Layout()),
        ]
        if self.occurrence_keys:
            items_key, masks_key = self.occurrence_keys
            new, numbers = _number_items(script, is_item)
            items = Windows.over(
                Ragged(script.entity_ids, script.mention_offsets).where(new), job.examples.first, first + counts
            )
            blank = Frame((0,) * len(frame.before), (0,) * len(frame.after))
            columns.append(Sequences(items_key, items, Layout(script.catalog.pad_id)))
            columns.append(
                grid(masks_key, covered(spans, len(kept.values), numbers), blank, Layout(masks_for=items_key))
            )
        if self.target_key:
            indexes = np.searchsorted(script.catalog.item_ids, script.entity_ids[is_item])
            titles = covered(spans, len(kept.values), indexes + max(stream.vocabulary.values()) + 1)
            shifted = Frame(frame.before[1:], (*frame.after, pad))
            columns.append(grid(self.target_key, np.where(titles, titles, kept.values), shifted, Layout(pad)))
        return columns


def _number_items(script: Corpus, is_item: Array) -> tuple[Array, Array]:
    """Which mentions introduce an item to their dialogue; and for each item mention, its item's number from 1."""
    dialogue_offsets = script.mention_offsets[script.turn_offsets]
    dialogue = owners(dialogue_offsets)
    new = first_occurrences(dialogue, script.entity_ids) & is_item
    seen = offsets_of(new)
    pairs = dialogue * len(script.catalog) + script.catalog.rows(script.entity_ids)
    _, introductions, groups = np.unique(pairs, return_index=True, return_inverse=True)
    return new, (seen[1:] - seen[dialogue_offsets][dialogue])[introductions[groups]][is_item]
