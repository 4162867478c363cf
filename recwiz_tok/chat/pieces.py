"""Two shortcuts past the real rendering. Each is checked under the system prompt and the tools that it serves.

Filling: a run of ordinary texts is rendered once for its shape, on placeholders, and the texts then fill the gaps.
Piecing: rows that overlap are an opening, whole exchanges and a closing, so each exchange is rendered only once.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache, partial
from itertools import accumulate, product
from typing import Any, NamedTuple

from recwiz_tok.chat.anchors import PLACEHOLDER
from recwiz_tok.chat.answers import AWKWARD, CALL, RESULT
from recwiz_tok.chat.writer import ChatWriter, Goal, Rendered, Said
from recwiz_tok.data.messages import REASONING_KEYS, with_strings_changed
from recwiz_tok.data.roles import USER
from recwiz_tok.errors import InputError

WHOLE, OPENING, EXCHANGE, CLOSING = range(4)
_THINKS = {REASONING_KEYS[0]: "Hm"}
_TOOL_TURN = with_strings_changed(
    [CALL | _THINKS, RESULT, {"role": "assistant", "content": "Yes"} | _THINKS], lambda s: s.replace(PLACEHOLDER, "it")
)


class Form(NamedTuple):
    """What the template writes round the texts, and each answer's edges as a number of parts and an offset."""

    glue: list[str]
    answers: list[tuple[int, int, int, int]]

    @classmethod
    def of(cls, written: Rendered | None, count: int) -> "Form | None":
        if written is None or written.text.count(PLACEHOLDER) != count:
            return None

        def edge(position: int) -> tuple[int, int]:
            before = written.text[:position].split(PLACEHOLDER)
            return 2 * len(before) - 2, len(before[-1])

        return cls(written.text.split(PLACEHOLDER), [(*edge(start), *edge(end)) for start, end in written.answers])

    @classmethod
    def is_faithful(cls, write: Callable[[list[str]], Rendered | None], count: int) -> bool:
        """Whether `write` puts so many texts, however awkward, into the gaps of one form."""
        form = cls.of(write([PLACEHOLDER] * count), count)
        # They differ from each other, unlike the placeholders, since a template may compare messages.
        texts = [f"{number}{AWKWARD}" for number in range(count)]
        return form is not None and (real := write(texts)) is not None and form.fill(texts).text == real.text

    def fill(self, texts: Sequence[Said]) -> Rendered:
        parts: list[Any] = [""] * (len(self.glue) + len(texts))
        parts[::2], parts[1::2] = self.glue, texts
        if not self.answers:
            return Rendered("".join(parts))
        starts = [0, *accumulate(map(len, parts))]
        return Rendered("".join(parts), [(starts[a] + b, starts[c] + d) for a, b, c, d in self.answers])


class Pieces:
    def __init__(self, writer: ChatWriter, goal: Goal, cuts_before: Callable[[str], bool]) -> None:
        self.writer, self._goal, self._cuts_before = writer, goal, cuts_before
        self._last = ["q"] if goal.generate else ["q", "a"]
        self._form = lru_cache(1024)(self._make_form)
        self.is_regular = cache(self._is_regular)

    def write(self, piece: int, role: int, turns: Sequence[Said], *, ordinary: bool) -> Rendered | None:
        """None if this piece changes the text round it. `ordinary` turns hold nothing that the template notices."""
        form = self._form(piece, role, len(turns)) if ordinary else None
        return form.fill(turns) if form else self._render(piece, role, turns)

    def _make_form(self, piece: int, role: int, count: int) -> Form | None:
        return Form.of(self._render(piece, role, [PLACEHOLDER] * count), count) if self._copies_texts else None

    @cached_property
    def _copies_texts(self) -> bool:
        return Form.is_faithful(partial(self._render, WHOLE, USER), 2 + len(self._last))

    @cached_property
    def _frame(self) -> tuple[str, str] | None:
        """A dummy opening and closing, parted at a token before which text may be cut."""
        text = self.writer.write(USER, ["a", PLACEHOLDER, PLACEHOLDER, *self._last[1:]], self._goal).text
        if text.count(PLACEHOLDER) != 2:
            return None
        before, joint, after = text.split(PLACEHOLDER)
        cuts = [at for at, token in self.writer.template.controls.scan(joint) if self._cuts_before(token)]
        return (f"{before}b{joint[: cuts[-1]]}", f"{joint[cuts[-1] :]}q{after}") if cuts else None

    def _render(self, piece: int, role: int, turns: Sequence[Said]) -> Rendered | None:
        if piece == WHOLE:
            return self.writer.write(role, turns, self._goal)
        if self._frame is None:
            return None
        has_opening, has_closing = piece != OPENING, piece != CLOSING
        framed = [*["a", "b"] * has_opening, *turns, *self._last * has_closing]
        text, answers, notes = self.writer.write(USER if has_opening else role, framed, self._goal)
        before, after = self._frame[0] * has_opening, self._frame[1] * has_closing
        if not (text.startswith(before) and text[len(before) :].endswith(after)):
            return None
        answers = [] if has_closing else [(start - len(before), end - len(before)) for start, end in answers]
        return Rendered(text[len(before) : len(text) - len(after)], answers, notes)

    def _is_regular(self, has_logs: bool) -> bool:
        """Whether pieces add up to the real rendering, wherever a row starts and however many exchanges it has."""
        answers: list[Said] = ["y", _TOOL_TURN] if has_logs else ["y"]
        try:
            for opener, answer, middles in product(answers, answers, (0, 1, 3)):
                for opening in ([opener], ["x", opener]):
                    role, last = len(opening) % 2, ["x", answer][: len(self._last)]
                    parts = [
                        (OPENING, role, opening),
                        *[(EXCHANGE, USER, ["x", answer])] * middles,
                        (CLOSING, USER, last),
                    ]
                    pieces = [self._render(*part) for part in parts]
                    whole = self.writer.write(role, [turn for *_, turns in parts for turn in turns], self._goal)
                    if None in pieces or "".join(piece.text for piece in pieces if piece) != whole.text:
                        return False
        except InputError:
            return False
        return True
