"""The dialogue so far as one row of ids: each turn is encoded once, and an example is a window on the turns."""

from __future__ import annotations

from collections.abc import Sequence
from operator import add
from typing import NamedTuple

import msgspec
import numpy as np

from recwiz_tok.corpus import Corpus
from recwiz_tok.encoders.stream import Frame, Stream
from recwiz_tok.examples import Examples
from recwiz_tok.fields.base import Encoded, Field, Job, constant, ignored
from recwiz_tok.fields.script import edit, token_spans
from recwiz_tok.markup import SEP
from recwiz_tok.ragged import Array, Ragged, lengths_of, offsets_of, owners
from recwiz_tok.tensors.columns import Column, Sequences, Windows
from recwiz_tok.tensors.shaping import IGNORED, Shape


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    """The response, after the context in the same row, with `labels`."""

    header: str
    max_tokens: int
    # What stands for each item.
    mask: str | None = None
    loss_on_context: bool = False


class _Pieces(NamedTuple):
    """Texts to encode, the run of them that each example is, and how far each turn's text is moved in them."""

    texts: list[str]
    first: Array
    end: Array
    shifts: Array


class Context(Field, frozen=True):
    """`input_ids` and `attention_mask`, under the stream's key prefix, limit and sides."""

    stream: int = 0
    # Written before the user's and the assistant's turns, between turns, and after the last.
    roles: tuple[str, str] = ("User: ", "System: ")
    separator: str = SEP
    closing: str = ""
    max_turns: int | None = None
    reply: Reply | None = None

    def first_turns(self, examples: Examples) -> Array:
        return examples.first if self.max_turns is None else np.maximum(examples.first, examples.end - self.max_turns)

    def columns(self, job: Job) -> Sequence[Column]:
        stream = job.stream(self.stream)
        shape, script = Shape(stream.settings, job.options), job.script_for(stream)
        separator, closing = stream.rewrite(self.separator), stream.rewrite(self.closing)
        # The closing is kept whole like a frame, which equals truncating the text only from the left.
        by_turn = (stream.cuts_before if self.max_turns is None else stream.cuts_around)(separator) and (
            not closing or (stream.cuts_before(closing) and (shape.keeps_last or shape.room is None))
        )
        pieces = self._turn_pieces(script, job.examples, separator)
        # A window that starts in mid-dialogue leaves out the separator before its first turn.
        skips = pieces.first > job.examples.first
        if by_turn:
            shape.close_with(stream.ids(closing) if closing else ())
        else:
            pieces, turn_pieces = self._joined(pieces, skips * len(separator), closing), pieces

        encoder = stream.encoder
        located = encoder.locate(pieces.texts) if job.options.return_entity_spans else None
        tokens = encoder.encode(pieces.texts) if located is None else Ragged(located.values[:, 0], located.offsets)
        whole = Windows.over(tokens, pieces.first, pieces.end)
        if by_turn and self.max_turns is not None:
            skipped = skips * len(stream.ids(separator))
            whole = Windows(whole.values, whole.starts + skipped, whole.lengths - skipped)
        kept = shape.truncate(whole)
        job.count(shape.truncation_note, kept.lengths < whole.lengths)

        column = shape.column(kept)
        job.contexts[self.stream] = Encoded(pieces.texts, tokens, column)
        columns: list[Column] = [column] if self.reply is None else _with_reply(self.reply, job, stream, shape, column)
        if (cut := whole.lengths - kept.lengths).any():
            columns[0].cut = -cut if shape.keeps_last else cut  # type: ignore[union-attr]
        if located is not None:
            mentions = job.mentions().keep(job.options.max_entities, last=True)
            turn = owners(script.mention_offsets)
            if by_turn:
                numbers = mentions.values
                rows, shifts = turn[numbers], pieces.shifts[turn[numbers]]
            else:
                mentions = Windows.of(Ragged.gather(mentions.values, mentions.starts, mentions.lengths))
                numbers, rows = mentions.values, np.repeat(pieces.first, mentions.lengths)
                text_starts = offsets_of(lengths_of(turn_pieces.texts))[:-1] + turn_pieces.shifts
                shifts = text_starts[turn[numbers]] + pieces.shifts[rows]
            starts = np.where(script.starts[numbers] < 0, -1, script.starts[numbers] + shifts)
            spans = token_spans(located, lengths_of(pieces.texts), rows, starts, script.ends[numbers] + shifts)
            columns.append(shape.spans(mentions.onto(spans), kept, job.options.entity_layout(0)))
        return columns

    def _turn_pieces(self, script: Corpus, examples: Examples, separator: str) -> _Pieces:
        heads = [*(separator + role for role in self.roles), *self.roles]
        kinds = script.roles.astype(np.int64)
        kinds[script.turn_offsets[:-1][np.diff(script.turn_offsets) > 0]] += 2
        texts = list(map(add, map(heads.__getitem__, kinds.tolist()), script.texts))
        return _Pieces(texts, self.first_turns(examples), examples.end, lengths_of(heads)[kinds])

    @staticmethod
    def _joined(turns: _Pieces, skipped: Array, closing: str) -> _Pieces:
        """Each example as one text, for a tokenizer whose ids change if a text is cut at its separators."""
        bounds = zip(turns.first.tolist(), turns.end.tolist(), skipped.tolist(), strict=True)
        texts = ["".join(turns.texts[first:end])[skip:] + closing for first, end, skip in bounds]
        rows = np.arange(len(texts))
        return _Pieces(texts, rows, rows + 1, -offsets_of(lengths_of(turns.texts))[turns.first] - skipped)


def _with_reply(reply: Reply, job: Job, stream: Stream, shape: Shape, context: Sequences) -> list[Column]:
    header = stream.ids(reply.header)
    lead = (*shape.closing, *header)
    if job.generating:
        shape.end_with(lead, extra=len(header), left=job.options.padding_side != "right")
        return [shape.column(context.windows)]

    turns, places = job.responses()
    script, items, mask = job.script_for(stream), job.engine.tags.items.item_set, reply.mask
    if mask is not None:
        script = edit(script, turns.tolist(), mention=lambda words, entity_id: mask if entity_id in items else words)
    tokens = stream.encoder.encode([f"{reply.header} {script.texts[turn]}" for turn in turns.tolist()])
    whole = Windows(tokens.values, tokens.offsets[places] + len(header), tokens.lengths[places] - len(header))
    response = whole.keep(reply.max_tokens, last=False)
    job.count(f"truncated: responses over {reply.max_tokens} tokens lost their end", response.lengths < whole.lengths)

    between = constant(lead, len(places))
    shape.end_with((stream.special_id("eos_token"),), extra=len(header) + reply.max_tokens + 1)
    ids = shape.column(Windows.chain(context.windows, between, response))
    if reply.loss_on_context:
        return [ids, shape.labels(ids.windows, shape.frame)]
    labels = Windows.chain(ignored(context.windows), ignored(between), response)
    return [ids, shape.labels(labels, Frame((IGNORED,) * len(shape.frame.before), shape.frame.after))]
