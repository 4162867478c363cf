"""Runs of turns as ids under a chat template."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress, count
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.chat.pieces import CLOSING, EXCHANGE, OPENING, WHOLE, Pieces
from recwiz_tok.chat.template import ChatTemplate
from recwiz_tok.chat.writer import TOOLS_LOST, ChatWriter, Goal, Rendered, Said
from recwiz_tok.data.roles import USER
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Job, covered, ignored
from recwiz_tok.fields.chat_turns import guarded_names, said
from recwiz_tok.files.json_values import to_json
from recwiz_tok.ragged import IGNORED, Array, Ragged, offsets_of, owners
from recwiz_tok.tensors.columns import Windows

_FEW, _SHORT = 8, 40


class Rows(NamedTuple):
    ids: Windows
    labels: Windows | None
    # For each row, its last piece.
    written: list[Rendered]


def system_prompts(job: Job, default: str | None) -> list[str | None]:
    """Each dialogue's."""
    fallback = job.engine.guard(default) if default else None
    return [prompt or fallback for prompt in job.corpus.system_prompts]


class _Templates:
    """A stream's templates under one set of options. It outlives a job, so that what was learnt of them is kept."""

    def __init__(self, stream: Stream, options: dict[str, Any]) -> None:
        settings, self._cuts_before = stream.settings, stream.codec.cuts_before
        if not settings.chat_template:
            raise InputError("chat recipes need a tokenizer with a chat template; pass an instruction-tuned model's")
        variables, controls = settings.special_tokens | options, stream.codec.controls
        self.usual = self.with_tools = ChatTemplate(settings.chat_template, variables, controls)
        if settings.tool_template:
            self.with_tools = ChatTemplate(settings.tool_template, variables, controls)
        self.pieces = lru_cache(256)(self._pieces)

    def _pieces(self, system: str | None, tools: bytes | None, goal: Goal) -> Pieces:
        template = self.with_tools if tools else self.usual
        return Pieces(ChatWriter(template, system, tools and json.loads(tools)), goal, self._cuts_before)

    def unusual(self, turns: Sequence[Said]) -> list[bool]:
        """For each turn, whether a template may treat it in a way of its own."""
        texts = [turn if isinstance(turn, str) else "" for turn in turns]
        unusual = self.usual.unusual(texts)
        return unusual if self.with_tools is self.usual else list(map(or_, unusual, self.with_tools.unusual(texts)))


