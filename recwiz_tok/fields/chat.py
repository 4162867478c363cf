"""Dialogues under a model's chat template, with labels on the assistant's words alone."""

from collections.abc import Sequence
from itertools import compress, count
from typing import Any, ClassVar

import numpy as np

from recwiz_tok.checks import Index
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.example_rules import Examples
from recwiz_tok.data.messages import is_learnt
from recwiz_tok.data.roles import ASSISTANT, USER
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Field, Job, Unfit, register_field
from recwiz_tok.fields.chat_fit import cut_answers, fit, shortened_question
from recwiz_tok.fields.chat_rows import ChatRows, Rows
from recwiz_tok.fields.prompts import row_prompts
from recwiz_tok.ragged import Array, Frame, offsets_of
from recwiz_tok.tensors.columns import Column
from recwiz_tok.tensors.shape import Shape

_NOTHING_TO_LEARN = "dropped: no assistant turn to learn from"


@register_field
class Chat(Field, frozen=True):
    """`input_ids`, `attention_mask` and `labels`; for a `prompt`, left-padded ids that end where the answer begins."""

    refuses: ClassVar[tuple[str, ...]] = ("return_entity_spans",)

    prompt: bool = False
    # For the dialogues that have none of their own.
    system_prompt: str | None = None
    # Further variables for the template, such as `enable_thinking`.
    template_options: dict[str, Any] | None = None
    stream: Index = 0

    @property
    def reads_messages(self) -> bool:
        return True

    def keys(self, prefix: str) -> list[str]:
        return [f"{prefix}input_ids", *["labels"] * (not self.prompt)]

    def usable(self, corpus: Corpus, examples: Examples) -> tuple[Array, str] | None:
        if self.prompt:
            return _ends_with_a_question(corpus, examples), "dropped: the last turn is not the user's"
        learnable = offsets_of(_has_something_to_learn(corpus))
        start = examples.first if examples.rule == "dialogue" else examples.focus
        return learnable[examples.focus + 1] > learnable[start], _NOTHING_TO_LEARN

    def columns(self, job: Job) -> Sequence[Column]:
        stream, examples = job.stream(self.stream), job.examples
        generate = self.prompt or job.generating
        if generate and not _ends_with_a_question(job.corpus, examples).all():
            raise InputError(
                "a prompt must end with the user's turn or a tool's result; use examples='respond' or a recommend rule"
            )
        shape = Shape(stream, job.options, frame=Frame())
        shape.end_with((), extra=0, left=generate and job.options.padding_side != "right")
        rows = ChatRows(job, stream, row_prompts(job, self.system_prompt), self.template_options, generate=generate)
        first, end = examples.first.copy(), examples.end + (examples.has_response and not generate)
        for row in np.flatnonzero(first == end).tolist():
            first[row] = rows.add_turn("", like=first[row])
            end[row] = first[row] + 1

        if shape.max_length is None:
            encoded = rows.encode(first, end)
        elif shape.keeps_last:
            encoded = _within_limit(job, rows, first, end, shape.max_length)
        else:
            raise InputError("a chat row loses its oldest turns; leave truncation_side as 'left'")
        rows.count_losses(encoded, first, job.notes)
        if encoded.labels is None:
            return [shape.column(encoded.ids)]
        if (is_empty := np.array([not piece.answers for piece in encoded.written], bool)).any():
            raise Unfit(is_empty, _NOTHING_TO_LEARN)
        return [shape.column(encoded.ids), shape.labels(encoded.labels, Frame())]


def _has_something_to_learn(corpus: Corpus) -> Array:
    learnable = corpus.roles == ASSISTANT
    for turn in compress(count(), corpus.logged):
        learnable[turn] = any(map(is_learnt, corpus.logged[turn]))
    return learnable


def _ends_with_a_question(corpus: Corpus, examples: Examples) -> Array:
    """Whether the assistant is to speak next: after the user, after a tool's result, or first of all."""
    waits = corpus.roles == USER
    for turn in compress(count(), corpus.logged):
        waits[turn] = corpus.logged[turn][-1]["role"] != "assistant"
    return waits[examples.end - 1] | (examples.end == examples.first)


def _within_limit(job: Job, rows: ChatRows, first: Array, end: Array, limit: int) -> Rows:
    """This moves `first` and `end` to the turns that stay."""
    # A turn takes a token at least, so this changes no result, and it bounds the work on a long dialogue.
    np.maximum(first, end - limit - 2, out=first)
    encoded = rows.encode(first, end)
    if not len(long := np.flatnonzero(encoded.ids.totals() > limit)):
        return encoded
    job.notes[f"truncated: rows over {limit} tokens lost their oldest turns"] += len(long)
    if not rows.goal.generate:
        # The turns after the last answer that is learnt teach nothing.
        answers = np.flatnonzero(_has_something_to_learn(job.corpus))
        end[long] = answers[answers.searchsorted(end[long]) - 1] + 1
        first[long] = np.minimum(first[long], end[long] - 1)
    first[long] = fit(rows, long, first[long], end[long], limit)
    encoded = rows.encode(first, end)
    if not rows.goal.generate:
        job.count(f"truncated: answers over {limit} tokens lost their end", cut_answers(rows, encoded, end, limit))
        return encoded
    is_result = np.array([rows.roles[turn] == ASSISTANT for turn in first.tolist()]) & (end - first == 1)
    too_long = np.flatnonzero((encoded.ids.totals() > limit) | (is_result & np.isin(np.arange(len(first)), long)))
    for row in too_long.tolist():
        first[row] = shortened_question(rows, row, int(first[row]), limit, job.notes)
        end[row] = first[row] + 1
    return rows.encode(first, end) if len(too_long) else encoded
