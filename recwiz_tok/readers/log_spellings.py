"""A logged message in any vendor's spelling, as OpenAI-style messages and the keys that are left over."""

from collections.abc import Mapping
from typing import Any

from recwiz_tok.data.messages import LOSS_KEYS, REASONING_KEYS, Message, parsed, part_text
from recwiz_tok.errors import InputError

# OpenAI's Responses API logs these as items of their own, with a type and no role.
ROLELESS_TYPES = ("function_call", "function_call_output", "reasoning")
# Holds the other keys of content blocks, such as a thought's signature, among a message's other keys.
BLOCK_KEYS = "content_blocks"
# The keys of a message that `messages_of` reads.
LOG_KEYS = {"name", "tool_call_id", "tool_calls", "function_call", "refusal", *REASONING_KEYS, *LOSS_KEYS}


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    """Arrow gives every record every key, with null where it had none."""
    return {key: value for key, value in values.items() if value is not None}


def tool_definitions(value: Any) -> list[dict[str, Any]] | None:
    tools = parsed(value) or None
    if tools is not None and not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise InputError(f"the tools must be a list of definitions, not {str(value)[:60]!r}")
    return tools and list(map(_definition, tools))


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" in tool or "name" not in tool or tool.get("type") not in (None, "function", "custom"):
        return tool
    function = {"parameters" if key == "input_schema" else key: value for key, value in tool.items() if key != "type"}
    return {"type": "function", "function": function}


def _calls(value: Any) -> list[dict[str, Any]]:
    calls = parsed(value) or []
    calls = calls if isinstance(calls, list) else [calls]
    if not all(isinstance(call, dict) for call in calls):
        raise InputError(f"a tool call must be an object with a name and arguments, not {str(value)[:60]!r}")
    return [_call(present(call)) for call in calls]


def _call(call: dict[str, Any]) -> dict[str, Any]:
    if "function" in call:
        if not isinstance(call["function"], dict) or not isinstance(call["function"].get("name"), str):
            raise InputError("a tool call's function must be an object with a name")
        return call
    rest = {key: value for key, value in call.items() if key != "type"}
    arguments: Any = next((rest.pop(key) for key in ("arguments", "input", "args", "parameters") if key in rest), {})
    function = {"name": str(rest.pop("name", "")), "arguments": arguments}
    if "call_id" in rest:
        rest |= {"item_id": rest["id"]} if "id" in rest else {}
        rest["id"] = rest.pop("call_id")
    return {**rest, "type": "function", "function": function}


def _weight(rest: dict[str, Any]) -> dict[str, Any]:
    flags = [rest.pop(key) for key in LOSS_KEYS if key in rest]
    if not all(isinstance(flag, int | float) and flag >= 0 for flag in flags):
        raise InputError(f"{', '.join(LOSS_KEYS)} take true, false or a number from 0, not {flags}")
    return {"weight": min(int(flag) if isinstance(flag, bool) else flag for flag in flags)} if flags else {}


def roleless(item: dict[str, Any]) -> tuple[str, Any, dict[str, Any]]:
    """One of `ROLELESS_TYPES` as a role, a content and other keys."""
    kind, rest = item["type"], {key: value for key, value in item.items() if key != "type"}
    if kind == "function_call":
        return "assistant", None, {"tool_calls": [rest]}
    if kind == "function_call_output":
        return "tool", rest.pop("output", ""), present({"tool_call_id": rest.pop("call_id", None)}) | rest
    parts = [part for key in ("summary", "content") if isinstance(rest.get(key), list) for part in rest.pop(key)]
    return "assistant", None, {"reasoning": "\n".join(filter(None, map(part_text, parts)))} | rest


def messages_of(speaker: str, role: str, content: Any, rest: dict[str, Any]) -> list[Message]:
    """This takes the keys that it understands out of `rest`, and adds those that it finds in content blocks."""
    if speaker == "function_call":
        role, content, rest["tool_calls"] = "assistant", None, content
    message: Message = {"role": role, "content": content}
    message |= {key: rest.pop(key) for key in ("name", "tool_call_id") if isinstance(rest.get(key), str)}
    if role == "tool":
        return [message]
    if not isinstance(content, str | list | None):
        raise InputError(f"a message's content must be text or a list of parts, not {str(content)[:60]}")
    if role == "assistant":
        if keys := [key for key in REASONING_KEYS if isinstance(rest.get(key), str)]:
            reasoning = rest[keys[0]]
            for key in keys:
                if rest[key] in (reasoning, ""):
                    del rest[key]
            message |= {REASONING_KEYS[0]: reasoning} if reasoning or content is None else {}
        if calls := _calls(rest.pop("tool_calls", None)) + _calls(rest.pop("function_call", None)):
            message["tool_calls"] = calls
        message |= {"refusal": rest.pop("refusal")} if isinstance(rest.get("refusal"), str) else {}
        message |= _weight(rest)
    if content is None and not message.keys() & {"tool_calls", "refusal", REASONING_KEYS[0]}:
        raise InputError("a message has no text")
    return _without_blocks(message, rest) if isinstance(content, list) else [message]


def _without_blocks(message: Message, rest: dict[str, Any]) -> list[Message]:
    """Anthropic puts calls, reasoning and results among the content's parts, and results in a message of the user's."""
    results, parts, others = [], [], []
    for part in message["content"]:
        block = present(part) if isinstance(part, dict) else {}
        kind, is_assistant = block.get("type"), message["role"] == "assistant"
        if kind == "tool_use" and is_assistant:
            message["tool_calls"] = [*message.get("tool_calls", ()), _call(block)]
            continue
        if kind == "thinking" and is_assistant and isinstance(block.get("thinking"), str):
            key = REASONING_KEYS[0]
            message[key] = "\n".join(filter(None, (message.get(key), block.pop("thinking"))))
        elif kind == "tool_result":
            answered = present({"tool_call_id": block.pop("tool_use_id", None)})
            results.append({"role": "tool", "content": block.pop("content", "")} | answered)
        else:
            parts.append(block or part)
            continue
        others += [(key, value) for key, value in block.items() if key != "type"]
    for key, value in others:
        rest.setdefault(BLOCK_KEYS, {}).setdefault(key, []).append(value)
    if results and not parts and len(message) == 2:
        return results
    return [*results, message | {"content": parts or (None if len(message) > 2 and message["content"] else [])}]
