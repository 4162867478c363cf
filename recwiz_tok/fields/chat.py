"""Dialogues under a model's chat template, with labels on the assistant's words alone; or as plain messages."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from msgspec.structs import replace

from recwiz_tok.data.corpus import ASSISTANT, ROLES, USER, Corpus
from recwiz_tok.data.example_rules import Examples
from recwiz_tok.data.markup import escape, unescape
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.encoding.stream import Frame, Stream
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Field, Job, covered, ignored
from recwiz_tok.fields.chat_template import ChatTemplate
from recwiz_tok.ragged import Array, Ragged, offsets_of, owners
from recwiz_tok.tensors.batch import Layout
from recwiz_tok.tensors.columns import Column, Records, Windows, json_rows
from recwiz_tok.tensors.shaping import IGNORED, Shape


def _system_prompts(script: Corpus, default: str | None) -> list[str | None]:
    """Each turn's dialogue's."""
    fallback = escape(default) if default else None
    prompts = [prompt or fallback for prompt in script.system_prompts]
    return list(map(prompts.__getitem__, owners(script.turn_offsets).tolist()))


class Chat(Field, frozen=True):
    """`input_ids`, `attention_mask` and `labels`; for a `prompt`, left-padded ids that end where the answer begins."""

    refuses: ClassVar[tuple[str, ...]] = ("return_entity_spans",)

    prompt: bool = False
    # For the dialogues that have none of their own.
    system_prompt: str | None = None
    # Further variables for the template, such as `enable_thinking`.
    template_options: dict[str, Any] | None = None
    stream: int = 0

    def usable(self, script: Corpus, examples: Examples) -> tuple[Array, str] | None:
        last = script.roles[examples.end - 1]
        if self.prompt or examples.has_response:
            return last == USER, "dropped: the last turn is not the user's"
        earlier = (examples.rule == "dialogue") & (examples.end - examples.first > 1)
        return (last == ASSISTANT) | earlier, "dropped: no assistant turn to learn from"

    def columns(self, job: Job) -> Sequence[Column]:
        stream, examples = job.stream(self.stream), job.examples
        generate = self.prompt or job.generating
        if generate and (job.script.roles[examples.end - 1] != USER).any():
            raise InputError("a prompt must end with the user's turn; use examples='respond' or a recommend rule")
        shape = Shape(replace(stream.settings, frame=Frame(), frame_types=Frame()), job.options)
        shape.end_with((), extra=0, left=generate and job.options.padding_side != "right")
        rows = _Rows(job, stream, self, generate=generate)
        first, end = examples.first.copy(), examples.end + (examples.has_response and not generate)

        if (limit := shape.max_length) is not None:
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
                    raise _no_room(limit)
        return [shape.column(ids)] if labels is None else [shape.column(ids), shape.labels(labels, Frame())]


def _no_room(limit: int) -> InputError:
    return InputError(f"max_length={limit} leaves no room for a turn beside the chat template and system prompt")


class _Rows:
    """Runs of turns as ids: an opening, a window on exchanges that are encoded once, and a closing."""

    def __init__(self, job: Job, stream: Stream, chat: Chat, *, generate: bool) -> None:
        script = job.script_for(stream)
        self.job, self.encoder, self.generate = job, stream.encoder, generate
        self.template = stream.derived(ChatTemplate, json.dumps(chat.template_options or {}))
        self.texts, self.roles = list(script.texts), script.roles.tolist()
        self.systems = _system_prompts(script, chat.system_prompt)
        self.odd = offsets_of(self.template.unusual(self.texts))
        # Under `dialogue` no two rows share a turn, and every answer is learnt; otherwise only a row's last is.
        self.overlapping = job.examples.rule != "dialogue" and len(job.examples) > 1
        self.learns_all = job.examples.rule == "dialogue"

    @cached_property
    def exchanges(self) -> Ragged:
        """A row for each turn: at a user's turn, it and its answer."""
        texts, roles = self.texts, self.roles
        turns = range(len(texts) - 1)
        return self.encoder.encode(
            [self.template.exchange(*texts[t : t + 2]) if roles[t] == USER else "" for t in turns]
        )

    def encode(self, first: Array, end: Array) -> tuple[Windows, Windows | None]:
        template, texts, roles, systems, generate = self.template, self.texts, self.roles, self.systems, self.generate
        plain = self.odd[end] == self.odd[first]
        second, last = first + 2 - np.array(roles, np.int64)[first], end - (1 if generate else 2)
        pieced = plain & (second <= last) & self.overlapping
        if pieced.any():
            pieced &= [template.is_regular(systems[turn] is not None, generate) for turn in first.tolist()]

        written = [
            template.closing(texts[c:b], generate=generate)
            if is_pieced
            else template.write(systems[a], roles[a], texts[a:b], generate=generate, plain=is_plain)
            for a, b, c, is_pieced, is_plain in zip(
                *(v.tolist() for v in (first, end, last, pieced, plain)), strict=True
            )
        ]
        earlier = []
        if pieced.any():
            turns, places = np.unique(first[pieced], return_inverse=True)
            openings = [template.opening(systems[t], roles[t], texts[t : t + 2 - roles[t]]) for t in turns.tolist()]
            opening = np.zeros_like(first)
            opening[pieced] = places
            earlier.append(Windows.over(self.encoder.encode(openings), opening, opening + pieced))
            earlier.append(Windows.over(self.exchanges, second * pieced, last * pieced))

        closings = [text for text, _ in written]
        if generate:
            return Windows.chain(*earlier, Windows.of(self.encoder.encode(closings))), None
        answers = CharRanges.of([spans if self.learns_all else spans[-1:] for _, spans in written])
        tokens, spans = self.encoder.encode_with_spans(closings, answers)
        closing = Windows.of(Ragged(tokens.values.astype(np.int32), tokens.offsets))
        labels = closing.onto(np.where(covered(spans, len(closing.values)), closing.values, IGNORED))
        return Windows.chain(*earlier, closing), Windows.chain(*map(ignored, earlier), labels)

    def fit(self, first: Array, end: Array, limit: int) -> tuple[Array, Array]:
        """The most turns that fit, from a user's turn on. What is left too long is a single answer."""
        if not self.generate:
            # A last turn of the user's teaches nothing.
            end = end - (np.array(self.roles)[end - 1] == USER)
        last = end - (1 if self.generate else 2)
        # Bisect on how many exchanges stay before the last; -1 if not even that fits.
        low, high = np.full(len(first), -1), np.maximum(last - first + 1, 0) // 2
        while len(open_ := np.flatnonzero(low < high)):
            middle = (low[open_] + high[open_] + 1) // 2
            fits = self.encode(np.maximum(first[open_], last[open_] - 2 * middle), end[open_])[0].totals() <= limit
            low[open_[fits]], high[open_[~fits]] = middle[fits], middle[~fits] - 1
        first = np.where(low < 0, end - 1, np.maximum(first, last - 2 * low))
        if self.generate:
            for row in np.flatnonzero(low < 0):
                first[row] = self._shortened(int(first[row]), limit)
                end[row] = first[row] + 1
        return first, end

    def _shortened(self, turn: int, limit: int) -> int:
        """Add a turn that is as much of the end of this one as fits a prompt, and give its number."""
        self.job.notes[f"truncated: last turns over {limit} tokens lost their start"] += 1
        text, system = self.texts[turn], self.systems[turn]
        while True:
            prompt = self.template.write(system, USER, [text], generate=True, plain=False)[0]
            excess = len(self.encoder.encode([prompt]).values) - limit
            if excess <= 0:
                break
            starts = self.encoder.locate([text]).values[:, 1]
            if excess >= len(starts):
                raise _no_room(limit)
            text = text[max(starts[excess], 1) :]
        self.texts.append(text)
        self.roles.append(USER)
        self.systems.append(system)
        self.odd = np.append(self.odd, self.odd[-1] + 1)
        return len(self.texts) - 1


