"""What is seen of a source before it is read, and what is learnt from that."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.options import ReadOptions, usual_keys
from recwiz_tok.readers.order import MessageOrder

_LISTS = ("dialog", "dialogue", "conversation", "chat")

# A record's line or row, its JSON, and the share of the source that ends with it.
Record = tuple[int, bytes, float]


@dataclass(frozen=True)
class FileLayout:
    """How to read a source's JSON records, one for each dialogue, and which key or column holds each thing."""

    read: Callable[[Sequence[bytes], FileLayout], Draft]
    options: ReadOptions
    keys: Mapping[str, Any] = field(default_factory=dict)
    header: Sequence[str] = ()
    # A cheaper way to the entities of what `read` gives.
    entities: Callable[[Sequence[bytes], FileLayout], Iterable[Entity]] | None = None
    # For a source with several records for each dialogue, the function that joins them.
    group: Callable[[Iterator[Record]], Iterator[Record]] | None = None
    order: MessageOrder = field(default_factory=MessageOrder)

    def __repr__(self) -> str:
        # The same in every process, since a shard is named after it.
        return repr((self.read.__module__, self.read.__name__, self.options, self.keys, self.header, self.order))


class Sample(NamedTuple):
    """One of a source's first records, taken apart for each format's `detect`."""

    record: Any
    options: ReadOptions
    # The keys of the dialogue's id and of its messages. Empty unless the record is an object that has messages.
    keys: dict[str, str]
    messages: Any
    # If the messages are objects: those of all the first records, since any one may lack an optional key.
    objects: list[dict[str, Any]] | None
    first_records: Sequence[Any] = ()
    message_lists: Sequence[list[Any]] = ()

    @classmethod
    def of(cls, record: Any, first_records: Sequence[Any], options: ReadOptions) -> Sample:
        keys, messages = {}, record
        if isinstance(record, dict):
            found = usual_keys(
                (key for key in record if key not in _LISTS or not isinstance(record[key], list)), options
            )
            lists = (key for key in (found.get("messages"), *_LISTS, "prompt") if isinstance(record.get(key), list))
            if key := next(lists, found.get("messages") or (None if "role" in found else found.get("text"))):
                keys = {"dialogue": found.get("dialogue", options.dialogue_column or "id"), "messages": key}
                messages = record[key]
            elif isinstance(record.get("prompt"), str) and "completion" in record:
                keys = {"dialogue": found.get("dialogue", "id"), "messages": "prompt"}
                return cls(record, options, keys, [], [{"role": "user", "content": ""}])
        if not isinstance(messages, list) or (messages and all(isinstance(message, str) for message in messages)):
            return cls(record, options, keys, messages, None)
        groups = [s.get(keys["messages"]) if keys and isinstance(s, dict) else s for s in first_records]
        message_lists = [group[:100] for group in groups if isinstance(group, list)]
        objects = [m for group in message_lists for m in group if isinstance(m, dict)]
        return cls(record, options, keys, messages, objects, first_records, message_lists)

    @property
    def names(self) -> dict[str, None]:
        """The messages' keys."""
        return dict.fromkeys(name for message in self.objects or () for name in message)

    @property
    def has_objects_under_a_key(self) -> bool:
        return bool(self.keys) and self.objects is not None
