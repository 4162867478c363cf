"""Separate rows to a batch, for `DataLoader` and `Trainer`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, converter
from recwiz_tok.tensors.batch import Padded, cutter, flatten, stack, whole
from recwiz_tok.tensors.outputs import Output


class Selection:
    """The examples of one `DataLoader` fetch. They are split into rows only if a collator looks inside one."""

    def __init__(
        self, gather: Callable[[Array], dict[str, Padded]], outputs: dict[str, Output], indices: Array
    ) -> None:
        self.gather, self.outputs, self.indices = gather, outputs, indices

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        cut = cutter(self.gather(self.indices), range(len(self.indices) + 1), converter(None))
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
    return whole(selection.gather(indices), len(rows), converter(return_tensors))


def collate_for_torch(rows: Sequence[LazyRow], **_: Any) -> dict[str, Any]:
    """What a `DataLoader` with no `collate_fn` calls."""
    return Collator(rows[0].selection.outputs)(rows)


def pad_columns(
    columns: Mapping[str, Sequence[Any]], outputs: Mapping[str, Output], return_tensors: Any
) -> dict[str, Any]:
    """Pad each key's rows by its output. A key with none is padded with zeros."""
    if len(counts := {len(rows) for rows in columns.values()}) > 1:
        raise InputError("every key must have one row for each example")
    blocks = {}
    for key, rows in columns.items():
        # Rows hold their multi-hot vectors and masks already spelled out.
        output = outputs.get(key, Output())
        output = Output() if output.hot or output.masks_for else output
        blocks[key] = stack(rows, output)
    return whole(blocks, max(counts, default=0), converter(return_tensors))


def columns_of(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    flat = list(map(flatten, rows))
    if any(row.keys() != flat[0].keys() for row in flat):
        raise InputError("every row must have the same keys")
    return {key: [row[key] for row in flat] for key in flat[0]}


class Collator:
    """Pads all that a recipe yields. Get one from `Prepared.collator` or `BaseTokenizer.collator`."""

    def __init__(self, outputs: Mapping[str, Output], return_tensors: str | None = "pt") -> None:
        self._outputs, self._return_tensors = dict(outputs), return_tensors

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        if not len(rows):
            return {}
        return gathered(rows, self._return_tensors) or pad_columns(
            columns_of(rows), self._outputs, self._return_tensors
        )
