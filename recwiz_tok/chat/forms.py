"""A conversation in plainer forms, for a template that cannot write it as it was logged."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from recwiz_tok.data.messages import Message, is_learnt
from recwiz_tok.data.roles import ROLES

CALLS_LOST = "left out: tool calls and results that the chat template cannot write"
CALLS_APART = "changed: tool calls written one at a time or with new ids, as the chat template needs"
SYSTEM_MOVED = "changed: later system messages written as the user's, as the chat template needs"
SYSTEM_LOST = "left out: system messages that the chat template cannot write there"


def with_system_as_user(messages: Sequence[Message], notes: list[str]) -> list[Message]:
    """Each system message joins the user's message beside it."""
    kept: list[Message] = []
    for is_input, group in groupby(messages, lambda message: message["role"] in ("user", "system")):
        run = list(group)
        roles = [message["role"] for message in run]
        if not is_input or "system" not in roles:
            kept += run
        elif "user" in roles:
            kept.append({"role": "user", "content": "\n\n".join(message["content"] for message in run)})
        notes += [SYSTEM_MOVED if "user" in roles else SYSTEM_LOST] * roles.count("system")
    return kept


def one_call_at_a_time(messages: Sequence[Message]) -> Iterator[Message]:
    """Each call in a message of its own, followed by its result. Both get an id of nine characters, as Mistral's."""
    at = count = 0
    while at < len(messages):
        message, at = messages[at], at + 1
        results = []
        while message.get("tool_calls") and at < len(messages) and messages[at]["role"] == "tool":
            results.append(messages[at])
            at += 1
        if not message.get("tool_calls"):
            yield message
        for number, call in enumerate(message.get("tool_calls", ())):
            count += 1
            own = {"role": "assistant", "content": "", "weight": int(is_learnt(message))} if number else message
            yield own | {"tool_calls": [call | {"id": f"call{count:05d}"}]}
            matching = [result for result in results if result.get("tool_call_id") == call.get("id")]
            for result in (matching or results)[:1]:
                results.remove(result)
                yield result | {"tool_call_id": f"call{count:05d}", "name": call["function"]["name"]}
        yield from results


def speech_only(messages: Sequence[Message]) -> Iterator[Message]:
    """Without calls and results, and with each speaker's run as one message."""
    spoken = [m for m in messages if m["role"] != "tool" and (m["content"] or not m.get("tool_calls"))]
    for role, group in groupby(spoken, lambda message: message["role"]):
        run = list(group)
        if role not in ROLES:
            yield from run
            continue
        joined = {key: value for key, value in run[-1].items() if key != "tool_calls"}
        joined["content"] = " ".join(filter(None, (message["content"] for message in run)))
        yield joined if role == "user" or all(map(is_learnt, run)) else joined | {"weight": 0}
