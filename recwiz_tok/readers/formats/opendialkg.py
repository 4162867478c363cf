"""OpenDialKG: the original's actions, and iEvaLM's turns."""

from collections.abc import Sequence
from typing import Any

import msgspec

from recwiz_tok.readers.builder import DraftBuilder, Names, labels_of
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.layout import FileLayout, Sample


def detect(sample: Sample) -> FileLayout | None:
    messages, names = sample.messages, sample.names.keys()
    in_a_cell = isinstance(messages, str) and messages.startswith("[{") and '"sender"' in messages
    if sample.keys and (in_a_cell or "action_id" in names or (sample.options.format and "sender" in names)):
        return FileLayout(read_opendialkg, sample.options, sample.keys)
    is_ievalm = not sample.keys and {"role", "text", "entity", "item"} <= names
    return FileLayout(read_ievalm_opendialkg, sample.options) if is_ievalm else None


class _IevalmTurn(msgspec.Struct):
    role: str
    text: str
    item: Names = []
    entity: Names = []


def read_ievalm_opendialkg(records: Sequence[bytes], layout: FileLayout) -> Draft:
    builder = DraftBuilder(layout.options)
    for record in records:
        for turn in msgspec.json.decode(record, type=list[_IevalmTurn]):
            builder.say(turn.role, turn.text, labels_of(turn.item, turn.entity))
        builder.end()
    return builder.draft()


class _Walk(msgspec.Struct):
    path: tuple[float, list[tuple[str, str, str]], str] | None = None


class _Action(msgspec.Struct):
    sender: str
    message: str | None = None
    metadata: _Walk | None = None


def read_opendialkg(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """A walk on the graph belongs to the message after it, which mentions the entities on the walk."""
    builder = DraftBuilder(layout.options)
    for record in records:
        row = msgspec.json.decode(record, type=dict[str, Any])
        path: list[list[str]] = []
        for action in msgspec.convert(_unquoted(row.pop(layout.keys["messages"], None)), list[_Action]):
            if action.message is not None:
                names = dict.fromkeys(name for head, _, tail in path for name in (head, tail))
                builder.say(action.sender, action.message, labels_of(names), info={"path": path})
                path = []
            elif action.metadata and action.metadata.path:
                path += map(list, action.metadata.path[1])
            else:
                builder.notes["actions that are not walks on the graph"] += 1
        if path:
            builder.notes["walks with no message after them"] += 1
        builder.end(info={key: _unquoted(value) for key, value in row.items()})
    return builder.draft()


def _unquoted(cell: Any) -> Any:
    return msgspec.json.decode(cell) if isinstance(cell, str) and cell.startswith(("[", "{")) else cell
