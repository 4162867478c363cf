"""A whole table with a row for each message, read column by column.

This does plain speech only. A dialogue with anything more goes to `table`, which has the rules and the messages.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import Any, NamedTuple

import numpy as np

from recwiz_tok.data.corpus import Corpus, mention_columns
from recwiz_tok.data.dialogue import Mention
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.messages import THINK
from recwiz_tok.data.roles import ROLES
from recwiz_tok.files import limits
from recwiz_tok.files.arrow_columns import arrow_numbers, arrow_texts, distinct, listed, taken, text_bytes, true_at
from recwiz_tok.files.cells import cell_id, cell_text, plain_name
from recwiz_tok.files.json_values import to_json
from recwiz_tok.files.tables import is_blank
from recwiz_tok.ragged import Array, offsets_of, ranges
from recwiz_tok.readers.draft import NO_CATALOG, Draft, joined
from recwiz_tok.readers.formats.table import LABEL_JOBS, fitted, is_log_column, other_columns, row_labels
from recwiz_tok.readers.layout import FileLayout
from recwiz_tok.readers.locate import locate
from recwiz_tok.readers.log_record import FactReader

# What `str.strip` takes off.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
# JSON takes up to six bytes for one, so a dialogue below this is within the limit on a record.
_SURELY_SMALL = limits.MAX_RECORD_BYTES // 8
_RECORDS_AT_ONCE = 200


class _Dialogues(NamedTuple):
    """A table's columns with each dialogue's rows together. `offsets` are the dialogues' first rows."""

    columns: Sequence[Any]
    offsets: Array
    ids: list[str]

    def with_rows(self, rows: Array) -> "_Dialogues":
        return self._replace(columns=[taken(column, rows) for column in self.columns])

    def only(self, numbers: Array) -> "_Dialogues":
        sizes = np.diff(self.offsets)[numbers]
        chosen = _Dialogues(self.columns, offsets_of(sizes), taken(self.ids, numbers))
        return chosen.with_rows(ranges(self.offsets[numbers], sizes))

    def holding(self, rows: Array) -> Array:
        return np.searchsorted(self.offsets, rows, "right") - 1

    def records(self, numbers: Array, keeps_blank_rows: bool) -> Iterator[bytes]:
        """These dialogues as `table` takes them."""
        for start in range(0, len(numbers), _RECORDS_AT_ONCE):
            some = self.only(numbers[start : start + _RECORDS_AT_ONCE])
            rows = list(zip(*map(listed, some.columns), strict=True))
            for first, end in pairwise(some.offsets.tolist()):
                yield to_json([(0, row, None) for row in rows[first:end] if keeps_blank_rows or not is_blank(row)])


def read_columns(
    columns: Sequence[Any],
    layout: FileLayout,
    read_records: Callable[[list[bytes], FileLayout], list[Draft]],
    *,
    keeps_blank_rows: bool = False,
) -> Draft | None:
    """What `table.read_table` gives for these rows. None, or an `InputError` with no line, if it must read them itself.

    Each column is an Arrow array of text, or a list of values as JSON has them.
    """
    import pyarrow.compute as pc

    text_at = layout.keys["text"]
    if "dialogue" not in layout.keys or isinstance(columns[text_at], list) or not len(columns[text_at]):
        return None
    if (dialogues := _grouped(columns, layout)) is None:
        return None
    speakers, speaker_of_row = distinct(dialogues.columns[layout.keys["role"]])
    speakers = list(map(cell_text, speakers))
    layout = fitted(layout, speakers, dialogues.records(np.arange(len(dialogues.ids)), keeps_blank_rows))
    role_of = layout.options.roles
    roles = [role_of.get(speaker.strip().casefold()) for speaker in speakers]
    kinds = np.array([ROLES.index(role) if role in ROLES else -1 for role in roles], np.int8)[speaker_of_row]
    texts = pc.utf8_trim(dialogues.columns[text_at], _SPACES)

    is_plain = np.fromiter(map(bool, dialogues.ids), bool, len(dialogues.ids)) & _are_small(dialogues)
    is_plain[dialogues.holding(np.flatnonzero(kinds < 0))] = False
    is_plain[dialogues.holding(_rows_with_more(texts, dialogues.columns, layout))] = False
    plain, others = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
    records = list(dialogues.records(others, keeps_blank_rows))
    # The text and the speakers have been read, and go along as two more columns.
    speech = dialogues._replace(columns=[*dialogues.columns, texts, arrow_numbers(kinds)])
    draft = _read_speech(_in_order(speech.only(plain) if records else speech, layout), layout)
    if not records:
        return draft

    whole = joined([draft, *read_records(records, layout)])
    number_of = dict(zip(dialogues.ids, count(), strict=False))
    in_order = whole.corpus.select(np.argsort([number_of[key or ""] for key in whole.corpus.dialogue_ids]))
    return whole._replace(corpus=replace(in_order, notes=whole.corpus.notes))


