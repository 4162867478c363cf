"""The readers, and how a record shows which one it needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import find_columns, missing_column
from recwiz_tok.readers.builder import Draft, FileLayout
from recwiz_tok.readers.formats import chat, public, redial, tagged
from recwiz_tok.readers.formats import table as rows
from recwiz_tok.readers.options import ReadOptions


class Reader(NamedTuple):
    """`read` takes JSON records, one for each dialogue. `entities` is a cheaper way to its result's entities."""

    format: str
    read: Callable[[Sequence[bytes], FileLayout], Draft]
    entities: Callable[[Sequence[bytes], FileLayout], Iterable[Entity]] | None = None


READERS = {
    "redial": Reader("redial", redial.read_plain, redial.plain_entities),
    "annotated redial": Reader("redial", redial.read_annotated),
    "inspired": Reader("inspired", rows.read_inspired),
    "unicrs inspired": Reader("inspired", public.read_unicrs_inspired),
    "opendialkg": Reader("opendialkg", public.read_opendialkg),
    "ievalm opendialkg": Reader("opendialkg", public.read_ievalm_opendialkg),
    "durecdial": Reader("durecdial", public.read_durecdial),
    "crslab": Reader("crslab", public.read_crslab),
    "chat": Reader("chat", chat.read, chat.entities),
    "tagged": Reader("tagged", tagged.read),
    "table": Reader("table", rows.read_table),
}
_LISTS = ("dialog", "dialogue", "conversation", "chat")


def _keys(names: Iterable[str], options: ReadOptions) -> dict[str, str]:
    names = list(names)
    return {field: names[place] for field, place in find_columns(names, options.columns).items()}


def recognise(samples: Sequence[Any], options: ReadOptions, source: object) -> FileLayout | None:
    """The layout of a source's first records, or None if they are not dialogues in the format asked for."""
    chats = None
    for sample in samples:
        for layout in _candidates(sample, samples, options):
            if options.format in (None, READERS[layout.reader].format):
                if layout.reader != "chat" or {"role", "text"} <= layout.keys.keys():
                    return layout
                chats = chats or (layout, sample)
    if chats is None:
        return None
    layout, sample = chats
    if messages := sample if isinstance(sample, list) else sample[layout.keys["messages"]]:
        if not isinstance(messages[0], dict):
            raise InputError(f"{source}: a message must be an object with a role and content")
        field = "text" if "role" in layout.keys else "role"
        raise missing_column(source, list(messages[0]), f"a message's {field}", f"--{field}-column ({field}_column=)")
    return layout._replace(keys={"role": "role", "text": "content"} | dict(layout.keys))


def _candidates(record: Any, samples: Sequence[Any], options: ReadOptions) -> Iterable[FileLayout]:
    """The layouts that could read this record, the likeliest first."""
    if isinstance(record, str):
        if options.format or tagged.is_tagged([record], options):
            yield FileLayout("tagged", options)
        return
    keys, messages = {}, record
    if isinstance(record, dict):
        if "goal_type_list" in record:
            yield FileLayout("durecdial", options)
        found = _keys((key for key in record if key not in _LISTS or not isinstance(record[key], list)), options)
        lists = (key for key in (found.get("messages"), *_LISTS) if isinstance(record.get(key), list))
        keys = {"dialogue": found.get("dialogue", options.dialogue_column or "id")}
        if (key := next(lists, found.get("messages") or ("role" not in found and found.get("text")))) in (None, False):
            return
        keys["messages"], messages = key, record[key]
        if isinstance(messages, str):
            if messages.startswith("[{") and '"sender"' in messages:
                yield FileLayout("opendialkg", options, keys)
            elif options.format or tagged.is_tagged([messages], options):
                yield FileLayout("tagged", options, keys)
    if not isinstance(messages, list):
        return
    if messages and all(isinstance(message, str) for message in messages):
        if options.format or keys or tagged.is_tagged(messages, options):
            yield FileLayout("tagged", options, keys)
        return

    # Optional keys may be missing from the first message, so all the samples have a say.
    groups = [s.get(keys["messages"]) if keys and isinstance(s, dict) else s for s in samples]
    every = [m for group in groups if isinstance(group, list) for m in group[:100] if isinstance(m, dict)]
    names = dict.fromkeys(name for message in every for name in message)
    if keys and "movieMentions" in record:
        yield FileLayout("annotated redial" if "entity" in names else "redial", options)
    if keys and ("action_id" in names or (options.format and "sender" in names)):
        yield FileLayout("opendialkg", options, keys)
    if keys and (options.format or any(isinstance(m.get("text"), list) for m in every) or "word" in names):
        yield FileLayout("crslab", options)
    if not keys and "entity_link" in names:
        yield FileLayout("unicrs inspired", options)
    if not keys and {"role", "text", "entity", "item"} <= names.keys():
        yield FileLayout("ievalm opendialkg", options)
    found = _keys(names, options)
    named = {field: name for field, name in options.named_columns.items() if field in ("items", "entities")}
    yield FileLayout(
        "chat", options, keys | named | {f: found[f] for f in ("role", "text", "items", "entities") if f in found}
    )
