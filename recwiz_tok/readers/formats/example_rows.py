"""Rows of `context`, `resp` and `rec`, one for each example, as UniCRS and LLMs-as-Zero-Shot-Recommenders store them.

Rows that continue each other become one dialogue, so a turn that they share is held once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from recwiz_tok.data.dialogue import SOURCE_ROW
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.roles import ROLES
from recwiz_tok.files.json_values import BAD_JSON, cause_of
from recwiz_tok.readers.builder import DraftBuilder, RowError
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.layout import FileLayout, Record, Sample

_MASK = "<movie>"
_Label = int | str


class _Context(msgspec.Struct):
    context: list[str]
    dialog_id: int | str | None = None


class _Row(_Context, kw_only=True):
    resp: str
    # A table holds a list as text.
    rec: list[_Label] | _Label
    entity: list[_Label] | str | None = None
    prev_entity: list[_Label] | str | None = None
    is_user: bool | None = None


def detect(sample: Sample) -> FileLayout | None:
    is_row = isinstance(sample.record, dict) and {"context", "resp", "rec"} <= sample.record.keys()
    return FileLayout(read, sample.options, group=group) if is_row else None


def group(records: Iterator[Record]) -> Iterator[Record]:
    """Each run of rows whose contexts grow from one another, as one record of [line, row] pairs."""
    run: list[Record] = []
    before = None

    def joined() -> Record:
        return run[0][0], b"[%b]" % b",".join(b"[%d,%b]" % record[:2] for record in run), run[-1][2]

    for record in records:
        try:
            row = msgspec.json.decode(record[1], type=_Context)
        except BAD_JSON:
            row = None
        grows = row and before and row.dialog_id == before.dialog_id and len(row.context) >= len(before.context)
        if run and not (grows and row and before and row.context[: len(before.context)] == before.context):
            yield joined()
            run = []
        run.append(record)
        before = row
    if run:
        yield joined()


@dataclass
class _RowTurn:
    text: str
    targets: list[_Label] = field(default_factory=list)
    others: list[_Label] = field(default_factory=list)
    # Where the row's response had a mask in place of a title.
    masks: list[tuple[int, int]] = field(default_factory=list)
    row: dict[str, Any] | None = None


@dataclass
class _Dialogue:
    id: int | str | None
    # The role of the first turn.
    opener: int
    turns: list[_RowTurn] = field(default_factory=list)
    mentioned: set[_Label] = field(default_factory=set)

    def take(self, context: list[str], opener: int, earlier: list[_Label] | None) -> bool:
        """Grow to this context, if that leaves every row's example as the file has it."""
        held = len(self.turns)
        if opener != self.opener or len(context) < held or (earlier is not None and self.mentioned - set(earlier)):
            return False
        if held:
            last = self.turns[-1]
            if (masks := _masked(last.text, context[held - 1])) is None:
                return False
            last.text, last.masks = context[held - 1], masks
        self.turns += map(_RowTurn, context[held:])
        # A row says only that these came before its response, so they go to the last turn that they can be in.
        if self.turns:
            self.turns[-1].others += [label for label in dict.fromkeys(earlier or ()) if label not in self.mentioned]
        self.mentioned.update(earlier or ())
        return True


def _masked(response: str, text: str) -> list[tuple[int, int]] | None:
    """The stretches of the text that the response masks. None if the response is another text."""
    first, *rest = response.split(_MASK)
    masks, done = [], len(first)
    for number, piece in enumerate(rest, 1):
        end = len(text) - len(piece) if number == len(rest) else text.find(piece, done + 1)
        if end <= done or not text.startswith(piece, end):
            return None
        masks.append((done, end))
        done = end + len(piece)
    return masks if text.startswith(first) and done == len(text) else None


def _labels(value: list[_Label] | _Label) -> list[_Label]:
    if isinstance(value, str) and value.startswith("["):
        return msgspec.json.decode(value, type=list[_Label])
    return value if isinstance(value, list) else [value] * (value != "")


def _entity(label: _Label, *, item: bool) -> Entity:
    is_id = isinstance(label, int) or label.isdecimal()
    return Entity("", str(label), item=item) if is_id else Entity.named(str(label), item)


def _add(dialogues: list[_Dialogue], written: dict[str, Any]) -> None:
    row = msgspec.convert(written, _Row, strict=False)
    # An empty first text stands in for the user, who has the even places.
    context = row.context[row.context[:1] == [""] :]
    role = len(row.context) % 2 if row.is_user is None else int(not row.is_user)
    opener = (role + len(context)) % 2
    # `entity` has the earlier turns' entities, unless `prev_entity` does and leaves it those of the response.
    earlier, own = (row.entity, None) if row.prev_entity is None else (row.prev_entity, row.entity)
    earlier = None if earlier is None else _labels(earlier)
    if not dialogues or not dialogues[-1].take(context, opener, earlier):
        dialogues.append(_Dialogue(row.dialog_id, opener))
        dialogues[-1].take(context, opener, earlier)
    targets = _labels(row.rec)
    others = [label for label in _labels(own or []) if label not in targets]
    rest = {key: value for key, value in written.items() if key not in _Row.__struct_fields__}
    dialogues[-1].turns.append(_RowTurn(row.resp, targets, others, _masked(row.resp, row.resp) or [], rest))
    dialogues[-1].mentioned.update(targets, others)


def _say(builder: DraftBuilder, role: str, turn: _RowTurn) -> None:
    if len(turn.masks) > len(turn.targets):
        builder.notes[f"{_MASK} masks with no item, left as text"] += len(turn.masks) - len(turn.targets)
    if turn.masks and len(set(turn.targets)) > 1:
        builder.notes[f"responses whose {_MASK} masks were given their items in the row's order"] += 1
    targets = [_entity(label, item=True) for label in turn.targets]
    loose = [*targets[len(turn.masks) :], *(_entity(label, item=False) for label in turn.others)]
    placed = list(zip(turn.masks, targets, strict=False))
    info = None if turn.row is None else {SOURCE_ROW: [turn.row]}
    builder.say(role, turn.text, [(entity, entity.name) for entity in loose], placed, info)


def read(records: Sequence[bytes], layout: FileLayout) -> Draft:
    builder = DraftBuilder(layout.options)
    for record in records:
        dialogues: list[_Dialogue] = []
        for line, written in msgspec.json.decode(record, type=list[tuple[int, Any]]):
            try:
                _add(dialogues, written)
            except BAD_JSON as error:
                raise RowError(cause_of(error), line) from None
        for dialogue in dialogues:
            for number, turn in enumerate(dialogue.turns):
                _say(builder, ROLES[(dialogue.opener + number) % 2], turn)
            builder.end(dialogue.id)
    return builder.draft()
