"""Dialogues under a model's chat template, with labels on the assistant's words alone; or as plain messages."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from recwiz_tok.checks import Index
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.example_rules import Examples
from recwiz_tok.data.markup import unescape
from recwiz_tok.data.roles import ASSISTANT, ROLES, USER
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Field, Job, register_field
from recwiz_tok.fields.chat_rows import ChatRows, no_room, system_prompts
from recwiz_tok.ragged import IGNORED, Array, Frame, offsets_of
from recwiz_tok.tensors.columns import Column, Records, Windows, json_rows
from recwiz_tok.tensors.outputs import Output
from recwiz_tok.tensors.shape import Shape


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

    def keys(self, prefix: str) -> list[str]:
        return [f"{prefix}input_ids", *["labels"] * (not self.prompt)]

    def usable(self, corpus: Corpus, examples: Examples) -> tuple[Array, str] | None:
        last = corpus.roles[examples.end - 1]
        if self.prompt or examples.has_response:
            return (last == USER) & (examples.end > examples.first), "dropped: the last turn is not the user's"
        earlier = (examples.rule == "dialogue") & (examples.end - examples.first > 1)
        return (last == ASSISTANT) | earlier, "dropped: no assistant turn to learn from"

    def columns(self, job: Job) -> Sequence[Column]:
        stream, examples = job.stream(self.stream), job.examples
        generate = self.prompt or job.generating
        if generate and (job.corpus.roles[examples.end - 1] != USER).any():
            raise InputError("a prompt must end with the user's turn; use examples='respond' or a recommend rule")
        shape = Shape(stream, job.options, frame=Frame())
        shape.end_with((), extra=0, left=generate and job.options.padding_side != "right")
        rows = ChatRows(job, stream, self.system_prompt, json.dumps(self.template_options or {}), generate=generate)
        first, end = examples.first.copy(), examples.end + (examples.has_response and not generate)

        if (limit := shape.max_length) is not None:
            if not shape.keeps_last:
                raise InputError("a chat row loses its oldest turns; leave truncation_side as 'left'")
            # A turn takes a token at least, so this changes no result, and it bounds the work on a long dialogue.
            first = np.maximum(first, end - limit - 2)
        ids, labels = rows.encode(first, end)
        if limit is not None and len(long := np.flatnonzero(ids.totals() > limit)):
            job.notes[f"truncated: rows over {limit} tokens lost their oldest turns"] += len(long)
            first[long], end[long] = rows.fit(first[long], end[long], limit)
            ids, labels = rows.encode(first, end)
            if labels is not None:
                excess = np.maximum(ids.totals() - limit, 0)
                job.count(f"truncated: answers over {limit} tokens lost their end", excess)
                ids.lengths[:, -1] -= excess
                labels.lengths[:, -1] -= excess
                learnable = offsets_of(labels.values != IGNORED)
                starts = labels.starts[:, -1]
                if (learnable[starts + labels.lengths[:, -1]] == learnable[starts]).any():
                    raise no_room(limit)
        return [shape.column(ids)] if labels is None else [shape.column(ids), shape.labels(labels, Frame())]


@register_field
class Messages(Field, frozen=True):
    """`messages`, a list of roles and contents; and `completion`, the response, if the example rule leaves one."""

    refuses: ClassVar[tuple[str, ...]] = ("max_length", "pad_to_multiple_of", "padding_side", "return_entity_spans")

    system_prompt: str | None = None

    def columns(self, job: Job) -> Sequence[Column]:
        corpus, examples = job.corpus, job.examples
        speakers = map(ROLES.__getitem__, corpus.roles.tolist())
        turns = json_rows([{"role": r, "content": unescape(t)} for r, t in zip(speakers, corpus.texts, strict=True)])
        prompts = list(map(system_prompts(job, self.system_prompt).__getitem__, examples.first.tolist()))
        numbers = {prompt: number for number, prompt in enumerate(dict.fromkeys(prompts))}
        rows = np.array([numbers[prompt] for prompt in prompts], np.int64)
        systems = json_rows([{"role": "system", "content": unescape(prompt or "")} for prompt in numbers])
        opening = Windows.over(systems, rows, rows + np.array(list(map(bool, prompts)), np.int64))
        columns = [
            Records(
                "messages",
                Output("messages"),
                Windows.chain(opening, Windows.over(turns, examples.first, examples.end)),
            )
        ]
        if examples.has_response and not job.generating:
            columns.append(
                Records("completion", Output("messages"), Windows.over(turns, examples.focus, examples.focus + 1))
            )
        return columns
