"""Which characters of a rendered chat the assistant writes. Chat recipes and `apply_chat_template` both ask here.

A template that is run on placeholders shows its *glue*: what it writes before, between and after the messages.
"""

import secrets
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

from recwiz_tok.encoding.guard import Controls
from recwiz_tok.errors import InputError

PLACEHOLDER = f"message{secrets.token_hex(8)}"


def glue_of(rendered: str, messages: int) -> list[str]:
    glue = rendered.split(PLACEHOLDER)
    if len(glue) != messages + 1:
        raise InputError("the chat template leaves out, repeats or rewrites messages, so answers cannot be marked")
    return glue


def align(text: str, glue: Sequence[str], contents: Sequence[str]) -> list[int]:
    """Where each message starts and where the glue after it starts, though the template trimmed or changed it."""
    bounds, cursor = [], 0
    for part, content in zip(glue, [*contents, ""], strict=True):
        core = part.strip()
        at = text.find(core, cursor)
        if at < 0:
            raise InputError("the chat template's text depends on the messages, so the assistant's cannot be marked")
        leading, _, trailing = part.partition(core) if core else ("", "", part)
        cursor = at + len(core) + (len(trailing) if text.startswith(trailing, at + len(core)) else 0)
        bounds += [at - len(leading), cursor]
        found = text.find(content.strip(), cursor)
        if found >= 0 and not text[cursor:found].strip():
            cursor = found + len(content.strip())
    return bounds[1:-1]


class AnswerFinder:
    """`render(messages, add_generation_prompt)` runs the template."""

    def __init__(self, render: Callable[[list[dict[str, Any]], bool], str], controls: Controls) -> None:
        self._render, self._controls = render, controls
        self._before, self._after = lru_cache(1024)(self._unprompted), lru_cache(1024)(self._end_of_turn)

    def ranges(self, glue: Sequence[str], bounds: Sequence[int], answers: Iterable[int]) -> list[tuple[int, int]]:
        """The characters of these messages, with the glue round them that the model must write too."""
        return [(bounds[2 * n] - self._before(glue[n]), bounds[2 * n + 1] + self._after(glue[n + 1])) for n in answers]

    @cached_property
    def _prompt(self) -> str | None:
        """The glue from a question to the end of the generation prompt, if the template has one."""
        question = [{"role": "user", "content": PLACEHOLDER}]
        prompted, bare = (glue_of(self._render(question, generate), 1)[1] for generate in (True, False))
        return None if prompted == bare else prompted

    def _unprompted(self, glue: str) -> int:
        """How much of the glue before an answer a prompt leaves for the model to write, such as an empty thought."""
        rest = glue.removeprefix(self._prompt) if self._prompt is not None and glue.startswith(self._prompt) else ""
        return len(rest) if rest.strip() else 0

    def _end_of_turn(self, glue: str) -> int:
        """How much of the glue after an answer the model must write: through its end-of-turn token."""
        blank = len(glue) - len(glue.lstrip())
        at, token = next(self._controls.scan(glue), (-1, ""))
        return blank + len(token) if at == blank else blank
