"""A model's own chat template, and what dummy chats show that it can write."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product, starmap
from typing import Any, NamedTuple

from jinja2 import nodes

from recwiz_tok.caches import Once
from recwiz_tok.chat.anchors import PLACEHOLDER
from recwiz_tok.chat.answers import ANSWER, CALL, QUESTION, RESULT, AnswerFinder, Render
from recwiz_tok.chat.sandbox import compile_template
from recwiz_tok.data.markup import GUARD
from recwiz_tok.data.messages import REASONING_KEYS, Message
from recwiz_tok.encoding.guard import Controls
from recwiz_tok.errors import InputError

_ESCAPED_GUARD = GUARD.encode("unicode_escape").decode()
_PARAMETERS = {"type": "object", "properties": {"query": {"type": "string", "description": "Words"}}}
_TOOLS = [{"type": "function", "function": {"name": "search", "description": "Search", "parameters": _PARAMETERS}}]


class _CallStyle(NamedTuple):
    """How a template wants a message with calls: its arguments as JSON text or parsed, and its content if empty."""

    arguments_as_text: bool
    no_content: str | None

    def of(self, message: Message) -> Message:
        if not message.get("tool_calls") or self == (False, ""):
            return message
        calls = (
            list(map(_with_text_arguments, message["tool_calls"])) if self.arguments_as_text else message["tool_calls"]
        )
        return message | {"content": message.get("content") or self.no_content, "tool_calls": calls}


def _with_text_arguments(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function", {})
    if isinstance(function.get("arguments", ""), str):
        return call
    return call | {"function": function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}}


def _as_parts(message: Message) -> Message:
    content = message.get("content")
    return message | {"content": [{"type": "text", "text": content}]} if isinstance(content, str) else message


class ChatTemplate:
    def __init__(self, source: str, variables: Mapping[str, Any], controls: Controls) -> None:
        self.controls, self._finders = controls, Once()
        self._variables = {"tools": None, "documents": None, **variables}
        self._tree, self._template = compile_template(source)

    def run(self, messages: Sequence[Message], generate: bool, tools: Any = None) -> str:
        variables = self._variables if tools is None else self._variables | {"tools": tools}
        try:
            text = self._template.render(variables, messages=list(messages), add_generation_prompt=generate)
        except Exception as error:  # A template is a program, and can raise anything.
            raise InputError(f"the chat template refuses a dialogue: {error}") from None
        # A template that writes a value as Python does, or as ASCII JSON, spells the guards out.
        if _ESCAPED_GUARD in text and repr(_ESCAPED_GUARD)[1:-1] not in repr((messages, tools)):
            return text.replace(_ESCAPED_GUARD, GUARD)
        return text

    def adapted(self, messages: Sequence[Message]) -> Sequence[Message]:
        """With contents and calls in the types that this template writes."""
        if any("tool_calls" in message for message in messages) and self._call_style:
            messages = list(map(self._call_style.of, messages))
        return list(map(_as_parts, messages)) if self._needs_parts else messages

    def _writes(self, messages: Sequence[Message], placeholders: int, tools: Any = None) -> bool:
        messages = list(map(_as_parts, messages)) if self._needs_parts else messages
        try:
            return self.run(messages, messages[-1]["role"] == "user", tools).count(PLACEHOLDER) == placeholders
        except InputError:
            return False

    def _accepts(self, *roles: str) -> bool:
        return self._writes([{"role": role, "content": PLACEHOLDER} for role in roles], len(roles))

    def _writes_calls(self, style: _CallStyle | None, count: int = 1, words: str = "") -> bool:
        calls = [CALL["tool_calls"][0] | {"id": f"call0000{number}"} for number in range(count)]
        results = [RESULT | {"content": PLACEHOLDER, "tool_call_id": call["id"]} for call in calls]
        message = CALL | {"content": words, "tool_calls": calls}
        return style is not None and self._writes(
            [QUESTION, style.of(message), *results, ANSWER], 2 * count + 1, _TOOLS
        )

    @cached_property
    def _call_style(self) -> _CallStyle | None:
        return next(filter(self._writes_calls, starmap(_CallStyle, product((False, True), ("", None)))), None)

    @property
    def takes_calls(self) -> bool:
        return self._call_style is not None

    @cached_property
    def takes_calls_together(self) -> bool:
        return self._writes_calls(self._call_style, count=2)

    @cached_property
    def takes_words_with_calls(self) -> bool:
        """If not, the words would make it leave the call out."""
        return self._writes_calls(self._call_style, words="Wait")

    @cached_property
    def _needs_parts(self) -> bool:
        """Templates for text and images may write content only if it is a list of parts."""
        try:
            return self.run([ANSWER | {"role": "user"}, ANSWER], False).count(PLACEHOLDER) < 2
        except InputError:
            return True

    @cached_property
    def takes_system(self) -> dict[bool, bool]:
        """By whether the user speaks last: Mistral's writes a system prompt only into a last turn of the user's."""
        return {True: self._accepts("system", "user"), False: self._accepts("system", "user", "assistant")}

    @cached_property
    def takes_later_system(self) -> bool:
        return self._accepts("user", "assistant", "system", "user", "assistant")

    @cached_property
    def lets_assistant_open(self) -> bool:
        return self._accepts("assistant", "user", "assistant")

    @cached_property
    def reasoning_key(self) -> str:
        answers = {key: ANSWER | {"content": "Yes", key: PLACEHOLDER} for key in REASONING_KEYS}
        return next((key for key, answer in answers.items() if self._writes([QUESTION, answer], 1)), REASONING_KEYS[0])

    def finder(self, render: Render, tools: Any = None) -> AnswerFinder:
        others = self._finders(repr(tools), Once)
        return AnswerFinder(render, self.controls, self._variables.get("eos_token"), self.unusual, others)

    def unusual(self, texts: Sequence[str]) -> list[bool]:
        """For each text, whether the template may treat it in a way of its own."""
        searched, compared = self._noticed
        unusual, joined = [not text or text != text.strip() or text in compared for text in texts], "".join(texts)
        for literal in filter(joined.__contains__, searched):
            unusual = [is_so or literal in text for is_so, text in zip(unusual, texts, strict=True)]
        return unusual

    @cached_property
    def _noticed(self) -> tuple[set[str], set[str]]:
        """The strings that it searches for, splits on or replaces; and those that it compares whole values with."""

        def literals(operands: list[Any]) -> set[str]:
            found = [
                const.value
                for node in operands
                for const in (node, *node.find_all(nodes.Const))
                if isinstance(const, nodes.Const)
            ]
            return {value for value in found if isinstance(value, str) and value}

        uses: list[Any] = [*self._tree.find_all((nodes.Call, nodes.Filter))]
        tests = list(self._tree.find_all(nodes.Compare))
        searched = [
            argument for use in uses for argument in use.args if isinstance(argument, nodes.Const | nodes.Tuple)
        ]
        searched += [test.expr for test in tests if test.ops[0].op in ("in", "notin")]
        searched += [
            test.ops[0].expr for test in tests if any(isinstance(n, nodes.Slice) for n in test.find_all(nodes.Slice))
        ]
        return literals(searched), literals(tests)