class Messages(Field, frozen=True):
    """`messages`, a list of roles and contents; and `completion`, the response, if the example rule leaves one."""

    refuses: ClassVar[tuple[str, ...]] = ("max_length", "pad_to_multiple_of", "padding_side", "return_entity_spans")

    system_prompt: str | None = None

    def columns(self, job: Job) -> Sequence[Column]:
        script, examples = job.script, job.examples
        speakers = map(ROLES.__getitem__, script.roles.tolist())
        turns = json_rows([{"role": r, "content": unescape(t)} for r, t in zip(speakers, script.texts, strict=True)])
        prompts = list(map(_system_prompts(script, self.system_prompt).__getitem__, examples.first.tolist()))
        numbers = {prompt: number for number, prompt in enumerate(dict.fromkeys(prompts))}
        rows = np.array([numbers[prompt] for prompt in prompts], np.int64)
        systems = json_rows([{"role": "system", "content": unescape(prompt or "")} for prompt in numbers])
        opening = Windows.over(systems, rows, rows + np.array(list(map(bool, prompts)), np.int64))
        columns = [
            Records("messages", Layout(), Windows.chain(opening, Windows.over(turns, examples.first, examples.end)))
        ]
        if examples.has_response and not job.generating:
            columns.append(Records("completion", Layout(), Windows.over(turns, examples.focus, examples.focus + 1)))
        return columns
