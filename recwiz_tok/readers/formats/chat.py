"""Chat records: `messages` with role and content, ShareGPT's `conversations`, or a bare list of messages."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, compress, count
from typing import Annotated, Any

import msgspec
import numpy as np

from recwiz_tok.data.corpus import Corpus, mention_columns
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.roles import ROLES
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_list
from recwiz_tok.ragged import lengths_of, offsets_of, owners
from recwiz_tok.readers.builder import NO_CATALOG, Draft, labels_of, role_of, set_aside
from recwiz_tok.readers.layout import FileLayout, Sample, usual_keys
from recwiz_tok.readers.locate import locate

_KINDS = (*ROLES, "system", "tool")
_Position = Annotated[int, msgspec.Meta(ge=0, le=2**40)]


class _Named(msgspec.Struct, frozen=True, gc=False):
    entity: str | None = None
    name: str | None = None
    entity_id: int | str | None = None
    id: int | str | None = None
    item: bool | None = None


class _Mention(_Named, frozen=True, gc=False):
    # Unset means "look for it"; null means that the text does not name it.
    start: _Position | msgspec.UnsetType | None = msgspec.UNSET
    end: _Position | None = None
    confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None


class _Part(msgspec.Struct, gc=False):
    text: str | None = None


@lru_cache(32)
def _decoder(keys: tuple[tuple[str, str], ...], only_entities: bool = False) -> msgspec.json.Decoder[Any]:
    """A decoder for one file's key names."""
    named = dict(keys)

    def struct(name: str, required: dict[str, Any], optional: dict[str, Any]) -> Any:
        taken = {named[field] for field in (*required, *optional) if field in named}
        # A key that the user gave another job cannot keep its usual one.
        unused = {field: f"({field})" for field in optional if field in taken and field not in named}
        fields: list[Any] = [
            *required.items(),
            *((field, Any if kind is Any else kind | None, None) for field, kind in optional.items()),
        ]
        return msgspec.defstruct(name, fields, rename=named | unused, gc=False)

    names = list[str | None] | str
    optional: dict[str, Any] = {
        "items": names,
        "entities": names,
        "tool_calls": Any,
        "function_call": Any,
    }
    if only_entities:
        optional |= {"mentions": list[_Named]}
    else:
        optional |= {"text": str | list[_Part], "mentions": list[_Mention], "info": dict[str, Any]}
    message = struct("Message", {"role": str | int}, optional)
    if "messages" not in named:
        return msgspec.json.Decoder(list[message], strict=False)  # type: ignore[valid-type]
    optional = {"dialogue": str | int, "system": str, "system_prompt": str, "info": dict[str, Any]}
    optional = {} if only_entities else optional
    return msgspec.json.Decoder(struct("Dialogue", {"messages": list[message]}, optional), strict=False)  # type: ignore[valid-type]


def detect(sample: Sample) -> FileLayout | None:
    if sample.objects is None:
        return None
    found, jobs = usual_keys(sample.names, sample.options), ("role", "text", "items", "entities")
    named = {job: name for job, name in sample.options.named_columns.items() if job in jobs[2:]}
    keys = sample.keys | named | {job: found[job] for job in jobs if job in found}
    return FileLayout(read, sample.options, keys, entities=entities)


def _text(message: Any, notes: Counter[str]) -> str | None:
    """The text of content that is not a plain string. None for a call to a tool."""
    if message.text is None:
        if message.tool_calls or message.function_call:
            return None
        raise InputError("a message has no text")
    texts = [part.text for part in message.text if part.text is not None]
    notes["message parts that are not text"] += len(message.text) - len(texts)
    return "\n".join(texts)


def _identities(mentions: Iterable[_Named]) -> list[tuple[str | None, int | str | None, bool | None]]:
    return [(m.entity or m.name, m.id if m.entity_id is None else m.entity_id, m.item) for m in mentions]


@lru_cache(2**15)
def _entity(name: str | None, key: int | str | None, item: bool | None) -> Entity:
    if not name and key in (None, ""):
        raise InputError("a mention has neither an entity name nor an id")
    entity = Entity.named(name or "", item is not False)
    return entity if key is None else Entity(name or "", str(key), "", entity.dbpedia, entity.item)


