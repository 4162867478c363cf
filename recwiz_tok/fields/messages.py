"""Rows of plain messages, under the names that TRL's trainers give them."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress, count
from typing import Any, ClassVar

import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.markup import unescape
from recwiz_tok.data.messages import Message, is_learnt, with_strings_changed
from recwiz_tok.data.roles import ROLES
from recwiz_tok.fields.base import Field, Job, Unfit, register_field
from recwiz_tok.fields.chat_turns import said
from recwiz_tok.fields.prompts import row_prompts
from recwiz_tok.ragged import Array, Ragged, offsets_of
from recwiz_tok.tensors.columns import Column, Records, Windows, json_rows
from recwiz_tok.tensors.outputs import Output

MESSAGES = Output("messages")
# The call options that concern tokens.
TOKEN_OPTIONS = ("max_length", "pad_to_multiple_of", "padding_side", "return_entity_spans")


def messages_of(job: Job, turn: int, text: str, notes: Counter[str]) -> list[Message]:
    """A turn as a chat template takes it. `text` is its speech, with the gaps between its messages."""
    logged = job.corpus.logged[turn]
    own = said(logged, text, job.engine.guard, notes) if logged else text
    if isinstance(own, str):
        return [{"role": ROLES[job.corpus.roles[turn]], "content": unescape(own)}]
    return with_strings_changed(own, unescape, lambda key: unescape(key) if isinstance(key, str) else key)


def turn_rows(job: Job) -> Ragged:
    """Each turn's messages, as `Records` holds them."""
    speakers = map(ROLES.__getitem__, job.corpus.roles.tolist())
    turns: list[Any] = [{"role": r, "content": unescape(t)} for r, t in zip(speakers, job.message_texts, strict=True)]
    if not any(job.corpus.logged):
        return json_rows(turns)
    turns = [[message] for message in turns]
    for turn in compress(count(), job.corpus.logged):
        turns[turn] = messages_of(job, turn, job.message_texts[turn], job.notes)
    rows = json_rows([message for messages in turns for message in messages])
    return Ragged(rows.values, rows.offsets[offsets_of(list(map(len, turns)))])


def has_unlearnt_answers(corpus: Corpus) -> Array:
    unwanted = np.zeros(corpus.num_turns, bool)
    for turn in compress(count(), corpus.logged):
        unwanted[turn] = not all(is_learnt(m) for m in corpus.logged[turn] if m["role"] == "assistant")
    return unwanted


def prompt_windows(job: Job, turns: Ragged, system_prompt: str | None) -> Windows:
    """Each row's system prompt, if it has one, and the turns of its input."""
    prompts = row_prompts(job, system_prompt)
    numbers = {prompt: number for number, prompt in enumerate(dict.fromkeys(prompts))}
    rows = np.array([numbers[prompt] for prompt in prompts], np.int64)
    systems = json_rows([{"role": "system", "content": unescape(prompt or "")} for prompt in numbers])
    opening = Windows.over(systems, rows, rows + np.array(list(map(bool, prompts)), np.int64))
    return Windows.chain(opening, Windows.over(turns, job.examples.first, job.examples.end))


def tools_column(job: Job) -> Column:
    rows = json_rows([tools or None for tools in job.corpus.tools])
    return Records("tools", Output("tools"), Windows.over(rows, job.dialogues, job.dialogues + 1), single=True)


@register_field
class Messages(Field, frozen=True):
    """`messages`; or, if the example rule leaves a response, `prompt` and `completion`.

    With `tools`, the messages have their calls, results and reasoning, and `tools` has the dialogue's list of them.
    """

    refuses: ClassVar[tuple[str, ...]] = TOKEN_OPTIONS

    system_prompt: str | None = None
    tools: bool = False

    @property
    def reads_messages(self) -> bool:
        return self.tools

    def columns(self, job: Job) -> Sequence[Column]:
        examples = job.examples
        if not job.generating and (unwanted := has_unlearnt_answers(job.corpus)).any():
            if not examples.has_response:
                job.count("turns with a message of weight 0, which TRL learns all the same", unwanted)
            elif unwanted[examples.focus].any():
                raise Unfit(unwanted[examples.focus], "dropped: the completion has a message of weight 0")
        turns = turn_rows(job)
        key = "prompt" if examples.has_response or job.generating else "messages"
        columns: list[Column] = [Records(key, MESSAGES, prompt_windows(job, turns, self.system_prompt))]
        if examples.has_response and not job.generating:
            columns.append(Records("completion", MESSAGES, Windows.over(turns, examples.focus, examples.focus + 1)))
        return [*columns, tools_column(job)] if self.tools else columns
