"""Runs of turns as ids under a chat template, and the most turns that fit a limit."""

from functools import cached_property

import numpy as np

from recwiz_tok.data.roles import USER
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Job, covered, ignored
from recwiz_tok.fields.chat_template import ChatTemplate
from recwiz_tok.ragged import IGNORED, Array, Ragged, offsets_of, owners
from recwiz_tok.tensors.columns import Windows


def system_prompts(job: Job, default: str | None) -> list[str | None]:
    """Each turn's dialogue's."""
    corpus, fallback = job.corpus, job.engine.guard(default) if default else None
    prompts = [prompt or fallback for prompt in corpus.system_prompts]
    return list(map(prompts.__getitem__, owners(corpus.turn_offsets).tolist()))


def no_room(limit: int) -> InputError:
    return InputError(f"max_length={limit} leaves no room for a turn beside the chat template and system prompt")


class ChatRows:
    """Runs of turns as ids: an opening, a window on exchanges that are encoded once, and a closing."""

    def __init__(self, job: Job, stream: Stream, system_prompt: str | None, options: str, *, generate: bool) -> None:
        corpus = job.corpus_for(stream)
        self.job, self.encoder, self.generate = job, stream.codec.encoder, generate
        self.template = stream.codec.once((options, repr(stream.settings)), lambda: ChatTemplate(stream, options))
        self.texts, self.roles = list(corpus.texts), corpus.roles.tolist()
        self.systems = system_prompts(job, system_prompt)
        # For each turn, how many earlier turns the template must render for real.
        self.unusual_before = offsets_of(self.template.unusual(self.texts))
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
        plain = self.unusual_before[end] == self.unusual_before[first]
        second, last = (
            first + 2 - np.array([roles[turn] for turn in first.tolist()], np.int64),
            end - (1 if generate else 2),
        )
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
            end = end - (self.job.corpus.roles[end - 1] == USER)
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
                raise no_room(limit)
            text = text[max(starts[excess], 1) :]
        self.texts.append(text)
        self.roles.append(USER)
        self.systems.append(system)
        self.unusual_before = np.append(self.unusual_before, self.unusual_before[-1] + 1)
        return len(self.texts) - 1
