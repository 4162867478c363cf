"""Chat records that hold more than speech: tools, reasoning, feedback, and keys of the log's own."""

from collections.abc import Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import msgspec

from recwiz_tok.data.feedback import KINDS
from recwiz_tok.data.messages import THINK, thought_and_speech
from recwiz_tok.data.roles import ROLES
from recwiz_tok.errors import InputError
from recwiz_tok.readers.builder import DraftBuilder, role_of
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.formats.chat_mentions import WrittenMention, entity_of, identities, listed_info, located
from recwiz_tok.readers.layout import FileLayout
from recwiz_tok.readers.log_facts import feedback_in
from recwiz_tok.readers.log_record import FactReader
from recwiz_tok.readers.log_spellings import ROLELESS_TYPES, messages_of, present, roleless

_getter = partial(methodcaller, "get")


def read_log(records: Sequence[bytes], layout: FileLayout) -> Draft:
    builder, facts = DraftBuilder(layout.options), FactReader(layout.options)
    for record in map(msgspec.json.decode, records):
        if "messages" in layout.keys:
            _add_dialogue(builder, facts, present(msgspec.convert(record, dict[str, Any])), layout)
        else:
            for message in layout.order.in_order(msgspec.convert(record, list[dict[str, Any]]), _getter):
                _add_message(builder, present(message), layout.keys)
            builder.end()
    corpus, entities = builder.draft()
    return Draft(facts.finished(corpus), entities)


def _listed(rest: dict[str, Any], key: str, role: str, keys: Mapping[str, str]) -> list[dict[str, Any]]:
    """TRL's `prompt` and `completion` are lists of messages, or one speaker's text."""
    value = rest.pop(key, [])
    try:
        is_text = isinstance(value, str) and key in ("prompt", "completion")
        return msgspec.convert([{keys["role"]: role, keys["text"]: value}] if is_text else value, list[dict[str, Any]])
    except msgspec.ValidationError as error:
        raise InputError(f"{key!r} must be a list of messages: {error}") from None


def _add_dialogue(builder: DraftBuilder, facts: FactReader, rest: dict[str, Any], layout: FileLayout) -> None:
    keys = layout.keys
    if keys["messages"] not in rest:
        raise InputError(f"the record has no {keys['messages']!r}")
    messages = layout.order.in_order(_listed(rest, keys["messages"], "user", keys), _getter)
    for message in messages + _listed(rest, "completion", "assistant", keys):
        _add_message(builder, present(message), keys)

    if "chosen" not in rest:
        for _, kind, items in feedback_in(rest, (), builder.notes):
            builder.add_feedback(kind, items)
    builder.end_with(facts.of_record(rest.pop(keys["dialogue"], None), rest))


def _add_message(builder: DraftBuilder, rest: dict[str, Any], keys: Mapping[str, str]) -> None:
    is_item = keys["role"] not in rest and rest.get("type") in ROLELESS_TYPES
    if is_item:
        role, content, rest = roleless(rest)
        speaker = role
    elif keys["role"] in rest:
        speaker, content = str(rest.pop(keys["role"])).strip().casefold(), rest.pop(keys["text"], None)
        role = role_of(speaker, builder.roles)
    else:
        raise InputError(f"a message has no {keys['role']!r}")
    if not rest and role in ROLES and isinstance(content, str) and THINK not in content:
        builder.say(speaker, content)
        return
    *results, message = messages_of(speaker, role, content, rest)
    for result in results:
        builder.log(result)
    if not rest:
        builder.log(message, joins=is_item)
        return

    thought, text = thought_and_speech(message)
    written = msgspec.convert(rest.pop("mentions"), list[WrittenMention], strict=False) if "mentions" in rest else []
    labels = [rest.pop(keys.get(job, job), None) if message["role"] in ROLES else None for job in ("items", "entities")]
    written = [_in_speech(mention, len(thought)) for mention in written]
    mentions = located(text, written, *labels) if written or any(labels) else []
    entities = [entity_of(*identity) for identity in identities(mentions)]
    placed: list[Any] = [((m.start, m.end), e, m.confidence) for m, e in zip(mentions, entities, strict=True)]

    feedback = list(feedback_in(rest, [entity for entity in entities if entity.item], builder.notes))
    # The corpus holds such a list itself. Other spellings stay in `info`, where a click differs from a purchase.
    held = {key for key, _, _ in feedback if key in KINDS and isinstance(rest[key], list)}
    info = listed_info(rest.pop("info")) if isinstance(rest.get("info"), dict) else {}
    builder.log(message, placed, info, {key: value for key, value in rest.items() if key not in held}, joins=is_item)
    for key, kind, items in feedback:
        builder.add_feedback(kind, items, replaces_results=key in held and key == "shown")


def _in_speech(mention: WrittenMention, thought: int) -> WrittenMention:
    """A file counts characters in the whole content, and a turn's text leaves the `<think>` block out."""
    if not thought or not isinstance(mention.start, int) or mention.end is None:
        return mention
    start, end = (mention.start - thought, mention.end - thought) if mention.start >= thought else (None, None)
    return msgspec.structs.replace(mention, start=start, end=end)
