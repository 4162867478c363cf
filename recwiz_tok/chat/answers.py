"""Which characters of a rendered chat the assistant writes. Every route that gives labels or a mask asks here.

Between two messages that are input, a template writes: the end of the first, a header, the assistant's part, a stop
token, and the start of the second. Short dummy chats show where the header ends and which token is the stop.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from recwiz_tok.caches import Once
from recwiz_tok.chat.anchors import (
    PLACEHOLDER,
    UNMARKABLE,
    after_last_anchor,
    anchored,
    before_next_anchor,
    from_first_anchor,
    moved,
    without_anchors,
)
from recwiz_tok.data.messages import Message, is_learnt
from recwiz_tok.encoding.guard import Controls
from recwiz_tok.errors import InputError

_FUNCTION = {"name": "search", "arguments": {"query": PLACEHOLDER}}
QUESTION, ANSWER = {"role": "user", "content": "Hello"}, {"role": "assistant", "content": PLACEHOLDER}
CALL: Message = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": "call00001", "type": "function", "function": _FUNCTION}],
}
RESULT = {"role": "tool", "content": "Found", "tool_call_id": "call00001", "name": "search"}
AWKWARD = "Aa \"é\" 'b' <&>\\\n\n\t c\r\n" + "d " * 2000 + "."
_WORDS = re.compile(r"<[^<>\s]*>|\w+|.", re.DOTALL)
Render = Callable[[Sequence[Message], bool], str]


class Answers(NamedTuple):
    text: str
    # The characters to learn.
    ranges: list[tuple[int, int]]
    # If the template writes no stop token after the last answer, the one that would follow.
    missing_stop: str = ""


class _Header(NamedTuple):
    """From the end of the message before an answer: the generation prompt, and the part that every answer has."""

    prompt: str
    always: str


class _Stop(NamedTuple):
    """An answer ends in `token`, if the template has one, and `rest` follows that."""

    token: str
    rest: str
    is_written: bool = True


class AnswerFinder:
    """`render(messages, add_generation_prompt)` runs the template, under one system prompt and one list of tools."""

    def __init__(
        self,
        render: Render,
        controls: Controls,
        eos: str | None,
        unusual: Callable[[Sequence[str]], list[bool]],
        others: Once,
    ) -> None:
        """`others` holds the finders for other system prompts under the same tools."""
        self._render, self._controls, self._eos, self._unusual = render, controls, eos or "", unusual
        self._others, self._tokens = others, controls.tokens_in
        self.usual_header, self.stop = cache(self._header_after_role), cache(self._find_stop)
        self._copies = cache(self._copies_role)

    @cached_property
    def _like(self) -> "AnswerFinder":
        """The first finder under whose system prompt the same is written round an answer. Its probes serve here too."""
        with suppress(InputError):
            return self._others(
                from_first_anchor(self._render(anchored([QUESTION, ANSWER, QUESTION]), True)), lambda: self
            )
        return self

    def find(self, messages: Sequence[Message], text: str | None = None, *, generate: bool = False) -> Answers:
        """`text` is what the template writes for these messages, if that is known already."""
        plain, places = without_anchors(self._render(anchored(messages), generate), messages)
        if text is None:
            text = plain if self._anchors_change_nothing(messages) else self._render(messages, generate)
        ranges, missing_stop, end = [], "", 0
        for is_answer, group in groupby(messages, lambda message: message.get("role") == "assistant"):
            first, run = end, list(group)
            end += len(run)
            if not is_answer or not any(map(is_learnt, run)):
                continue
            base = places[first - 1][1] if first else 0
            region = plain[base : places[end][0] if end < len(messages) else len(plain)]
            following = messages[end]["role"] if end < len(messages) else "prompt" if generate else None
            start = self._start(messages[:first], region)
            stop = self._like.stop(bool(run[-1].get("tool_calls")), following)
            stretches = self._stretches(run, region, start, _end(region, start, stop))
            ranges += [(base + a, base + b) for a, b in stretches]
            missing_stop = "" if stop.is_written or not is_learnt(run[-1]) else stop.token
        if plain != text:
            ranges = moved(ranges, [end for _, end in places.values()], plain, text, self._controls)
        return Answers(text, ranges, missing_stop)

    def _anchors_change_nothing(self, messages: Sequence[Message]) -> bool:
        inputs = [message for message in messages if message.get("role") != "assistant"]
        texts: list[Any] = [message.get("content") for message in inputs]
        if not all(isinstance(text, str) for text in texts) or any(self._unusual(texts)):
            return False
        return all(map(self._copies, {message["role"] for message in inputs}))

    def _copies_role(self, role: str) -> bool:
        """Whether an awkward message of this role is written alike with anchors and without."""
        own = {"role": role, "content": AWKWARD}
        chat = [QUESTION, CALL, RESULT | own, ANSWER] if role == "tool" else [own, ANSWER, own, ANSWER]
        with suppress(InputError):
            plain = without_anchors(self._render(anchored(chat), False), chat)[0]
            return role in ("user", "tool") and plain == self._render(chat, False)
        return False

    # Where an answer starts

    def _start(self, earlier: Sequence[Message], region: str) -> int:
        """Where the generation prompt ends or, if the answer departs from that prompt, where it does so."""
        header = self._like.usual_header(earlier[-1]["role"]) if earlier else self.usual_header(None)
        # A message's own last spaces may come first.
        stripped = region.lstrip()
        if header is None or not stripped.startswith(header.always.lstrip()):
            header = self._header(earlier)
        if not header.prompt.strip():
            return len(self._shared(header.prompt, region))
        return len(region) - len(stripped) + len(self._shared(header.prompt.lstrip(), stripped))

    def _header_after_role(self, role: str | None) -> _Header | None:
        earlier: Any = {None: [], "user": [QUESTION], "tool": [QUESTION, CALL, RESULT]}.get(role)
        with suppress(InputError):
            return None if earlier is None else self._header(earlier)
        return None

    def _header(self, earlier: Sequence[Message]) -> _Header:
        marked = anchored(earlier)
        answered = after_last_anchor(self._render([*marked, ANSWER, QUESTION], False).rpartition(PLACEHOLDER)[0])
        if not earlier:
            return self._opening_header(answered)
        with suppress(InputError):
            prompt, bare = (after_last_anchor(self._render(marked, generate)) for generate in (True, False))
            always = self._shared(prompt, answered)
            # A generation prompt tells nothing if it adds no text, or only text that no answer has.
            if len(always) > len(self._shared(prompt, bare)) or prompt.strip() == answered.strip():
                return _Header(prompt, always)
        return _Header(answered, answered)

    def _opening_header(self, answered: str) -> _Header:
        """A template may have no prompt for an empty chat, so this takes the header that follows a question."""
        usual, own = self._like.usual_header("user"), self._like.own_header
        if not usual or not own or own not in answered:
            return _Header(answered, answered)
        always = answered[: answered.rindex(own) + len(own)]
        return _Header(always + usual.prompt[len(usual.always) :], always)

    def _shared(self, first: str, second: str) -> str:
        """The start that two texts have in common, less any word or token that only one of them finishes."""
        if second.startswith(first):
            return first
        pairs = zip(self._units(first), self._units(second[: len(first) + 200]), strict=False)
        return "".join(own for own, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    def _units(self, text: str) -> Iterator[str]:
        done = 0
        for at, token in self._tokens(text):
            yield from (*_WORDS.findall(text, done, at), token)
            done = at + len(token)
        yield from _WORDS.findall(text, done)

    # Where it ends

    def _tail(self, answer: Message, following: Sequence[Message] = (), *, generate: bool = False) -> str:
        """What the template writes after the last of an answer's own strings."""
        text = self._render(anchored([QUESTION, answer, *following]), generate)
        if PLACEHOLDER not in text:
            raise InputError("the chat template leaves out or rewrites an answer, so answers cannot be marked")
        return before_next_anchor(text.rpartition(PLACEHOLDER)[2])

    @cached_property
    def _ends_its_answers(self) -> bool:
        """If not, as with GLM, an answer is stopped by the token that opens the next message."""
        return bool(self._tokens(self._tail(ANSWER)))

    @cached_property
    def _stops_differ(self) -> bool:
        """Whether the last answer ends in another token than the earlier ones."""
        return not self._tokens(self._shared(self._tail(ANSWER), self._tail(ANSWER, [QUESTION])))

    @cached_property
    def _end_of_question(self) -> list[str]:
        """For a template that writes the generation prompt unasked, after answers too: the token that ends a turn."""
        prompted, bare = (self._render(anchored([QUESTION]), generate) for generate in (True, False))
        return [token for _, token in self._tokens(after_last_anchor(bare))[:1]] if prompted == bare else []

    def _find_stop(self, is_call: bool, following: str | None) -> _Stop:
        answer, usual = (CALL, RESULT) if is_call else (ANSWER, QUESTION)
        after = {"user": QUESTION, "tool": RESULT, "system": QUESTION | {"role": "system"}}.get(following or "", usual)
        try:
            last, between = self._tail(answer), self._tail(answer, [after])
        except InputError:
            if is_call or following not in ("user", None):
                return self.stop(False, following if is_call else "user")
            raise
        tail = self._tail(answer, generate=True) if following == "prompt" else between if following else last
        shared = self._shared(last, between)
        ends_later = self._stops_differ and self._tokens(last[len(shared) :])
        inside = self._tokens(shared) if self._ends_its_answers and not ends_later else []
        stops = [found for found in inside if found[1] in self._end_of_question][:1] or inside[-1:]
        for at, token in stops or [found for found in self._tokens(tail) if found[0] >= len(shared)][:1]:
            return _Stop(token, tail[at + len(token) :])
        if following is None:
            later = [token for at, token in self._tokens(between) if at >= len(shared)]
            return _Stop(next(iter(later), self._eos), "", is_written=False)
        return _Stop("", tail[len(shared) :].lstrip())

    # Several messages in a row

    @cached_property
    def own_header(self) -> str:
        """What opens an answer, without the end of the message before it."""
        header, bare = self._header([QUESTION]), after_last_anchor(self._render(anchored([QUESTION]), False))
        return header.always[len(self._shared(bare, header.always)) :]

    def _stretches(self, run: list[Message], region: str, start: int, end: int) -> list[tuple[int, int]]:
        """The learnt ones of an assistant's consecutive messages, without the headers between them."""
        parts = region[start:end].split(self.own_header) if len(run) > 1 and self.own_header else []
        if len(parts) != len(run):
            if not all(map(is_learnt, run)):
                raise InputError("the chat template joins messages that differ in weight, so they cannot be marked")
            return [(start, end)]
        stretches = []
        for number, part in enumerate(parts):
            is_last = number + 1 == len(run)
            # Where answers have no end of their own, the next header's first token is the stop.
            stop = "" if is_last or self._ends_its_answers else next(self._units(self.own_header))
            length = len(part + stop if is_last or stop else part.rstrip())
            stretches += [(start, start + length)] if is_learnt(run[number]) else []
            start += len(part) + len(self.own_header)
        return stretches


def _end(region: str, start: int, stop: _Stop) -> int:
    if not stop.is_written:
        return len(region)
    end = len(region)
    if stop.token:
        for _ in range(stop.rest.count(stop.token) + 1):
            end = region.rfind(stop.token, start, max(end, 0))
    else:
        end = region.rfind(stop.rest.rstrip(), start)
    if end < 0:
        raise InputError(UNMARKABLE)
    return end + len(stop.token)
