"""A corpus's turns as a chat template takes them, with every string that someone else wrote guarded."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress, count, islice
from typing import Any

from recwiz_tok.chat.writer import Said
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.messages import (
    END_THINK,
    REASONING_KEYS,
    THINK,
    Message,
    content_text,
    parsed,
    part_text,
    speech_of,
    thought_and_speech,
    with_strings_changed,
)
from recwiz_tok.data.roles import ROLES
from recwiz_tok.encoding.guard import Guard
from recwiz_tok.errors import InputError

# Takes the place of the space between two messages of a turn, so that they can be told apart after every stage.
GAP = "\ufdef"


def with_gaps(corpus: Corpus) -> Corpus:
    texts, starts, ends = list(corpus.texts), corpus.starts.copy(), corpus.ends.copy()
    for turn in compress(count(), corpus.logged):
        text = texts[turn] = GAP.join(filter(None, speech_of(corpus.logged[turn])))
        for mention in range(*corpus.mention_offsets[turn : turn + 2]):
            # A mention that runs from one message into the next has no place in either.
            if starts[mention] >= 0 and GAP in text[starts[mention] : ends[mention]]:
                starts[mention] = ends[mention] = -1
    return replace(corpus, texts=texts, starts=starts, ends=ends)


def without_gaps(corpus: Corpus) -> Corpus:
    texts = [
        text.replace(GAP, " ") if logged else text for text, logged in zip(corpus.texts, corpus.logged, strict=True)
    ]
    return replace(corpus, texts=texts)


def guarded_names(value: Any, guard: Guard) -> Any:
    """For what a template may compare or look up, such as tools: only strings that need a guard get one."""

    def if_needed(text: Any) -> Any:
        return guard.if_needed(text)(text) if isinstance(text, str) else text

    return with_strings_changed(value, if_needed, if_needed)


def said(logged: Sequence[Message], text: str, guard: Guard, notes: Counter[str]) -> Said:
    """A turn's messages. `text` is the turn with its gaps, after the stages that guard it and write its items."""
    speech, pieces = speech_of(logged), text.split(GAP)
    sizes = [words.count(GAP) + 1 if words else 0 for words in speech]
    if any(sizes) and sum(sizes) != len(pieces):
        raise InputError("an override joins or splits a turn's messages, so they cannot be given to the chat template")
    remaining, messages = iter(pieces), list[Message]()
    for message, size in zip(logged, sizes, strict=True):
        own = _for_template(message, GAP.join(islice(remaining, size)), guard)
        if isinstance(parts := message.get("content"), list) and (message["role"] != "tool" or _is_parts(parts)):
            notes["left out: parts of messages that are not text"] += [*map(part_text, parts)].count(None)
        if (
            messages
            and own["role"] in ROLES
            and own["role"] == messages[-1]["role"]
            and len(own) == len(messages[-1]) == 2
        ):
            messages[-1]["content"] = " ".join(filter(None, (messages[-1]["content"], own["content"])))
        else:
            messages.append(own)
    is_plain = len(messages) == 1 and len(messages[0]) == 2 and messages[0]["role"] in ROLES
    return messages[0]["content"] if is_plain and not thought_and_speech(messages[0])[0] else messages


def _is_parts(content: Any) -> bool:
    """Whether a tool's result is content parts and not a JSON value of its own."""
    kinds = [part.get("type") if isinstance(part, dict) else None for part in content]
    return bool(kinds) and all(kind in ("text", "image", "image_url", "input_text", "document") for kind in kinds)


def _for_template(message: Message, speech: str, guard: Guard) -> Message:
    role, content = message["role"], message.get("content")
    own: Message = {
        key: guarded_names(message[key], guard) for key in ("name", "tool_call_id", "weight") if key in message
    }
    if own.get("weight"):
        del own["weight"]
    if role in ROLES:
        content = _guarded_thought(thought_and_speech(message)[0], guard) + speech
    elif role == "system" or isinstance(content, str | None) or (isinstance(content, list) and _is_parts(content)):
        content = guard(content_text(message))
    else:
        content = guard(json.dumps(content, ensure_ascii=False))
    if reasoning := message.get(REASONING_KEYS[0]):
        own[REASONING_KEYS[0]] = guard(reasoning)
    if calls := message.get("tool_calls"):
        own["tool_calls"] = [_call(call, guard) for call in calls]
    return {"role": role, "content": content} | own


def _guarded_thought(thought: str, guard: Callable[[str], str]) -> str:
    """The assistant's own tags stay tokens."""
    before, _, rest = thought.partition(THINK)
    inner, _, after = rest.rpartition(END_THINK)
    return thought and f"{before}{THINK}{guard(inner)}{END_THINK}{after}"


def _call(call: dict[str, Any], guard: Guard) -> dict[str, Any]:
    """Logs hold the arguments as a string of JSON, and templates want them parsed."""
    arguments = parsed(call["function"].get("arguments") or {})
    arguments = with_strings_changed(arguments, guard, lambda key: guarded_names(key, guard))
    function = {"name": guarded_names(call["function"]["name"], guard), "arguments": arguments}
    return {"type": "function"} | guarded_names(call | {"function": None}, guard) | {"function": function}
