"""The dialogue so far as one row of ids, perhaps followed by the response."""

from collections.abc import Sequence

import numpy as np

from recwiz_tok.checks import Declaration, Index, Positive
from recwiz_tok.data.example_rules import Examples
from recwiz_tok.data.markup import SEP
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.fields.base import EncodedContext, Field, Job, constant, ignored, register_field
from recwiz_tok.fields.model_text import write_items
from recwiz_tok.fields.turn_windows import Runs, by_example, by_overrides, by_turn
from recwiz_tok.ragged import IGNORED, Array, Frame
from recwiz_tok.tensors.columns import Column, Sequences, Windows
from recwiz_tok.tensors.shape import Shape, truncate


class Reply(Declaration, frozen=True):
    """The response, after the context in the same row, with `labels`."""

    header: str
    max_tokens: Positive
    # What stands for each item.
    mask: str | None = None
    loss_on_context: bool = False


@register_field
class Context(Field, frozen=True):
    """`input_ids` and `attention_mask`, under the stream's key prefix, limit and sides."""

    stream: Index = 0
    # Written before the user's and the assistant's turns, between turns, and after the last.
    roles: tuple[str, str] = ("User: ", "System: ")
    separator: str = SEP
    closing: str = ""
    max_turns: Positive | None = None
    reply: Reply | None = None

    def keys(self, prefix: str) -> list[str]:
        return [f"{prefix}input_ids", *["labels"] * bool(self.reply)]

    def first_turns(self, examples: Examples) -> Array:
        """Give the first turn that each example's context holds, once `max_turns` is applied."""
        return examples.first if self.max_turns is None else np.maximum(examples.first, examples.end - self.max_turns)

    def columns(self, job: Job) -> Sequence[Column]:
        stream = job.stream(self.stream)
        shape = Shape(stream, job.options)
        runs = Runs(self.first_turns(job.examples), job.examples.end, self.roles, self.separator)
        cuts = stream.codec.cuts_before if self.max_turns is None else stream.codec.cuts_around
        closing = stream.rewrite(self.closing)
        # A closing is kept whole like a frame, which equals truncating the text only from the left.
        closes_apart = not closing or (stream.codec.cuts_before(closing) and (shape.keeps_last or shape.room is None))
        if job.whole:
            texts, tokens, whole, mentions, placed = by_overrides(job, job.whole.streams[self.stream])
        elif closes_apart and cuts(stream.rewrite(self.separator)):
            texts, tokens, whole, mentions, placed = by_turn(job, self.stream, runs)
            shape.close_with(stream.codec.ids(closing) if closing else ())
        else:
            texts, tokens, whole, mentions, placed = by_example(job, self.stream, runs, self.closing)
        kept = shape.truncate(whole, job.notes)
        if stream.codec.is_word_table and "unk_token" in stream.settings.special_tokens:
            job.count(f"unknown words in {shape.key}", tokens.values == stream.special_id("unk_token"))

        context = shape.column(kept)
        job.contexts[self.stream] = EncodedContext(texts, tokens, context, placed)
        columns = [context] if self.reply is None else _with_reply(self.reply, job, stream, shape, context)
        if (cut := whole.lengths - kept.lengths).any():
            columns[0].cut = -cut if shape.keeps_last else cut
        return columns if mentions is None else [*columns, shape.spans(mentions, kept)]


def _with_reply(reply: Reply, job: Job, stream: Stream, shape: Shape, context: Sequences) -> list[Sequences]:
    header = stream.codec.ids(reply.header)
    lead = (*shape.closing, *header)
    if job.generating:
        shape.end_with(lead, extra=len(header), left=job.options.padding_side != "right")
        return [shape.column(context.windows)]

    turns, places = job.responses()
    corpus = job.corpus_for(stream)
    if mask := reply.mask:
        corpus = write_items(corpus, lambda _: mask)
    tokens = stream.codec.encoder.encode([f"{reply.header} {corpus.texts[turn]}" for turn in turns.tolist()])
    whole = Windows(tokens.values, tokens.offsets[places] + len(header), tokens.lengths[places] - len(header))
    response = truncate(whole, reply.max_tokens, f"responses over {reply.max_tokens} tokens", job.notes, last=False)

    between = constant(lead, len(places))
    shape.end_with((stream.special_id("eos_token"),), extra=len(header) + reply.max_tokens + 1)
    ids = shape.column(Windows.chain(context.windows, between, response))
    if reply.loss_on_context:
        return [ids, shape.labels(ids.windows, shape.frame)]
    labels = Windows.chain(ignored(context.windows), ignored(between), response)
    return [ids, shape.labels(labels, Frame((IGNORED,) * len(shape.frame.before), shape.frame.after))]