def _grouped(columns: Sequence[Any], layout: FileLayout) -> _Dialogues | None:
    written, number_of_row = distinct(columns[layout.keys["dialogue"]])
    ids = list(map(cell_id, written))
    if ids != written:
        ids, numbers = distinct(ids)
        number_of_row = numbers[number_of_row]
    sizes = np.bincount(number_of_row)
    # A column called "id" that never repeats numbers the rows, which `table` refuses.
    repeats = any(key and size > 1 for key, size in zip(ids, sizes.tolist(), strict=True))
    if not repeats and plain_name(layout.header[layout.keys["dialogue"]]) == "id":
        return None
    dialogues = _Dialogues(columns, offsets_of(sizes), ids)
    is_scattered = (number_of_row[1:] < number_of_row[:-1]).any()
    return dialogues.with_rows(np.argsort(number_of_row, kind="stable")) if is_scattered else dialogues


def _are_small(dialogues: _Dialogues) -> Array:
    sizes = np.diff(dialogues.offsets) * 32 * len(dialogues.columns)
    for column in dialogues.columns:
        if not isinstance(column, list):
            sizes += np.diff(text_bytes(column)[1][dialogues.offsets])
    return sizes < _SURELY_SMALL


def _rows_with_more(texts: Any, columns: Sequence[Any], layout: FileLayout) -> Array:
    """Rows with no text, with reasoning or carriage returns in it, or with tool calls or feedback."""
    import pyarrow.compute as pc

    data, offsets = text_bytes(texts)
    found = [np.flatnonzero(np.diff(offsets) == 0), true_at(texts.is_null())]
    found += [true_at(pc.match_substring(texts, mark)) for mark in ("\r", THINK) if (data == ord(mark[0])).any()]
    found += [_filled_rows(columns[at]) for name, at in other_columns(layout).items() if is_log_column(name)]
    return np.concatenate(found)


def _filled_rows(column: Any) -> Array:
    if isinstance(column, list):
        return np.flatnonzero([cell not in (None, "") for cell in column])
    return np.setdiff1d(np.flatnonzero(np.diff(text_bytes(column)[1])), true_at(column.is_null()), assume_unique=True)


def _in_order(dialogues: _Dialogues, layout: FileLayout) -> _Dialogues:
    cells = {name: listed(dialogues.columns[layout.header.index(name)]) for name in layout.order.columns}
    rows, has_moved = np.arange(dialogues.offsets[-1]), False
    for first, end in pairwise(dialogues.offsets.tolist()) if cells else ():
        if places := layout.order.arranged({name: column[first:end] for name, column in cells.items()}):
            rows[first:end], has_moved = np.add(places, first), True
    return dialogues.with_rows(rows) if has_moved else dialogues


def _read_speech(dialogues: _Dialogues, layout: FileLayout) -> Draft:
    *columns, texts, kinds = dialogues.columns
    roles, info = np.from_dlpack(kinds).astype(np.int8), _turn_info(columns, layout)
    mentions, entities = _mentions(texts, columns, layout)
    facts: dict[str, Any] = {"dialogue_ids": dialogues.ids}
    if info is None and not mentions:
        # With nothing to move along with the text, Arrow joins each speaker's run before any string is made.
        opens = Corpus.from_columns(NO_CATALOG, dialogues.offsets, texts, roles).opens_a_run()
        turn_offsets, bounds = offsets_of(opens)[dialogues.offsets], np.flatnonzero(opens)
        corpus = Corpus.from_columns(NO_CATALOG, turn_offsets, _joined(texts, bounds), roles[bounds[:-1]], **facts)
        return Draft(corpus.merged(), [])
    facts |= mentions | ({"turn_info": info} if info else {})
    corpus = Corpus.from_columns(NO_CATALOG, dialogues.offsets, texts.to_pylist(), roles, **facts).merged()
    return Draft(FactReader(layout.options).finished(corpus), entities)


def _joined(texts: Any, bounds: Array) -> list[str]:
    import pyarrow
    import pyarrow.compute as pc

    runs = pyarrow.LargeListArray.from_arrays(arrow_numbers(bounds), texts)
    return pc.binary_join(runs, arrow_texts([" "])[0]).to_pylist()


def _turn_info(columns: Sequence[Any], layout: FileLayout) -> list[Any] | None:
    info: list[Any] = []
    for name, at in other_columns(layout).items():
        cells = listed(columns[at])
        if not info:
            info = [None if cell in (None, "") else {name: [cell]} for cell in cells]
            continue
        for row in _filled_rows(columns[at]).tolist():
            if info[row] is None:
                info[row] = {}
            info[row][name] = [cells[row]]
    return info if any(info) else None


def _mentions(texts: Any, columns: Sequence[Any], layout: FileLayout) -> tuple[dict[str, Any], list[Entity]]:
    """The corpus's columns of mentions, if there are any, and the entities that their ids stand for."""
    label_columns = [columns[layout.keys[job]] if job in layout.keys else None for job in LABEL_JOBS]
    filled = [_filled_rows(column) for column in label_columns if column is not None]
    if not filled or not len(rows := np.unique(np.concatenate(filled))):
        return {}, []
    cells = [[None] * len(rows) if column is None else listed(taken(column, rows)) for column in label_columns]
    places: dict[Entity, int] = {}
    by_row: list[Sequence[Mention]] = [()] * len(texts)
    for row, text, *own in zip(rows.tolist(), listed(taken(texts, rows)), *cells, strict=True):
        if labels := row_labels(text, *own):
            spans = zip(locate(text, [words for _, words in labels]), labels, strict=True)
            by_row[row] = [Mention(*span, places.setdefault(entity, len(places))) for span, (entity, _) in spans]
    return mention_columns(by_row), list(places)
