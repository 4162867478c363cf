"""A file of answers, each with its targets: from its own line, or from the prepared row that it replies to."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.files.json_values import BAD_JSON, array_elements, cause_of, check_depths, looks_like_json
from recwiz_tok.files.text import iter_chunks, read_document, read_head
from recwiz_tok.prepared import Prepared
from recwiz_tok.scoring.responses import Answer, answer_in
from recwiz_tok.tensors.outputs import ENTITIES


class Truth(NamedTuple):
    targets: list[int]
    # The entities that came up before the answer, if they are known.
    mentioned: list[int] | None
    # Answers in one dialogue are not independent of each other.
    dialogue: str | None


def targets_of(data: Prepared, name: object) -> Iterator[tuple[list[int], list[int] | None]]:
    """Each row's targets, and its input's entities if it has them."""
    if not {"targets", "rec_labels"} & set(data.column_names):
        raise InputError(f"{name} has no targets; prepare it with --examples recommend")
    for row in data:
        yield row["targets"] if "targets" in row else [row["rec_labels"]], row.get(ENTITIES)


class PreparedRows:
    """Finds the row that a line replies to."""

    def __init__(self, data: Prepared, name: object) -> None:
        self._name, self._truths = name, list[Truth]()
        self._has_a_row_per_target = "targets" not in data.column_names
        self._losses = {note: count for note, count in data.summary.notes.items() if f"{ENTITIES} over" in note}
        self._rows: dict[str, list[int]] = defaultdict(list)
        for row, (targets, mentioned) in enumerate(targets_of(data, name)):
            dialogue, turn = data.origin(row)
            self._truths.append(Truth(targets, mentioned, str(dialogue)))
            self._rows[f"{dialogue}:{turn}"].append(row)

    def __len__(self) -> int:
        return len(self._truths)

    def rows_of(self, record: dict[str, Any]) -> tuple[int, ...]:
        if "dialogue_id" in record and "turn" in record:
            origin = f"{record['dialogue_id']}:{record['turn']}"
        elif "custom_id" in record:
            origin = str(record["custom_id"])
        elif "index" in record:
            if type(row := record["index"]) is not int or not 0 <= row < len(self):
                raise InputError(f"there is no row {row!r:.40}: {self._name} has {len(self):,}, numbered from 0")
            return (row,)
        else:
            raise InputError('nothing says which row this answers; give it "dialogue_id" and "turn"')
        if not (rows := self._rows.get(origin)):
            raise InputError(f"{self._name} has no row whose dialogue and turn are {origin[:80]!r}")
        if len(rows) > 1 and not self._has_a_row_per_target:
            raise InputError(f'{self._name} has several dialogues with the id in {origin[:80]!r}; give "index" instead')
        return tuple(rows)

    def truths(self, answered: list[tuple[int, ...]], notes: Counter[str]) -> list[Truth]:
        """A turn may have a row for each target. One answer then has them all, and as many answers have one each."""
        counts, seen, truths = Counter(answered), Counter[tuple[int, ...]](), []
        for rows in answered:
            own = [rows[seen[rows]]] if counts[rows] == len(rows) else rows
            seen[rows] += 1
            notes["further answers to one row, each scored"] += seen[rows] > 1 and counts[rows] != len(rows)
            targets = [target for row in own for target in self._truths[row].targets]
            truths.append(self._truths[rows[0]]._replace(targets=targets))
        notes.update({f"some earlier mentions count as new: {note}": count for note, count in self._losses.items()})
        notes["prepared rows with no answer, left out"] += len(self) - len({row for rows in counts for row in rows})
        return truths


@dataclass
class CaseReader:
    catalog: Catalog
    rows: PreparedRows | None = None
    answer_key: str | None = None
    encoding: str = "utf-8"
    skip_bad: bool = False
    notes: Counter[str] = field(default_factory=Counter)

    def read(self, path: Path) -> list[tuple[Answer, Truth]]:
        answers, truths, answered = [], [], []
        for line, data in _records(path, self.encoding):
            notes = Counter[str]()
            try:
                check_depths([data])
                record = msgspec.json.decode(data, type=dict[str, Any])
                answer = answer_in(record, self.answer_key, notes)
                if self.rows is None:
                    truths.append(self._own_truth(record))
                else:
                    answered.append(self.rows.rows_of(record))
            except BAD_JSON as error:
                if not self.skip_bad:
                    raise InputError(f"{path}, line {line}: {cause_of(error)}") from None
                self.notes["lines that cannot be read, left out"] += 1
            else:
                answers.append(answer)
                self.notes.update(notes)
        if not answers:
            raise InputError(f"{path} holds no answer that can be read")
        return list(zip(answers, truths if self.rows is None else self.rows.truths(answered, self.notes), strict=True))

    def _own_truth(self, record: dict[str, Any]) -> Truth:
        if (targets := self._ids(record, "targets", "target_ids")) is None:
            raise InputError('there are no "targets"; add them, or give the prepared rows with --data')
        dialogue = record.get("dialogue_id")
        mentioned = self._ids(record, "mentioned", "mentioned_ids")
        return Truth(targets, mentioned, None if dialogue is None else str(dialogue))

    def _ids(self, record: dict[str, Any], by_name: str, by_id: str) -> list[int] | None:
        key = by_name if record.get(by_id) is None else by_id
        if (given := record.get(key)) is None:
            return None
        ids = []
        for entry in given if isinstance(given, list) else [given]:
            if type(entry) not in (str, int):
                raise InputError(f"{key!r} must list names, keys or ids, not {entry!r:.60}")
            found = self.catalog.find(entry) if key == by_name else entry if entry in self.catalog.id2entity else None
            if found is None:
                raise InputError(f"{entry!r:.80} in {key!r} {self._why_not_found(entry, by_id)}")
            ids.append(found)
        return ids

    def _why_not_found(self, entry: str | int, by_id: str) -> str:
        if isinstance(entry, str) and self.catalog.is_ambiguous(entry):
            return "is the name of several entities; give its key"
        hint = f"; entity ids go under {by_id!r}" if entry in self.catalog.id2entity else ""
        return f"is not in the catalogue{hint}"


def _records(path: Path, encoding: str) -> Iterator[tuple[int, bytes]]:
    """Each record with its line, from JSON lines or from one JSON list."""
    head = read_head(path, encoding).lstrip()
    if head and not looks_like_json(head):
        start = head.splitlines()[0][:30].decode(errors="replace")
        raise InputError(f"{path} must hold a JSON object for each answer, but begins with {start!r}")
    if head.startswith(b"["):
        yield from ((line, data) for line, data, _ in array_elements(read_document(path, encoding), path))
        return
    for chunk in iter_chunks(path, encoding):
        yield from ((line, data) for line, data in enumerate(chunk.data.splitlines(), chunk.line) if data.strip())
