"""Turns as the template really renders them, under one system prompt and one list of tools."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from recwiz_tok.chat import forms
from recwiz_tok.chat.anchors import anchored, without_anchors
from recwiz_tok.chat.answers import ANSWER, QUESTION
from recwiz_tok.chat.template import ChatTemplate
from recwiz_tok.data.messages import END_THINK, REASONING_KEYS, THINK, Message, is_learnt, thought_and_speech
from recwiz_tok.data.roles import ROLES
from recwiz_tok.errors import InputError

# A turn's text or, if it has more than that, its messages. Every content is a string.
Said = str | Sequence[Message]
REASONING_LOST = "left out: reasoning that the chat template drops"
WORDS_LOST = "left out: words beside a tool call that the chat template drops"
TOOLS_LOST = "left out: lists of tools that the chat template cannot write"


class Rendered(NamedTuple):
    text: str
    # The characters to learn.
    answers: Sequence[tuple[int, int]] = ()
    # One entry for each thing that the template could not take as it was.
    notes: Sequence[str] = ()


class Goal(NamedTuple):
    """What a conversation is written for: a prompt to continue, or to learn every answer or only the last turn's."""

    generate: bool
    learns_all: bool


class ChatWriter:
    def __init__(self, template: ChatTemplate, system: str | None, tools: Any) -> None:
        self.template, self._system, self._tools = template, system, tools
        self._finder = template.finder(self.render, tools)

    def render(self, messages: Sequence[Message], generate: bool) -> str:
        template, system, said = self.template, self._system, list(messages)
        user_is_last = not said or said[-1]["role"] == "user"
        is_folded = system is not None and not template.takes_system[user_is_last]
        if (not said or said[0]["role"] != "user") and (is_folded or not template.lets_assistant_open):
            said.insert(0, {"role": "user", "content": ""})
        if is_folded:
            said[0] = said[0] | {"content": "\n\n".join(filter(None, (system, said[0]["content"])))}
        elif system is not None:
            said.insert(0, {"role": "system", "content": system})
        return template.run(template.adapted(said), generate, self._tools)

    @cached_property
    def _without_tools(self) -> "ChatWriter":
        return self if self._tools is None else ChatWriter(self.template, self._system, None)

    @cached_property
    def writes_tools(self) -> bool:
        chats = ([QUESTION], [QUESTION, ANSWER])
        try:
            return any(self.render(chat, False) != self._without_tools.render(chat, False) for chat in chats)
        except InputError:
            return False

    def write(self, role: int, turns: Sequence[Said], goal: Goal) -> Rendered:
        """`role` speaks the first turn, and speakers then alternate."""
        messages: list[Message] = []
        for number, turn in enumerate(turns):
            own = [{"role": ROLES[(role + number) % 2], "content": turn}] if isinstance(turn, str) else turn
            is_input = goal.generate or not (goal.learns_all or number + 1 == len(turns))
            messages += (self._as_template_takes(message, is_input=is_input) for message in own)
        notes: list[str] = []
        if any(message["role"] == "system" for message in messages) and not self.template.takes_later_system:
            messages = forms.with_system_as_user(messages, notes)
        refusals = []
        for writer, form, changes in self._forms(messages):
            try:
                text, answers, _ = writer.write_as_given(form, goal.generate)
            except InputError as error:
                refusals.append(error)
            else:
                thoughts = (thought for message in filter(is_learnt, messages) for thought in self._thoughts(message))
                words = (thought_and_speech(m)[1].strip() for m in form if "tool_calls" in m and is_learnt(m))
                notes += [*changes, *[REASONING_LOST] * _missing(thoughts, text), *[WORDS_LOST] * _missing(words, text)]
                return Rendered(text, answers, notes)
        raise refusals[0]

    def _thoughts(self, message: Message) -> Iterator[str]:
        yield message.get(self.template.reasoning_key, "").strip()
        if THINK in message["content"]:
            yield thought_and_speech(message)[0].strip().removeprefix(THINK).removesuffix(END_THINK).strip()

    def _as_template_takes(self, message: Message, *, is_input: bool) -> Message:
        if REASONING_KEYS[0] in message:
            message = {self.template.reasoning_key if k == REASONING_KEYS[0] else k: v for k, v in message.items()}
        return message | {"weight": 0} if is_input and message["role"] == "assistant" else message

    def _forms(self, messages: list[Message]) -> Iterator[tuple["ChatWriter", list[Message], list[str]]]:
        """Ever plainer forms of the conversation, each with what it changes."""
        template, counts = self.template, [len(message.get("tool_calls", ())) for message in messages]
        writer = self if self._tools is None or self.writes_tools else self._without_tools
        calls, results = sum(counts), sum(message["role"] == "tool" for message in messages)
        if not calls:
            yield writer, messages, []
        elif template.takes_calls:
            worded = sum(bool(count and message["content"]) for count, message in zip(counts, messages, strict=True))
            bare = [message | {"content": ""} if "tool_calls" in message else message for message in messages]
            choices = [(messages, list[str]())] if not worded or template.takes_words_with_calls else []
            for form, lost in [*choices, *[(bare, [WORDS_LOST] * worded)] * bool(worded)]:
                if max(counts) == 1 or template.takes_calls_together:
                    yield writer, form, lost
                yield writer, list(forms.one_call_at_a_time(form)), [*lost, *[forms.CALLS_APART] * calls]
        yield self._without_tools, list(forms.speech_only(messages)), [forms.CALLS_LOST] * (calls + results)

    def write_as_given(self, messages: list[Message], generate: bool) -> Rendered:
        if generate:
            if any(message["role"] == "tool" for message in messages):
                without_anchors(self.render(anchored(messages), generate), messages)
            return Rendered(self.render(messages, generate))
        text, answers, stop = self._finder.find(messages)
        if stop and answers:
            answers[-1] = answers[-1][0], answers[-1][1] + len(stop)
        return Rendered(text + stop, answers)


def _missing(strings: Iterable[str], text: str) -> int:
    return sum(max(count - text.count(string), 0) for string, count in Counter(filter(None, strings)).items())
