"""`apply_chat_template` for messages with tags, with an assistant mask that is right for any template."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.compat.transformers import generation_ranges
from recwiz_tok.data import markup
from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.encoding.engine import Engine, Written, encode_written
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import covered
from recwiz_tok.fields.chat_answers import PLACEHOLDER, AnswerFinder, align, glue_of
from recwiz_tok.fields.chat_sandbox import GENERATION_TAG
from recwiz_tok.hf.results import Plan
from recwiz_tok.ragged import Ragged
from recwiz_tok.tensors.columns import Sequences, Windows
from recwiz_tok.tensors.outputs import ENTITIES

Conversation = list[dict[str, Any]]


class _Spoken(NamedTuple):
    """A place that holds a message's text."""

    conversation: int
    message: int
    holder: dict[str, Any]
    key: str


def with_strings_changed(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of messages, tools or anything else that a template reads."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {key: with_strings_changed(inner, change) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [with_strings_changed(inner, change) for inner in value]
    return with_strings_changed(value.messages, change) if hasattr(value, "messages") else value


def _sanitized(engine: Engine, text: str) -> str:
    """Guard all but the entity tags."""
    return "".join(piece if at % 2 else engine.guard(piece) for at, piece in enumerate(markup.ANY_TAG.split(text)))


def _untag(engine: Engine, conversations: list[Conversation]) -> Ragged:
    """Put each message through the stages before `encode`, in place. This gives each conversation's entities."""
    spoken = []
    for row, messages in enumerate(conversations):
        for number, message in enumerate(messages):
            content = message.get("content")
            holders = [(part, "text") for part in content] if isinstance(content, list) else [(message, "content")]
            spoken += [_Spoken(row, number, held, key) for held, key in holders if isinstance(held.get(key), str)]

    def where(at: int) -> str:
        return f"conversation {spoken[at].conversation}, message {spoken[at].message}"

    dialogues: list[list[int]] = [[] for _ in conversations]
    for at, place in enumerate(spoken):
        if conversations[place.conversation][place.message].get("role") != "system":
            dialogues[place.conversation].append(at)
    parsed = engine.read(engine.link([place.holder[place.key] for place in spoken], where, dialogues), where)
    stream = engine.streams[0]
    for place, text in zip(spoken, engine.markers(parsed)[0].texts, strict=True):
        place.holder[place.key] = stream.rewrite(text) if stream.codec.is_composite else text
    bounds = np.searchsorted([place.conversation for place in spoken], np.arange(len(conversations) + 1))
    return Ragged(parsed.entities.values, parsed.entities.offsets[bounds])


def _answers(
    primary: Any, finder: AnswerFinder, options: dict[str, Any], messages: Conversation, text: str
) -> list[tuple[int, int]]:
    """The characters of each assistant message, with its end-of-turn token."""
    try:
        if not all(isinstance(message.get("content"), str) and not message.get("tool_calls") for message in messages):
            raise InputError("without {% generation %} in the template, an assistant mask needs messages of plain text")
        # A system prompt may be moved by the template, so it stays part of the glue.
        spoken = [message for message in messages if message["role"] != "system"]
        blanks = [m if m["role"] == "system" else m | {"content": PLACEHOLDER} for m in messages]
        glue = glue_of(primary.apply_chat_template(blanks, tokenize=False, **options), len(spoken))
        bounds = align(text, glue, [message["content"] for message in spoken])
        return finder.ranges(glue, bounds, [at for at, message in enumerate(spoken) if message["role"] == "assistant"])
    except InputError:
        if not GENERATION_TAG.search(primary.get_chat_template(options.get("chat_template"), options.get("tools"))):
            raise
        return generation_ranges(primary, messages, options)


def apply_chat_template(
    engine: Engine,
    primary: Any,
    conversation: Any,
    *,
    return_dict: bool = True,
    return_assistant_tokens_mask: bool = False,
    sanitize_control_tokens: bool | None = None,
    tokenizer_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    if not len(conversation):
        raise InputError("a conversation needs at least one message")
    stream = engine.streams[0]
    kwargs = {"truncation": False, "add_special_tokens": False, "max_entities": engine.spec.options.max_entities}
    kwargs |= {k: options.pop(k) for k in ("padding", "truncation", "max_length", "return_tensors") if k in options}
    plan = Plan([stream], kwargs | dict(tokenizer_kwargs or {}), engine.catalog.pad_id, bare_keys=True)
    if plan.needs_own_call or plan.options.return_entity_spans:
        raise InputError("tokenizer_kwargs here may set only padding and truncation")

    sanitizes = primary.sanitize_control_tokens if sanitize_control_tokens is None else sanitize_control_tokens
    protect = partial(_sanitized, engine) if sanitizes else engine.guard.escaped
    batched = not isinstance(conversation[0], Mapping)
    conversations = with_strings_changed(list(conversation) if batched else [conversation], protect)
    options |= {name: with_strings_changed(options[name], protect) for name in options.keys() - {"chat_template"}}
    entities = _untag(engine, conversations)
    texts = [primary.apply_chat_template(messages, tokenize=False, **options) for messages in conversations]

    out: dict[str, Any] = {}
    shape, answers = plan.shapes[0], None
    if return_assistant_tokens_mask:

        def render(messages: Conversation, generate: bool) -> str:
            return primary.apply_chat_template(
                messages, tokenize=False, **options | {"add_generation_prompt": generate}
            )

        finder = AnswerFinder(render, stream.codec.controls)
        answers = CharRanges.of(list(map(partial(_answers, primary, finder, options), conversations, texts)))
    tokens, spans = encoded = encode_written(stream, Written(texts, answers))
    plan.add_stream(shape, encoded, None, out)
    if spans is not None:
        marks = shape.truncate(Windows.of(Ragged(covered(spans, len(tokens.values)), tokens.offsets)))
        output = shape.output.aligned(shape.key, "per_token", 0)
        plan.add_column(Sequences("assistant_masks", marks, output, shape.frame.filled(0)), out)
    out[ENTITIES] = plan.entities(entities)
    result = plan.result(out, batched=batched)
    return result if return_dict else result["input_ids"]
