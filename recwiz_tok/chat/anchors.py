"""Finding messages in a rendered chat: a copy is rendered with an anchor at each end of every message that is input."""

import re
import secrets
from bisect import bisect_right
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import Any

from recwiz_tok.data.messages import Message
from recwiz_tok.encoding.guard import Controls
from recwiz_tok.errors import InputError

# Digits, because a template may change case or write JSON.
_SECRET = str(10**19 + secrets.randbelow(9 * 10**19))
_ANCHOR = re.compile(rf"{_SECRET}(\d{{7}})")
PLACEHOLDER = f"message{secrets.token_hex(8)}"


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


def before_next_anchor(text: str) -> str:
    return _ANCHOR.split(text, 1)[0]


def moved(positions: Sequence[int], old: str, new: str, controls: Controls) -> list[int]:
    """Positions in one text as positions in another that differs in places, as when anchors changed a rendering."""

    def cuts(text: str) -> list[int]:
        edges = {edge for at, token in controls.scan(text) for edge in (at, at + len(token))}
        return sorted({0, len(text), *edges, *(match.end() for match in re.finditer("\n", text) if not edges)})

    old_cuts, new_cuts = cuts(old), cuts(new)
    blocks = [(at, at + 1, at, at + 1) for at in range(len(old_cuts) - 1)]
    if len(old_cuts) != len(new_cuts):
        old_pieces, new_pieces = ([t[a:b] for a, b in pairwise(c)] for t, c in ((old, old_cuts), (new, new_cuts)))
        blocks = [code[1:] for code in SequenceMatcher(None, old_pieces, new_pieces, autojunk=False).get_opcodes()]
    starts, found = [old_cuts[block[0]] for block in blocks], []
    for position in positions:
        a, b, c, d = blocks[bisect_right(starts, position) - 1]
        was, now, offset = old[old_cuts[a] : old_cuts[b]], new[new_cuts[c] : new_cuts[d]], position - old_cuts[a]
        is_in_shared_start = offset < len(was) and now.startswith(was[:offset])
        found.append(new_cuts[c] + (offset if is_in_shared_start else max(len(now) - len(was) + offset, 0)))
    return found