class ChatRows:
    """A row is rendered whole or, where rows overlap, is an opening, a window on shared exchanges, and a closing."""

    def __init__(self, job: Job, stream: Stream, system_prompt: str | None, options: Any, *, generate: bool) -> None:
        corpus, guard = job.corpus, job.engine.guard
        self.encoder, self.goal = stream.codec.encoder, Goal(generate, job.examples.rule == "dialogue")
        key = json.dumps(options), repr(stream.settings)
        self._templates = stream.codec.once(key, lambda: _Templates(stream, options or {}))

        texts = list(map(stream.rewrite, job.message_texts)) if job.may_have_markers else job.message_texts
        self.turns: list[Said] = list(texts)
        for turn in compress(count(), corpus.logged):
            self.turns[turn] = said(corpus.logged[turn], texts[turn], guard, job.notes)
        self.roles, self._dialogues = corpus.roles.tolist(), owners(corpus.turn_offsets).tolist()
        # For each turn, how many earlier turns must be rendered for real.
        self._unusual_before = offsets_of(self._templates.unusual(self.turns)).tolist()
        guarded = lru_cache(256)(lambda tools: to_json(guarded_names(json.loads(tools), guard)))
        tools = [guarded(to_json(own)) if own else None for own in corpus.tools]
        self._settings = list(zip(system_prompts(job, system_prompt), tools, strict=True))

        uses = Counter(self._settings)
        # Checking a shortcut takes more renderings than it saves a short dialogue whose system prompt is its own.
        lengths = np.diff(corpus.turn_offsets).tolist()
        self._is_one_off = [
            len(uses) > _FEW and uses[s] == 1 and n < _SHORT for s, n in zip(self._settings, lengths, strict=True)
        ]

        self._is_pieced = np.zeros(corpus.num_turns, bool)
        self._exchanges = Ragged.from_rows([])
        if not self.goal.learns_all and len(job.examples) > 1:
            self._share_exchanges(job.examples.first, job.examples.end + (job.examples.has_response and not generate))

    def _pieces(self, turn: int) -> Pieces:
        return self._templates.pieces(*self._settings[self._dialogues[turn]], self.goal)

    def write(self, piece: int, first: int, end: int) -> Rendered | None:
        ordinary = self._unusual_before[first] == self._unusual_before[end]
        ordinary &= not self._is_one_off[self._dialogues[first]]
        return self._pieces(first).write(piece, self.roles[first], self.turns[first:end], ordinary=ordinary)

    def add_turn(self, text: str, like: int) -> int:
        """Add a question of its own to the dialogue of the turn `like`, and give its number."""
        self.turns.append(text)
        self.roles.append(USER)
        self._dialogues.append(self._dialogues[like])
        self._unusual_before.append(self._unusual_before[-1] + 1)
        return len(self.turns) - 1

    def last_question(self, end: Array) -> Array:
        return end - 1 - np.array([self.roles[turn - 1] for turn in end.tolist()], np.int64)

    def _share_exchanges(self, first: Array, end: Array) -> None:
        """Encode once each exchange of the dialogues whose rows can be pieced together."""
        texts = [""] * len(self.turns)
        # Rows are in order, so this keeps each dialogue's longest.
        longest = dict(
            zip(first.tolist(), zip(end.tolist(), self.last_question(end).tolist(), strict=True), strict=True)
        )
        for start, (stop, last) in longest.items():
            second = start + 2 - self.roles[start]
            is_unusual = self._unusual_before[start] != self._unusual_before[stop]
            has_logs = is_unusual and not all(isinstance(turn, str) for turn in self.turns[start:stop])
            if (
                last <= second
                or self._is_one_off[self._dialogues[start]]
                or not self._pieces(start).is_regular(has_logs)
            ):
                continue
            middles = [self.write(EXCHANGE, turn, turn + 2) for turn in range(second, last, 2)]
            if is_unusual and not self._add_up([self.write(OPENING, start, second), *middles], start, last, stop):
                continue
            if all(middles):
                texts[second:last:2] = [middle.text for middle in middles if middle]
                self._is_pieced[start:stop] = True
        self._exchanges = self.encoder.encode(texts)

    def _add_up(self, pieces: list[Rendered | None], first: int, last: int, end: int) -> bool:
        pieces, whole = [*pieces, self.write(CLOSING, last, end)], self.write(WHOLE, first, end)
        return whole is not None and all(pieces) and "".join(piece.text for piece in pieces if piece) == whole.text

    def encode(self, first: Array, end: Array) -> Rows:
        second = first + 2 - np.array([self.roles[turn] for turn in first.tolist()], np.int64)
        last = self.last_question(end)
        pieced = second <= last
        pieced[pieced] = self._is_pieced[first[pieced]]
        starts = dict(zip(first[pieced].tolist(), second[pieced].tolist(), strict=True))
        openings = {turn: self.write(OPENING, turn, stop) for turn, stop in starts.items()}
        written: list[Any] = []
        for row, (a, b, c, is_pieced) in enumerate(zip(*(v.tolist() for v in (first, last, end, pieced)), strict=True)):
            closing = self.write(CLOSING, b, c) if is_pieced and openings[a] else None
            if closing is None:
                pieced[row], closing = False, self.write(WHOLE, a, c)
            written.append(closing)

        earlier = []
        if pieced.any():
            turns, places = np.unique(first[pieced], return_inverse=True)
            tokens = self.encoder.encode([opening.text for turn in turns.tolist() if (opening := openings[turn])])
            row_of = np.zeros_like(first)
            row_of[pieced] = places
            earlier = [Windows.over(tokens, row_of, row_of + pieced)]
            earlier.append(Windows.over(self._exchanges, second * pieced, last * pieced))
        closings = [piece.text for piece in written]
        if self.goal.generate:
            return Rows(Windows.chain(*earlier, Windows.of(self.encoder.encode(closings))), None, written)
        tokens, spans = self.encoder.encode_with_spans(closings, CharRanges.of([piece.answers for piece in written]))
        ids = Windows.of(Ragged(tokens.values.astype(np.int32), tokens.offsets))
        labels = ids.onto(np.where(covered(spans, len(ids.values)), ids.values, IGNORED))
        return Rows(Windows.chain(*earlier, ids), Windows.chain(*map(ignored, earlier), labels), written)

    def count_losses(self, rows: Rows, first: Array, notes: Counter[str]) -> None:
        notes.update(note for piece in rows.written for note in piece.notes)
        with_tools = {
            self._dialogues[turn]: turn for turn in first.tolist() if self._settings[self._dialogues[turn]][1]
        }
        notes[TOOLS_LOST] += sum(not self._pieces(turn).writer.writes_tools for turn in with_tools.values())
