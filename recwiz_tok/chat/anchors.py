"""Finding messages in a rendered chat: a copy is rendered with an anchor at each end of every message that is input."""

import re
import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from recwiz_tok.data.messages import Message
from recwiz_tok.encoding.guard import Controls
from recwiz_tok.errors import InputError

# Digits, because a template may change case or write JSON.
_SECRET = str(10**19 + secrets.randbelow(9 * 10**19))
_ANCHOR = re.compile(rf"{_SECRET}(\d{{7}})")
PLACEHOLDER = f"message{secrets.token_hex(8)}"
UNMARKABLE = "the chat template's text depends on the messages, so the assistant's cannot be marked"


def anchored(messages: Sequence[Message]) -> list[Message]:
    return [
        message if message.get("role") == "assistant" else message | {"content": _around(message.get("content"), n)}
        for n, message in enumerate(messages)
    ]


def _around(content: Any, number: int) -> Any:
    """The anchors go inside the content's outer spaces, so that a template trims it as it would without them."""
    anchor = f"{_SECRET}{number:07d}"
    if isinstance(content, str):
        core = content.strip()
        return content.replace(core, anchor + core + anchor, 1) if core else anchor * 2
    if not isinstance(content, list):
        return anchor * 2
    parts = list(content)
    texts = [at for at, part in enumerate(parts) if isinstance(part, dict) and isinstance(part.get("text"), str)]
    if not texts:
        return [*parts, {"type": "text", "text": anchor * 2}]
    parts[texts[0]] = parts[texts[0]] | {"text": anchor + parts[texts[0]]["text"]}
    parts[texts[-1]] = parts[texts[-1]] | {"text": parts[texts[-1]]["text"] + anchor}
    return parts


def without_anchors(text: str, messages: Sequence[Message]) -> tuple[str, dict[int, tuple[int, int]]]:
    """The text of anchored messages without the anchors, and where each of those messages starts and ends in it."""
    parts = _ANCHOR.split(text)
    numbers = [number for number, message in enumerate(messages) if message.get("role") != "assistant"]
    if not numbers == list(map(int, parts[1::4])) == list(map(int, parts[3::4])):
        raise InputError("the chat template leaves out, repeats or reorders messages, so answers cannot be marked")
    bounds = list(accumulate(map(len, parts[::2])))
    return "".join(parts[::2]), dict(zip(numbers, zip(bounds[::2], bounds[1::2], strict=False), strict=True))


def after_last_anchor(text: str) -> str:
    return _ANCHOR.split(text)[-1]


def from_first_anchor(text: str) -> str:
    return _ANCHOR.split(text, 1)[-1]


def before_next_anchor(text: str) -> str:
    return _ANCHOR.split(text, 1)[0]


def moved(
    ranges: Sequence[tuple[int, int]], inputs: Sequence[int], old: str, new: str, controls: Controls
) -> list[tuple[int, int]]:
    """Answers in the anchored rendering as answers in the real one, which differs in places. Headers show where.

    `inputs` has the end of each message that is input, in order.
    """
    tokens = controls.tokens_in(old)
    places, found = [at for at, _ in tokens], []
    for start, end in ranges:
        floor = [0, *inputs][bisect_right(inputs, start)]
        before = bisect_left(places, start)
        lead = old[max(places[before - 1] if before else 0, floor) : start]
        needle = next((n for n in (lead + old[start:end], lead) if n and old.count(n) == new.count(n)), None)
        if needle is None:
            raise InputError(UNMARKABLE)
        at = -len(needle)
        for _ in range(old.count(needle, 0, start - len(lead)) + 1):
            at = new.index(needle, at + len(needle))
        stop_at, stop = tokens[bisect_left(places, end) - 1] if tokens else (0, "")
        if needle != lead:
            found.append((at + len(lead), at + len(needle)))
        else:
            stopped = new.find(stop, at + len(lead)) if stop_at + len(stop) == end else -1
            found.append((at + len(lead), len(new) if stopped < 0 else stopped + len(stop)))
            if stopped < 0 and (start, end) != ranges[-1]:
                raise InputError(UNMARKABLE)
    return found
