"""Separate rows to a batch, for `DataLoader` and `Trainer`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array
from recwiz_tok.tensors.batch import Layout, converter, cutter, flatten, stack, whole
from recwiz_tok.tensors.shaping import SPANS

if TYPE_CHECKING:
    from recwiz_tok.prepared.dataset import Prepared


class Selection:
    """The examples of one `DataLoader` fetch. They are split into rows only if a collator looks inside one."""

    def __init__(self, data: Prepared, indices: Array) -> None:
        self.data, self.indices = data, indices

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        cut = cutter(self.data.gather(self.indices), range(len(self.indices) + 1), converter(None))
        return [_only_row(cut(row)) for row in range(len(self.indices))]


def _only_row(batch: dict[str, Any]) -> dict[str, Any]:
    return {key: _only_row(value) if isinstance(value, dict) else value[0] for key, value in batch.items()}


class LazyRow(Mapping[str, Any]):
    __slots__ = ("number", "selection")

    def __init__(self, selection: Selection, number: int) -> None:
        self.selection, self.number = selection, number

    def __getitem__(self, key: str) -> Any:
        return self.selection.rows[self.number][key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.selection.rows[self.number])

    def __len__(self) -> int:
        return len(self.selection.rows[self.number])

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def gathered(rows: Sequence[Any], return_tensors: str | None) -> dict[str, Any] | None:
    """The batch in one gather, if these are untouched rows of one fetch."""
    selection = getattr(rows[0], "selection", None)
    if (
        selection is None
        or "rows" in vars(selection)
        or any(getattr(r, "selection", None) is not selection for r in rows)
    ):
        return None
    indices = selection.indices[[row.number for row in rows]]
    return whole(selection.data.gather(indices), len(rows), converter(return_tensors))


def collate_for_torch(rows: Sequence[LazyRow], **_: Any) -> dict[str, Any]:
    """What a `DataLoader` with no `collate_fn` calls."""
    return rows[0].selection.data.collator()(rows)


def pad_columns(
    columns: Mapping[str, Sequence[Any]], layouts: Mapping[str, Layout], return_tensors: Any
) -> dict[str, Any]:
    """Pad each key's rows by its layout. A key with none is padded with zeros."""
    if len(counts := {len(rows) for rows in columns.values()}) > 1:
        raise InputError("every key must have one row for each example")
    blocks = {}
    for key, rows in columns.items():
        # Rows hold their multi-hot vectors and masks already spelled out.
        layout = layouts.get(key, Layout())
        layout = Layout() if layout.hot or layout.masks_for else layout
        layout = layout if layout.follows in columns else replace(layout, follows=None)
        blocks[key] = stack(rows, layout, (2,) if key.endswith((SPANS, "offset_mapping")) else ())
    return whole(blocks, max(counts, default=0), converter(return_tensors))


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    flat = list(map(flatten, rows))
    if any(row.keys() != flat[0].keys() for row in flat):
        raise InputError("every row must have the same keys")
    return {key: [row[key] for row in flat] for key in flat[0]}


class Collator:
    """Pads all that a recipe yields. Get one from `Prepared.collator` or `BaseTokenizer.collator`."""

    def __init__(self, layouts: Mapping[str, Layout], return_tensors: str | None = "pt") -> None:
        self._layouts, self._return_tensors = dict(layouts), return_tensors

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if not len(rows):
            return {}
        return gathered(rows, self._return_tensors) or pad_columns(
            columns_of(rows), self._layouts, self._return_tensors
        )
