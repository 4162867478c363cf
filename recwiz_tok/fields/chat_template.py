"""A model's own chat template, rendered quickly and with the place of each message known.

A template is run once for each shape of conversation, on placeholders. What lies between them, the glue, is then
filled with real messages. A message that the template could treat specially is rendered for real.
"""

import json
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, product
from typing import Any

from jinja2 import nodes

from recwiz_tok.data.roles import ASSISTANT, ROLES, USER
from recwiz_tok.encoding.packed_text import containing
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.errors import InputError
from recwiz_tok.fields.chat_answers import PLACEHOLDER, AnswerFinder, align, glue_of
from recwiz_tok.fields.chat_sandbox import compile_template

_AWKWARD = "Aa \"é\" 'b' <&>\\\n\n\t c\r\n" + "d " * 200 + "."


def _fill(glue: Sequence[str], contents: Sequence[str]) -> list[str]:
    parts = [""] * (len(glue) + len(contents))
    parts[::2], parts[1::2] = glue, contents
    return parts


class ChatTemplate:
    """Speakers alternate, so a conversation is a system prompt, the first role and the contents."""

    def __init__(self, stream: Stream, options: str) -> None:
        if not stream.settings.chat_template:
            raise InputError("chat recipes need a tokenizer with a chat template; pass an instruction-tuned model's")
        self._codec = stream.codec
        self._variables = {"tools": None, "documents": None, **stream.settings.special_tokens, **json.loads(options)}
        self._tree, self._template = compile_template(stream.settings.chat_template)
        self._answers = AnswerFinder(self._run, stream.codec.controls)
        self.glue: Callable[[str | None, int, int, bool], list[str]] = lru_cache(1024)(self._glue)
        self.is_regular = cache(self._is_regular)

    def _run(self, messages: list[dict[str, Any]], generate: bool) -> str:
        try:
            return self._template.render(messages=messages, add_generation_prompt=generate, **self._variables)
        except Exception as error:  # A template is a program, and can raise anything.
            raise InputError(f"the chat template refuses a dialogue: {error}") from None

    def _accepts(self, *roles: str) -> bool:
        try:
            text = self._run([{"role": role, "content": PLACEHOLDER} for role in roles], roles[-1] == "user")
        except InputError:
            return False
        return text.count(PLACEHOLDER) == len(roles)

    @cached_property
    def _takes_system(self) -> dict[int, bool]:
        """By who speaks last: Mistral's writes a system prompt only into a last turn of the user's."""
        return {USER: self._accepts("system", "user"), ASSISTANT: self._accepts("system", "user", "assistant")}

    @cached_property
    def _lets_assistant_open(self) -> bool:
        return self._accepts("assistant", "user", "assistant")

    def _render(self, system: str | None, role: int, contents: Sequence[str], generate: bool) -> str:
        messages = [(ROLES[(role + number) % 2], content) for number, content in enumerate(contents)]
        folded = system is not None and not self._takes_system[(role + len(contents) - 1) % 2]
        if role == ASSISTANT and (folded or not self._lets_assistant_open):
            messages.insert(0, ("user", ""))
        if folded:
            messages[0] = ("user", "\n\n".join(filter(None, (system, messages[0][1]))))
        elif system is not None:
            messages.insert(0, ("system", system))
        return self._run([{"role": role, "content": content} for role, content in messages], generate)

    def _glue(self, system: str | None, role: int, count: int, generate: bool) -> list[str]:
        return glue_of(self._render(system, role, [PLACEHOLDER] * count, generate), count)

    @cached_property
    def _noticed(self) -> set[str] | None:
        """The strings that the template searches for, splits on or replaces. None if it may change any message."""
        contents = [_AWKWARD] * 4
        if "".join(_fill(self.glue(None, USER, 4, False), contents)) != self._render(None, USER, contents, False):
            return None
        uses: list[Any] = [*self._tree.find_all((nodes.Call, nodes.Filter))]
        operands = [argument for use in uses for argument in use.args]
        operands += [test.expr for test in self._tree.find_all(nodes.Compare) if test.ops[0].op in ("in", "notin")]
        literals = {node.value for node in operands if isinstance(node, nodes.Const) and isinstance(node.value, str)}
        return literals - {""}

    def unusual(self, contents: Sequence[str]) -> list[bool]:
        """For each message, whether it must be rendered for real."""
        unusual = [not content or content != content.strip() for content in contents]
        literals = self._noticed
        if literals is None:
            return [True] * len(contents)
        for row in containing(contents, literals):
            unusual[row] = True
        return unusual

    def write(
        self, system: str | None, role: int, contents: Sequence[str], *, generate: bool, plain: bool
    ) -> tuple[str, list[tuple[int, int]]]:
        """A conversation's text, and the characters of each answer with its end-of-turn token."""
        glue = self.glue(system, role, len(contents), generate)
        if plain:
            parts = _fill(glue, contents)
            text, bounds = "".join(parts), list(accumulate(map(len, parts)))
        else:
            text = self._render(system, role, contents, generate)
            bounds = align(text, glue, contents)
        return text, self._answers.ranges(glue, bounds, range(1 - role, len(contents), 2))

    # A regular template's text is an opening, whole exchanges and a closing, which can be encoded apart.

    @cached_property
    def _exchange(self) -> tuple[str, str, str] | None:
        """The glue before, inside and after an exchange, parted at a token before which text may be cut."""
        joint, inner = self.glue(None, USER, 6, False)[2:4]
        cuts = [at for at, token in self._codec.controls.scan(joint) if self._codec.cuts_before(token)]
        return (joint[cuts[-1] :], inner, joint[: cuts[-1]]) if cuts else None

    def opening(self, system: str | None, role: int, contents: Sequence[str]) -> str:
        exchange: Any = self._exchange
        return "".join(
            _fill([*self.glue(system, role, len(contents) + 2, False)[: len(contents)], exchange[2]], contents)
        )

    def exchange(self, question: str, answer: str) -> str:
        return "".join(_fill(self._exchange or (), (question, answer)))

    def closing(self, contents: Sequence[str], *, generate: bool) -> tuple[str, list[tuple[int, int]]]:
        """As `write`, for the last question and its answer, if it has one."""
        exchange: Any = self._exchange
        glue = [exchange[0], *self.glue(None, USER, 2 + len(contents), generate)[3:]]
        parts = _fill(glue, contents)
        bounds = list(accumulate(map(len, parts)))
        return "".join(parts), self._answers.ranges(glue, bounds, [] if generate else [1])

    def _is_regular(self, has_system: bool, generate: bool) -> bool:
        if self._exchange is None:
            return False
        system, last = "Rules." if has_system else None, ["q"] if generate else ["q", "a"]
        for first, middles in product((["b"], ["a", "b"]), range(4)):
            role, closing = len(first) % 2, self.closing(last, generate=generate)[0]
            pieced = self.opening(system, role, first) + self.exchange("x", "y") * middles + closing
            if pieced != self._render(system, role, first + ["x", "y"] * middles + last, generate):
                return False
        return True
