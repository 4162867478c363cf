"""The dialogue so far as one row of ids, perhaps followed by the response."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
import numpy as np

from recwiz_tok.data.example_rules import Examples
from recwiz_tok.data.markup import SEP
from recwiz_tok.encoding.stream import Frame, Stream
from recwiz_tok.fields.base import Encoded, Field, Job, constant, ignored
from recwiz_tok.fields.model_text import write_items
from recwiz_tok.fields.turn_windows import Runs, by_example, by_turn
from recwiz_tok.ragged import Array
from recwiz_tok.tensors.columns import Column, Sequences, Windows
from recwiz_tok.tensors.shaping import IGNORED, Shape


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    """The response, after the context in the same row, with `labels`."""

    header: str
    max_tokens: int
    # What stands for each item.
    mask: str | None = None
    loss_on_context: bool = False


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
        shape = Shape(stream.settings, job.options)
        runs = Runs(self.first_turns(job.examples), job.examples.end, self.roles, self.separator)
        cuts = stream.cuts_before if self.max_turns is None else stream.cuts_around
        closing = stream.rewrite(self.closing)
        # A closing is kept whole like a frame, which equals truncating the text only from the left.
        closes_apart = not closing or (stream.cuts_before(closing) and (shape.keeps_last or shape.room is None))
        if closes_apart and cuts(stream.rewrite(self.separator)):
            texts, tokens, whole, mentions = by_turn(job, self.stream, runs)
            shape.close_with(stream.ids(closing) if closing else ())
        else:
            texts, tokens, whole, mentions = by_example(job, self.stream, runs, self.closing)
        kept = shape.truncate(whole)
        cut = whole.lengths - kept.lengths
        job.count(shape.truncation_note, cut)

        context = shape.column(kept)
        job.contexts[self.stream] = Encoded(texts, tokens, context)
        columns = [context] if self.reply is None else _with_reply(self.reply, job, stream, shape, context)
        if cut.any():
            columns[0].cut = -cut if shape.keeps_last else cut
        return columns if mentions is None else [*columns, shape.spans(mentions, kept, job.options.entity_layout(0))]


def _with_reply(reply: Reply, job: Job, stream: Stream, shape: Shape, context: Sequences) -> list[Sequences]:
    header = stream.ids(reply.header)
    lead = (*shape.closing, *header)
    if job.generating:
        shape.end_with(lead, extra=len(header), left=job.options.padding_side != "right")
        return [shape.column(context.windows)]

    turns, places = job.responses()
    script = job.script_for(stream)
    if mask := reply.mask:
        script = write_items(script, lambda _: mask)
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
