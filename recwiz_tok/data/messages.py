"""OpenAI-style messages: what the other side sees of one, and whether a model should learn it."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from recwiz_tok.data.roles import ROLES
from recwiz_tok.files.json_values import BAD_JSON, check_depth
from recwiz_tok.files.limits import MAX_JSON_DEPTH

Message = dict[str, Any]
# The keys that logs give a message's reasoning. A corpus uses the first.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")
LOSS_KEYS = ("weight", "train", "loss")
THINK, END_THINK = "<think>", "</think>"
_THOUGHT = re.compile(rf"\s*{THINK}.*?{END_THINK}\s*", re.DOTALL)


def parsed(value: Any) -> Any:
    """The value that a string of JSON holds. Anything else comes back as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            if value.count("[") + value.count("{") > MAX_JSON_DEPTH:
                check_depth(value.encode())
            return msgspec.json.decode(value)
        except BAD_JSON:
            pass
    return value


def is_learnt(message: Mapping[str, Any]) -> bool:
    return message.get("role") == "assistant" and 0 not in map(message.get, LOSS_KEYS)


def part_text(part: Any) -> str | None:
    """The text of a content part, or None for an image or the like."""
    text = part.get("text", part.get("refusal")) if isinstance(part, Mapping) else part
    return text if isinstance(text, str) else None


def content_text(message: Mapping[str, Any]) -> str:
    content, refusal = message.get("content") or "", message.get("refusal")
    if not isinstance(content, str):
        content = "\n".join(text for text in map(part_text, content) if text is not None)
    return "\n".join(filter(None, (content, refusal))) if refusal else content


def thought_and_speech(message: Mapping[str, Any]) -> tuple[str, str]:
    """The `<think>` block that opens an assistant's content, if any, and the words that the other side saw."""
    if message["role"] not in ROLES:
        return "", ""
    text = content_text(message)
    thought = _THOUGHT.match(text) if message["role"] == "assistant" else None
    return (thought[0], text[thought.end() :]) if thought else ("", text)


def speech_of(messages: Iterable[Mapping[str, Any]]) -> list[str]:
    """For each message, what the other side saw. A turn's text is those that are not empty, joined by spaces."""
    return [thought_and_speech(message)[1] for message in messages]


def with_strings_changed(
    value: Any, change: Callable[[str], str], change_key: Callable[[Any], Any] | None = None
) -> Any:
    """A copy of messages, tools or anything else that a template reads."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict | Mapping):
        changed = {key: with_strings_changed(inner, change, change_key) for key, inner in value.items()}
        return dict(zip(map(change_key, changed), changed.values(), strict=True)) if change_key else changed
    if isinstance(value, list | tuple):
        return [with_strings_changed(inner, change, change_key) for inner in value]
    return with_strings_changed(value.messages, change, change_key) if hasattr(value, "messages") else value