def _located(message: Any, text: str) -> list[_Mention]:
    """The message's mentions, `items` and `entities`, each with a span or null."""
    mentions = message.mentions or []
    placed = [mention for mention in mentions if mention.start is not msgspec.UNSET]
    loose = [mention for mention in mentions if mention.start is msgspec.UNSET]
    listed = {mention.entity or mention.name for mention in mentions}
    labels = labels_of(cell_list(message.items), cell_list(message.entities))
    loose += [_Mention(label.dbpedia or name, item=label.item) for label, name in labels if name not in listed]
    names = [Entity.named(mention.entity or mention.name or "").name for mention in loose]
    spans = locate(text, names, [(mention.start, mention.end) for mention in placed])
    return placed + [
        msgspec.structs.replace(m, start=start, end=end) for m, (start, end) in zip(loose, spans, strict=True)
    ]


def read(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Columns are built for the whole block at once; only unusual messages get a look of their own."""
    decoded = list(map(_decoder(tuple(layout.keys.items())).decode, records))
    ids: list[Any] = [None] * len(decoded)
    prompts, dialogue_info, conversations = ids.copy(), ids.copy(), decoded
    if "messages" in layout.keys:
        conversations = [record.messages for record in decoded]
        ids = [None if record.dialogue is None else str(record.dialogue) for record in decoded]
        prompts = [record.system if record.system_prompt is None else record.system_prompt for record in decoded]
        dialogue_info = [record.info for record in decoded]
    messages = list(chain.from_iterable(conversations))
    offsets = offsets_of(lengths_of(conversations))
    speakers, texts = [message.role for message in messages], [message.text for message in messages]
    roles = layout.options.roles
    codes = {speaker: _KINDS.index(role_of(speaker, roles)) for speaker in dict.fromkeys(speakers)}
    kinds = np.frombuffer(bytearray(map(codes.__getitem__, speakers)), np.int8)
    notes: Counter[str] = Counter()
    if set(map(type, texts)) - {str}:
        for row, message in enumerate(messages):
            if type(message.text) is not str:
                texts[row] = _text(message, notes)
                if texts[row] is None:
                    texts[row], kinds[row] = "", _KINDS.index("tool")
    if not (spoken := kinds < len(ROLES)).all():
        bounds, names = offsets.tolist(), list(map(_KINDS.__getitem__, kinds.tolist()))
        for row in np.unique(owners(offsets)[~spoken]).tolist():
            rows = slice(bounds[row], bounds[row + 1])
            if (prompt := set_aside(names[rows], texts[rows], notes)) is not None:
                prompts[row] = prompt if prompts[row] in (None, "", prompt) else f"{prompts[row]}\n\n{prompt}"
        messages, texts = (list(compress(column, spoken.tolist())) for column in (messages, texts))
        offsets, kinds = offsets_of(spoken)[offsets], kinds[spoken]

    listed = [message.mentions or () for message in messages]
    turn_info: list[Any] = [None] * len(messages)
    to_locate = {row for row in compress(count(), listed) for m in listed[row] if m.start is msgspec.UNSET}
    for row in compress(count(), [m.items or m.entities or m.info for m in messages]):
        if messages[row].items or messages[row].entities:
            to_locate.add(row)
        if info := messages[row].info:
            turn_info[row] = {key: value if isinstance(value, list) else [value] for key, value in info.items()}
    for row in to_locate:
        listed[row] = _located(messages[row], texts[row])
    written = _identities(chain.from_iterable(listed))
    places = {identity: place for place, identity in enumerate(dict.fromkeys(written))}
    corpus = Corpus(
        NO_CATALOG,
        turn_offsets=offsets,
        dialogue_ids=ids,
        system_prompts=prompts,
        dialogue_info=dialogue_info,
        texts=texts,
        roles=kinds,
        turn_info=turn_info,
        notes=+notes,
        **mention_columns(listed, np.fromiter(map(places.__getitem__, written), np.int64, len(written))),
    )
    return Draft(corpus.merged(), [_entity(*identity) for identity in places])


def entities(records: Sequence[bytes], layout: FileLayout) -> Iterable[Entity]:
    decoded = map(_decoder(tuple(layout.keys.items()), only_entities=True).decode, records)
    conversations = [record.messages for record in decoded] if "messages" in layout.keys else decoded
    messages = [m for messages in conversations for m in messages if m.mentions or m.items or m.entities]
    roles = layout.options.roles
    plain = not any(m.items or m.entities or m.tool_calls or m.function_call for m in messages)
    if plain and all(role_of(speaker, roles) in ROLES for speaker in {message.role for message in messages}):
        mentions = set(chain.from_iterable(message.mentions for message in messages))
        return [_entity(*identity) for identity in _identities(mentions)]
    return read(records, layout).entities
