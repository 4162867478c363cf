"""Chat records: `messages` with role and content, ShareGPT's `conversations`, or a bare list of messages.

Records of plain speech are read here, a block at a time. A block with anything more goes to `chat_log`.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, compress, count, repeat
from operator import attrgetter, is_not
from typing import Any

import msgspec
import numpy as np

from recwiz_tok.data.corpus import DIALOGUE_COLUMNS, Corpus, mention_columns
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.messages import THINK
from recwiz_tok.data.roles import ROLES
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners
from recwiz_tok.readers.builder import role_of
from recwiz_tok.readers.draft import NO_CATALOG, Draft
from recwiz_tok.readers.formats.chat_log import read_log
from recwiz_tok.readers.formats.chat_mentions import WrittenMention, entity_of, identities, listed_info, located
from recwiz_tok.readers.layout import FileLayout, Sample
from recwiz_tok.readers.log_facts import is_feedback_key
from recwiz_tok.readers.log_record import FactReader, Facts, joined_prompts
from recwiz_tok.readers.log_spellings import LOG_KEYS
from recwiz_tok.readers.options import usual_keys
from recwiz_tok.readers.order import MessageOrder

_KINDS = (*ROLES, "system", "tool")
_SYSTEM = _KINDS.index("system")


_MAX_OTHERS = 64
_MESSAGE_FIELDS = ("role", "text", "items", "entities", "mentions", "info")


@lru_cache(32)
def _decoder(keys: tuple[tuple[str, Any], ...]) -> msgspec.json.Decoder[Any]:
    """A decoder for one file's key names, which refuses any record that is not plain."""
    named = dict(keys)

    def struct(name: str, required: dict[str, Any], optional: dict[str, Any], others: Sequence[str]) -> Any:
        taken = {named[field] for field in (*required, *optional) if field in named}
        # A key that the user gave another job cannot keep its usual one.
        rename = named | {field: f"({field})" for field in optional if field in taken and field not in named}
        fields: list[Any] = [*required.items(), *((field, kind | None, None) for field, kind in optional.items())]
        for number, key in enumerate(others):
            needs_a_look = is_feedback_key(key) or key in (LOG_KEYS if name == "Message" else ("completion",))
            fields.append((f"other{number}", None if needs_a_look else Any, None))
            rename[f"other{number}"] = key
        return msgspec.defstruct(name, fields, rename=rename, gc=False, forbid_unknown_fields=True)

    names = list[str | None] | str
    optional: dict[str, Any] = {"items": names, "entities": names, "mentions": list[WrittenMention], "info": dict}
    message = struct("Message", {"role": str | int, "text": str}, optional, named["message_others"])
    record: Any = list[message]  # type: ignore[valid-type]
    if "messages" in named:
        record = struct("Dialogue", {"messages": record}, {"dialogue": str | int}, named["record_others"])
    return msgspec.json.Decoder(record, strict=False)


def detect(sample: Sample) -> FileLayout | None:
    if sample.objects is None:
        return None
    found, jobs = usual_keys(sample.names, sample.options), _MESSAGE_FIELDS[:4]
    named = {job: name for job, name in sample.options.named_columns.items() if job in jobs[2:]}
    keys: dict[str, Any] = sample.keys | named | {job: found[job] for job in jobs if job in found}
    # The file's own keys, as far as its first records show them.
    records = [record for record in sample.first_records if isinstance(record, dict)]
    record_keys = dict.fromkeys(chain(["info"], *records))
    with_jobs = {keys.get(field, "content" if field == "text" else field) for field in _MESSAGE_FIELDS}
    keys["message_others"] = tuple(name for name in sample.names if name not in with_jobs)[:_MAX_OTHERS]
    keys["record_others"] = tuple(name for name in record_keys if name not in sample.keys.values())[:_MAX_OTHERS]
    order = MessageOrder.of(keys["message_others"], sample.options, listed=True)
    lists = (messages for messages in sample.message_lists if messages and all(isinstance(m, dict) for m in messages))
    order = order.fitted({name: [m.get(name) for m in messages] for name in order.columns} for messages in lists)
    return FileLayout(read, sample.options, keys, entities=entities, order=order)


def _others(values: Sequence[Any], names: Sequence[str]) -> list[tuple[str, list[Any]]]:
    """A column for each of the file's own keys."""
    return [(name, list(map(attrgetter(f"other{number}"), values))) for number, name in enumerate(names)]


