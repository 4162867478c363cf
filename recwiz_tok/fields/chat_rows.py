"""Runs of turns as ids under a chat template."""

import json
import secrets
from collections import Counter
from collections.abc import Sequence
from datetime import date
from functools import lru_cache
from itertools import compress, count
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.chat.answers import AWKWARD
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
# Stands for the system prompt where rows have many, so that all share what is learnt of the template.
_SLOT = f"\ufdd1{secrets.randbits(64)}\ufdd2"


# A system prompt, and a list of tools as JSON.
_Settings = tuple[str | None, bytes | None]


class Rows(NamedTuple):
    ids: Windows
    labels: Windows | None
    # For each row, its last piece.
    written: list[Rendered]


def _filled(written: Rendered, prompt: str) -> Rendered:
    text, answers, notes = written
    growth = len(prompt) - len(_SLOT)
    moved = [(a + growth * text.count(_SLOT, 0, a), b + growth * text.count(_SLOT, 0, b)) for a, b in answers]
    return Rendered(text.replace(_SLOT, prompt), moved or answers, notes)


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
        self.pieces, self.copies_system = lru_cache(256)(self._pieces), lru_cache(256)(self._copies_system)

    def _pieces(self, system: str | None, tools: bytes | None, goal: Goal) -> Pieces:
        template = self.with_tools if tools else self.usual
        return Pieces(ChatWriter(template, system, tools and json.loads(tools)), goal, self._cuts_before)

    def _copies_system(self, tools: bytes | None, goal: Goal) -> bool:
        """Whether the template writes a system prompt as it is."""
        turns = ["q", "a", "q", "a"][: 4 - goal.generate]
        slot, real = (self.pieces(system, tools, goal).writer.write(USER, turns, goal) for system in (_SLOT, AWKWARD))
        return _filled(slot, AWKWARD) == real

    def unusual(self, turns: Sequence[Said]) -> list[bool]:
        """For each turn, whether a template may treat it in a way of its own."""
        texts = [turn if isinstance(turn, str) else "" for turn in turns]
        unusual = self.usual.unusual(texts)
        return unusual if self.with_tools is self.usual else list(map(or_, unusual, self.with_tools.unusual(texts)))


class ChatRows:
    """A row is rendered whole or, where rows overlap, is an opening, a window on shared exchanges, and a closing."""

    def __init__(self, job: Job, stream: Stream, prompts: list[str | None], options: Any, *, generate: bool) -> None:
        """`prompts` has each row's system prompt."""
        corpus, guard = job.corpus, job.engine.guard
        self.encoder, self.goal = stream.codec.encoder, Goal(generate, job.examples.rule == "dialogue")
        # A template may write the date.
        key = json.dumps(options), repr(stream.settings), date.today()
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
        self._prompts, self._settings = prompts, self._settings_for(job, prompts, tools)
        self._are_prompts_unusual = self._templates.unusual([prompt or "" for prompt in prompts])

        uses = Counter(self._settings)
        # Checking a shortcut takes more renderings than it saves a short dialogue whose settings are its own.
        lengths = np.diff(corpus.turn_offsets).tolist()
        self._is_one_off = [
            len(uses) > _FEW and uses[s] == 1 and n < _SHORT for s, n in zip(self._settings, lengths, strict=True)
        ]

        self._is_pieced = np.zeros(corpus.num_turns, bool)
        self._exchanges = Ragged.from_rows([])
        if not self.goal.learns_all and len(job.examples) > 1:
            self._share_exchanges(job.examples.first, job.examples.end + (job.examples.has_response and not generate))

    def _settings_for(self, job: Job, prompts: list[str | None], tools: list[bytes | None]) -> list[_Settings]:
        """For each dialogue, the system prompt and the tools under which its rows are rendered."""
        systems: list[str | None] = [None] * len(tools)
        for dialogue, prompt in zip(job.dialogues.tolist(), prompts, strict=True):
            systems[dialogue] = systems[dialogue] or prompt
        shared = {own for own, uses in Counter(tools).items() if uses > 1 or len(tools) == 1}
        has_many = job.prompt_template is not None or len(set(prompts)) > _FEW
        if has_many:
            slotted = {own for own in shared if self._templates.copies_system(own, self.goal)}
            systems = [
                _SLOT if system and own in slotted else system for system, own in zip(systems, tools, strict=True)
            ]
        return list(zip(systems, tools, strict=True))

    def _pieces(self, turn: int) -> Pieces:
        return self._templates.pieces(*self._settings[self._dialogues[turn]], self.goal)

    def _fits_settings(self, row: int, turn: int) -> bool:
        """Whether a row's system prompt is its dialogue's, or can fill that one's slot."""
        system = self._settings[self._dialogues[turn]][0]
        return not self._are_prompts_unusual[row] if system == _SLOT else system == self._prompts[row]

    def write(self, piece: int, first: int, end: int, row: int | None = None) -> Rendered | None:
        """With a `row`, under that one's system prompt."""
        role, turns, dialogue = self.roles[first], self.turns[first:end], self._dialogues[first]
        system, tools = self._settings[dialogue]
        if row is not None and not self._fits_settings(row, first):
            return self._templates.pieces(self._prompts[row], tools, self.goal).write(
                piece, role, turns, ordinary=False
            )
        ordinary = self._unusual_before[first] == self._unusual_before[end] and not self._is_one_off[dialogue]
        written = self._pieces(first).write(piece, role, turns, ordinary=ordinary)
        return (
            _filled(written, self._prompts[row] or "") if written and row is not None and system == _SLOT else written
        )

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
            if all(middle and _SLOT not in middle.text for middle in middles):
                texts[second:last:2] = [middle.text for middle in middles if middle]
                self._is_pieced[start:stop] = True
        self._exchanges = self.encoder.encode(texts)

    def _add_up(self, pieces: list[Rendered | None], first: int, last: int, end: int) -> bool:
        pieces, whole = [*pieces, self.write(CLOSING, last, end)], self.write(WHOLE, first, end)
        return whole is not None and all(pieces) and "".join(piece.text for piece in pieces if piece) == whole.text

    def encode(self, first: Array, end: Array, numbers: Array | None = None) -> Rows:
        """`numbers` says which of the job's rows these are; by default, all."""
        second = first + 2 - np.array([self.roles[turn] for turn in first.tolist()], np.int64)
        last, numbers = self.last_question(end), np.arange(len(first)) if numbers is None else numbers
        pieced = second <= last
        pieced[pieced] = self._is_pieced[first[pieced]]
        # Each distinct opening and its place among them; and for each row, that place.
        openings: dict[tuple[int, str | None], tuple[int, Rendered | None]] = {}
        opening_of, written = np.zeros_like(first), list[Any]()
        columns = (values.tolist() for values in (numbers, first, second, last, end, pieced))
        for place, (row, start, middle, question, stop, is_pieced) in enumerate(zip(*columns, strict=True)):
            closing = None
            if is_pieced and self._fits_settings(row, start):
                if (key := (start, self._prompts[row])) not in openings:
                    openings[key] = len(openings), self.write(OPENING, start, middle, row)
                opening_of[place], opening = openings[key]
                closing = opening and self.write(CLOSING, question, stop, row)
            if closing is None:
                pieced[place], closing = False, self.write(WHOLE, start, stop, row)
            written.append(closing)

        earlier = []
        if pieced.any():
            tokens = self.encoder.encode([opening.text if opening else "" for _, opening in openings.values()])
            earlier = [Windows.over(tokens, opening_of, opening_of + pieced)]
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
