"""Chat records: `messages` with role and content, ShareGPT's `conversations`, or a bare list of messages.

Records of plain speech are read here, a block at a time. A block with anything more goes to `chat_log`.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, compress, count
from typing import Any

import msgspec
import numpy as np

from recwiz_tok.data.corpus import Corpus, mention_columns
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.messages import THINK
from recwiz_tok.data.roles import ROLES
from recwiz_tok.ragged import Array, lengths_of, offsets_of, owners
from recwiz_tok.readers.builder import joined_prompts, role_of
from recwiz_tok.readers.draft import NO_CATALOG, Draft
from recwiz_tok.readers.formats.chat_log import read_log
from recwiz_tok.readers.formats.chat_mentions import WrittenMention, entity_of, identities, located
from recwiz_tok.readers.layout import FileLayout, Sample
from recwiz_tok.readers.options import usual_keys

_KINDS = (*ROLES, "system", "tool")
_SYSTEM = _KINDS.index("system")


@lru_cache(32)
def _decoder(keys: tuple[tuple[str, str], ...]) -> msgspec.json.Decoder[Any]:
    """A decoder for one file's key names, which refuses any record that is not plain."""
    named = dict(keys)

    def struct(name: str, required: dict[str, Any], optional: dict[str, Any]) -> Any:
        taken = {named[field] for field in (*required, *optional) if field in named}
        # A key that the user gave another job cannot keep its usual one.
        unused = {field: f"({field})" for field in optional if field in taken and field not in named}
        fields: list[Any] = [*required.items(), *((field, kind | None, None) for field, kind in optional.items())]
        return msgspec.defstruct(name, fields, rename=named | unused, gc=False, forbid_unknown_fields=True)

    names = list[str | None] | str
    optional: dict[str, Any] = {"items": names, "entities": names, "mentions": list[WrittenMention], "info": dict}
    messages: Any = list[struct("Message", {"role": str | int, "text": str}, optional)]  # type: ignore[misc]
    optional = {"dialogue": str | int, "info": dict}
    record = struct("Dialogue", {"messages": messages}, optional) if "messages" in named else messages
    return msgspec.json.Decoder(record, strict=False)


def detect(sample: Sample) -> FileLayout | None:
    if sample.objects is None:
        return None
    found, jobs = usual_keys(sample.names, sample.options), ("role", "text", "items", "entities")
    named = {job: name for job, name in sample.options.named_columns.items() if job in jobs[2:]}
    keys = sample.keys | named | {job: found[job] for job in jobs if job in found}
    return FileLayout(read, sample.options, keys, entities=entities)


def _plain(records: Sequence[bytes], layout: FileLayout) -> tuple[list[Any], list[Any], Array, Array] | None:
    """The records, all their messages, each dialogue's first, and each message's kind. None if any is not plain."""
    try:
        decoded = list(map(_decoder(tuple(layout.keys.items())).decode, records))
    except msgspec.ValidationError:
        return None
    conversations = [record.messages for record in decoded] if "messages" in layout.keys else decoded
    messages, offsets = list(chain.from_iterable(conversations)), offsets_of(lengths_of(conversations))
    speakers, roles = [message.role for message in messages], layout.options.roles
    codes = {speaker: _KINDS.index(role_of(speaker, roles)) for speaker in dict.fromkeys(speakers)}
    kinds = np.frombuffer(bytearray(map(codes.__getitem__, speakers)), np.int8)
    unspoken = np.flatnonzero(kinds >= _SYSTEM)
    prompts = [messages[row] for row in unspoken.tolist()]
    if (kinds[unspoken] > _SYSTEM).any() or not np.isin(unspoken, offsets).all():
        return None
    if any(m.info or m.mentions or m.items or m.entities for m in prompts) or THINK in "".join(
        [m.text for m in messages]
    ):
        return None
    return decoded, messages, offsets, kinds


def read(records: Sequence[bytes], layout: FileLayout) -> Draft:
    if not (plain := _plain(records, layout)):
        return read_log(records, layout)
    decoded, messages, offsets, kinds = plain
    columns: dict[str, Any] = {"system_prompts": [None] * len(decoded)}
    if "messages" in layout.keys:
        columns["dialogue_ids"] = [None if record.dialogue is None else str(record.dialogue) for record in decoded]
        columns["dialogue_info"] = [record.info or None for record in decoded]
    if not (spoken := kinds < _SYSTEM).all():
        for row, message in zip(owners(offsets)[~spoken].tolist(), compress(messages, ~spoken), strict=True):
            columns["system_prompts"][row] = joined_prompts([message.text])
        messages, offsets, kinds = list(compress(messages, spoken.tolist())), offsets_of(spoken)[offsets], kinds[spoken]

    listed = [message.mentions or () for message in messages]
    turn_info: list[Any] = [None] * len(messages)
    to_locate = {row for row in compress(count(), listed) for m in listed[row] if m.start is msgspec.UNSET}
    for row in compress(count(), [m.items or m.entities or m.info for m in messages]):
        if messages[row].items or messages[row].entities:
            to_locate.add(row)
        if info := messages[row].info:
            turn_info[row] = {key: value if isinstance(value, list) else [value] for key, value in info.items()}
    for row in to_locate:
        message = messages[row]
        listed[row] = located(message.text, message.mentions or [], message.items, message.entities)
    written = identities(chain.from_iterable(listed))
    places = {identity: place for place, identity in enumerate(dict.fromkeys(written))}
    columns |= mention_columns(listed, np.fromiter(map(places.__getitem__, written), np.int64, len(written)))
    texts = [message.text for message in messages]
    corpus = Corpus.from_columns(NO_CATALOG, offsets, texts, kinds, turn_info=turn_info, **columns)
    return Draft(corpus.merged(), [entity_of(*identity) for identity in places])


def entities(records: Sequence[bytes], layout: FileLayout) -> Iterable[Entity]:
    plain = _plain(records, layout)
    if not plain or any(message.items or message.entities for message in plain[1]):
        return read(records, layout).entities
    mentions = chain.from_iterable(message.mentions or () for message in plain[1])
    return [entity_of(*identity) for identity in set(identities(mentions))]