def _plain(records: Sequence[bytes], layout: FileLayout) -> tuple[list[Any], list[Any], Array, Array] | None:
    """The records, all their messages, each dialogue's first, and each message's kind. None if any is not plain."""
    try:
        decoded = list(map(_decoder(tuple(layout.keys.items())).decode, records))
    except msgspec.ValidationError:
        return None
    conversations = [record.messages for record in decoded] if "messages" in layout.keys else decoded
    if layout.order.columns:
        getters = {name: attrgetter(f"other{number}") for number, name in enumerate(layout.keys["message_others"])}
        conversations = [layout.order.in_order(own, getters.__getitem__) for own in conversations]
    messages, offsets = list(chain.from_iterable(conversations)), offsets_of(lengths_of(conversations))
    speakers, roles = [message.role for message in messages], layout.options.roles
    codes = {speaker: _KINDS.index(role_of(speaker, roles)) for speaker in dict.fromkeys(speakers)}
    kinds = np.frombuffer(bytearray(map(codes.__getitem__, speakers)), np.int8)
    unspoken = np.flatnonzero(kinds >= _SYSTEM)
    prompts = [messages[row] for row in unspoken.tolist()]
    if (kinds[unspoken] > _SYSTEM).any() or not np.isin(unspoken, offsets).all():
        return None
    if any(value is not None for prompt in prompts for value in msgspec.structs.astuple(prompt)[2:]):
        return None
    if THINK in "".join([message.text for message in messages]):
        return None
    return decoded, messages, offsets, kinds


def read(records: Sequence[bytes], layout: FileLayout) -> Draft:
    if not (plain := _plain(records, layout)):
        return read_log(records, layout)
    decoded, messages, offsets, kinds = plain
    reader, facts = FactReader(layout.options), [Facts()] * len(decoded)
    if "messages" in layout.keys:
        rests: list[dict[str, Any]] = [{} for _ in decoded]
        for name, values in _others(decoded, layout.keys["record_others"]):
            for row in compress(count(), map(is_not, values, repeat(None))):
                rests[row][name] = values[row]
        ids = [None if record.dialogue is None else str(record.dialogue) for record in decoded]
        facts = [reader.of_record(key, rest) if rest else Facts(key) for key, rest in zip(ids, rests, strict=True)]
    columns: dict[str, Any] = {name: [own[at] for own in facts] for at, name in enumerate(DIALOGUE_COLUMNS)}
    if not (spoken := kinds < _SYSTEM).all():
        for row, message in zip(owners(offsets)[~spoken].tolist(), compress(messages, ~spoken), strict=True):
            columns["system_prompts"][row] = joined_prompts(columns["system_prompts"][row], message.text)
        messages, offsets, kinds = list(compress(messages, spoken.tolist())), offsets_of(spoken)[offsets], kinds[spoken]

    listed = [message.mentions or () for message in messages]
    turn_info: list[Any] = [None] * len(messages)
    to_locate = {row for row in compress(count(), listed) for m in listed[row] if m.start is msgspec.UNSET}
    for row in compress(count(), [m.items or m.entities or m.info for m in messages]):
        if messages[row].items or messages[row].entities:
            to_locate.add(row)
        if info := messages[row].info:
            turn_info[row] = listed_info(info)
    for name, values in _others(messages, layout.keys["message_others"]):
        for row in compress(count(), map(is_not, values, repeat(None))):
            if (info := turn_info[row]) is None:
                turn_info[row] = {name: [values[row]]}
            else:
                info.setdefault(name, []).append(values[row])
    for row in to_locate:
        message = messages[row]
        listed[row] = located(message.text, message.mentions or [], message.items, message.entities)
    written = identities(chain.from_iterable(listed))
    places = {identity: place for place, identity in enumerate(dict.fromkeys(written))}
    columns |= mention_columns(listed, np.fromiter(map(places.__getitem__, written), np.int64, len(written)))
    texts = [message.text for message in messages]
    corpus = Corpus.from_columns(NO_CATALOG, offsets, texts, kinds, turn_info=turn_info, **columns)
    return Draft(reader.finished(corpus.merged()), [entity_of(*identity) for identity in places])


def entities(records: Sequence[bytes], layout: FileLayout) -> Iterable[Entity]:
    plain = _plain(records, layout)
    if not plain or any(message.items or message.entities for message in plain[1]):
        return read(records, layout).entities
    mentions = chain.from_iterable(message.mentions or () for message in plain[1])
    return [entity_of(*identity) for identity in set(identities(mentions))]
