"""`apply_chat_template` for messages with tags, with an assistant mask that is right for any template."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recwiz_tok.encoding.backends.base import CharRanges
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import covered
from recwiz_tok.fields.chat_template import PLACEHOLDER, align, end_of_turn, has_generation_tags
from recwiz_tok.hf.plan import ENTITIES, Plan, encoding_of, unbatched
from recwiz_tok.hf.wrapped import innermost
from recwiz_tok.ragged import Ragged
from recwiz_tok.tensors.columns import Sequences, Windows

if TYPE_CHECKING:
    from recwiz_tok.hf.tokenizer import BaseTokenizer

Conversation = list[dict[str, Any]]


def _untagged(owner: BaseTokenizer, conversation: Any) -> tuple[Conversation, list[int]]:
    calls = owner._calls()
    messages = [dict(message) for message in getattr(conversation, "messages", conversation)]
    # Each place that holds text: its dictionary, its key there, and who speaks.
    spoken = []
    for message in messages:
        if isinstance(content := message.get("content"), list):
            parts = message["content"] = [dict(part) for part in content]
            spoken += [(part, "text", message.get("role")) for part in parts if isinstance(part.get("text"), str)]
        elif isinstance(content, str):
            spoken.append((message, "content", message.get("role")))
    texts = [holder[key] for holder, key, _ in spoken]
    if calls.linker is not None:
        from recwiz_tok.linking.tagged import link_turns

        turns = [at for at, (_, _, role) in enumerate(spoken) if role != "system"]
        for at, text in zip(turns, link_turns([texts[at] for at in turns], calls.linker), strict=True):
            texts[at] = text
    entities = []
    for (holder, key, _), text in zip(spoken, texts, strict=True):
        plain, ids = calls.processed(owner.preprocess(text))
        holder[key] = calls.engine.streams[0].rewrite(owner.replace_special_tokens(plain)[0])
        entities += ids
    return messages, entities


def _answers(owner: BaseTokenizer, messages: Conversation, text: str, options: dict[str, Any]) -> list[tuple[int, int]]:
    """The characters of each assistant message, with its end-of-turn token."""
    primary, controls = innermost(owner), owner._calls().engine.streams[0].controls
    template = primary.get_chat_template(options.get("chat_template"), options.get("tools"))
    if has_generation_tags(template):
        from transformers.utils.chat_template_utils import render_jinja_template

        settings = primary.special_tokens_map | options | {"chat_template": template}
        return render_jinja_template([messages], return_assistant_tokens_mask=True, **settings)[1][0]
    if not all(isinstance(message.get("content"), str) and not message.get("tool_calls") for message in messages):
        raise InputError("without {% generation %} in the template, an assistant mask needs messages of plain text")
    # A system prompt may be moved by the template, so it stays part of the glue.
    spoken = [message for message in messages if message["role"] != "system"]
    blanks = [m if m["role"] == "system" else m | {"content": PLACEHOLDER} for m in messages]
    glue = primary.apply_chat_template(blanks, tokenize=False, **options).split(PLACEHOLDER)
    if len(glue) != len(spoken) + 1:
        raise InputError("the chat template leaves out, repeats or rewrites messages, so no mask can be given")
    bounds = align(text, glue, [message["content"] for message in spoken])
    return [
        (bounds[2 * at], bounds[2 * at + 1] + end_of_turn(glue[at + 1], controls))
        for at, message in enumerate(spoken)
        if message["role"] == "assistant"
    ]


def apply_chat_template(
    owner: BaseTokenizer,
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
    primary, stream = innermost(owner), owner._calls().engine.streams[0]
    kwargs: dict[str, Any] = {
        name: options.pop(name) for name in ("padding", "truncation", "max_length", "return_tensors") if name in options
    }
    kwargs = {"truncation": False} | kwargs
    kwargs |= {"add_special_tokens": False, "max_entities": owner.max_entities, **(tokenizer_kwargs or {})}
    plan = Plan([stream], kwargs, owner.pad_entity_id, bare_keys=True)
    if plan.needs_own_call or plan.options.return_entity_spans:
        raise InputError("tokenizer_kwargs here may set only padding and truncation")
    batched = not isinstance(conversation[0], Mapping)
    conversations, entities = zip(
        *(_untagged(owner, c) for c in (conversation if batched else [conversation])), strict=True
    )
    if primary.sanitize_control_tokens if sanitize_control_tokens is None else sanitize_control_tokens:
        for message in (m for messages in conversations for m in messages if isinstance(m.get("content"), str)):
            message["content"] = stream.controls.guard(message["content"])
    texts = [primary.apply_chat_template(messages, tokenize=False, **options) for messages in conversations]

    out: dict[str, Any] = {}
    shape = plan.shapes[0]
    if return_assistant_tokens_mask:
        answers = CharRanges.of([_answers(owner, *pair, options) for pair in zip(conversations, texts, strict=True)])
        tokens, spans = stream.encoder.encode_with_spans(texts, answers)
        plan.add_ids(shape, tokens, out)
        marks = shape.truncate(Windows.of(Ragged(covered(spans, len(tokens.values)), tokens.offsets)))
        plan.add_column(Sequences("assistant_masks", marks, shape.mask_layout), out)
    else:
        plan.add_ids(shape, stream.encoder.encode(texts), out)
    out[ENTITIES] = plan.entities(Ragged.from_rows(entities))
    out = out if batched or plan.return_tensors else unbatched(out)
    return encoding_of(out) if return_dict else out["input_ids"]
