"""`Prepared`: an encoded corpus and its examples."""

from __future__ import annotations

import atexit
import operator
import os
import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from recwiz_tok.checks import check_names
from recwiz_tok.compat.torch import collate_by_default
from recwiz_tok.errors import InputError, StoreError
from recwiz_tok.files import hub
from recwiz_tok.files.atomic import staged
from recwiz_tok.files.remote import is_url, locate
from recwiz_tok.files.scratch import scratch_folder
from recwiz_tok.prepared.batches import Batches
from recwiz_tok.prepared.collator import Collator, LazyRow, Selection, collate_for_torch
from recwiz_tok.prepared.origins import Origin
from recwiz_tok.prepared.shard import Shard, Summary, checksum_of, damaged
from recwiz_tok.prepared.store import (
    MANIFEST,
    SHARD_NAME,
    SHARDS,
    ShardEntry,
    StoredShards,
    StoreManifest,
    read_manifest,
)
from recwiz_tok.prepared.writer import ONE_STORE, StoreWriter, open_destination
from recwiz_tok.ragged import Array, offsets_of
from recwiz_tok.tensors.batch import Padded, merge
from recwiz_tok.tensors.columns import Sequences
from recwiz_tok.tensors.outputs import Output

# Rows are gathered many batches at a time, as many as keep a block in the processor's cache.
_BLOCK_CELLS = 2**18
_SHARD_PATH = re.compile(f"{SHARDS}/{SHARD_NAME.pattern}")


class Prepared:
    """Encoded examples in corpus order, as `prepare` and `load_prepared` give them.

    `data[i]` is one example as a dictionary of lists, and `batches` gives padded arrays. It is also a torch data set.
    """

    def __init__(self, manifest: StoreManifest, shards: Sequence[Shard] | StoredShards) -> None:
        self._manifest, self._shards = manifest, shards
        self.shard_offsets = offsets_of([entry.rows for entry in manifest.shards])
        self._earlier_dialogues = offsets_of([entry.dialogues for entry in manifest.shards])
        self._length = int(self.shard_offsets[-1])
        widest = max((entry.widest for entry in manifest.shards), default=1)
        # Each shard in a gather has a fixed cost, which larger blocks spread.
        self.block_rows = max(min(_BLOCK_CELLS // widest, 2048), 1) * min(len(manifest.shards), 8)

    @classmethod
    def of(cls, shard: Shard) -> Prepared:
        """Make a data set from one shard that is in memory."""
        return cls(
            StoreManifest(shard.outputs(), [ShardEntry(shard.rows, shard.widest())], shard.summary, shard.made_by),
            [shard],
        )

    @property
    def summary(self) -> Summary:
        """Counts of dialogues, turns and mentions, and `notes` on what was dropped or truncated and why."""
        return self._manifest.summary

    @property
    def made_by(self) -> str:
        """A fingerprint of the catalogue and vocabularies that the ids belong to."""
        return self._manifest.made_by

    @property
    def outputs(self) -> dict[str, Output]:
        """What each key is, and how it is padded."""
        return self._manifest.outputs

    @property
    def column_names(self) -> list[str]:
        """The keys that each example has."""
        return list(self._manifest.outputs)

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"Prepared({len(self):,} examples: {', '.join(self.column_names)})"

    def gather(self, rows: Array) -> dict[str, Padded]:
        """Give the examples with these row numbers as one padded batch, before its conversion to tensors."""
        if len(self._manifest.shards) == 1 or not len(rows):
            return self._shards[0].gather(rows)
        homes = np.searchsorted(self.shard_offsets, rows, "right") - 1
        places = {int(home): np.flatnonzero(homes == home) for home in np.unique(homes)}
        parts = [self._shards[home].gather(rows[at] - self.shard_offsets[home]) for home, at in places.items()]
        return {key: merge([part[key] for part in parts], list(places.values()), len(rows)) for key in parts[0]}

    def lengths(self, key: str | None = None) -> Array:
        """Each example's number of tokens under `key`, by default the first."""
        return np.concatenate([self._shards[number].lengths(key) for number in range(len(self._manifest.shards))])

    def truncated(self, index: int) -> dict[str, tuple[int, list[int]]]:
        """For each stream of an example: where truncation took ids from, and those ids."""
        row = int(self._select([index]).indices[0])
        home = int(np.searchsorted(self.shard_offsets, row, "right")) - 1
        columns = [column for column in self._shards[home].columns if isinstance(column, Sequences)]
        return {column.key: column.truncated(row - int(self.shard_offsets[home])) for column in columns}

    def origin(self, index: int) -> Origin:
        """An example's dialogue, and the number in it of the turn to predict or else of the input's last turn.

        The dialogue is its id or, if it has none, its number in the corpus.
        """
        return self._origins(self._select([index]).indices)[0]

    def _origins(self, rows: Array) -> list[Origin]:
        """For rows in rising order."""
        homes = np.searchsorted(self.shard_offsets, rows, "right") - 1
        found: list[Origin] = []
        for home in np.unique(homes).tolist():
            if (origins := self._shards[home].origins) is None:
                raise StoreError("this data was prepared before rows knew their origin; prepare it again")
            found += origins.at(rows[homes == home] - self.shard_offsets[home], int(self._earlier_dialogues[home]))
        return found

    def _select(self, indices: Sequence[int]) -> Selection:
        rows = np.fromiter(map(operator.index, indices), np.int64, len(indices))
        if len(outside := rows[(rows < -len(self)) | (rows >= len(self))]):
            raise IndexError(f"example {outside[0]} is outside the {len(self):,} examples")
        return Selection(self.gather, self.outputs, rows % max(len(self), 1))

    def __getitem__(self, index: int | slice | Sequence[int]) -> Any:
        if isinstance(index, slice):
            return self._select(range(len(self))[index]).rows
        if isinstance(index, str):
            raise InputError(f"examples are indexed by number; for a column, use to_dataset()[{index!r}]")
        indices: Any = index
        return self._select(indices).rows if np.ndim(indices) else self._select([indices]).rows[0]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self), self.block_rows):
            yield from self[start : start + self.block_rows]

    def __getitems__(self, indices: Sequence[int]) -> list[LazyRow]:
        collate_by_default(LazyRow, collate_for_torch)
        selection = self._select(indices)
        return [LazyRow(selection, number) for number in range(len(indices))]

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        epoch: int = 0,
        return_tensors: str | None = "np",
        drop_last: bool = False,
        group_by_length: bool = False,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
    ) -> Batches:
        """Give one epoch of batches, each a dictionary of padded arrays.

        Args:
            batch_size: The number of examples in a batch.
            shuffle: Whether to shuffle. Otherwise the order is the corpus's.
            seed: With `epoch`, fixes the shuffled order. By default each call has a new order.
            return_tensors: `"np"`, `"pt"`, or None for lists.
            drop_last: Leave out the last step if it is short.
            group_by_length: Put examples of like length together, which saves padding.
            rank: With `world_size`, take one share. Every rank gets the same number of batches, and each example goes
                to one rank. Only a rank with fewer examples than batches repeats one, the epoch's first.
            start: Skip this many batches, to resume.
        """
        return Batches(
            self,
            return_tensors,
            start,
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            epoch=epoch,
            drop_last=drop_last,
            group_by_length=group_by_length,
            rank=rank,
            world_size=world_size,
        )

    def collator(self, return_tensors: str | None = "pt") -> Collator:
        """A `collate_fn` for these examples, or for rows of `to_dataset()`."""
        return Collator(self._manifest.outputs, return_tensors)

    def _tables(self, origin: bool) -> Iterator[Any]:
        from recwiz_tok.prepared.arrow import to_table, with_origins

        for start in range(0, max(len(self), 1), self.block_rows):
            rows = np.arange(start, min(start + self.block_rows, len(self)))
            table = to_table(self.gather(rows), len(rows), has_logs=bool(self.summary.logged_turns))
            yield with_origins(table, self._origins(rows)) if origin else table

    def to_arrow(self, *, origin: bool = False) -> Any:
        """Every example as a row of a `pyarrow.Table`. `origin` adds the columns `dialogue_id` and `turn`."""
        import pyarrow

        return pyarrow.concat_tables(self._tables(origin), promote_options="default")

    def to_dataset(self, *, origin: bool = False) -> Any:
        """Every example as a row of a `datasets.Dataset`, in memory. For large data, use `to_parquet`."""
        try:
            from datasets import Dataset
        except ImportError:
            raise InputError("to_dataset needs the datasets library; install it, or use to_parquet") from None
        return Dataset(self.to_arrow(origin=origin))

    def to_parquet(self, path: str | os.PathLike[str], *, origin: bool = False) -> None:
        """Write every example as a row of a Parquet file. `origin` adds the columns `dialogue_id` and `turn`."""
        from pyarrow.parquet import ParquetWriter

        tables = self._tables(origin)
        first = next(tables)
        with staged(path) as scratch, ParquetWriter(scratch, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a store to a folder or an fsspec URL. It appears whole or not at all."""
        with open_destination(folder, ONE_STORE, overwrite=overwrite) as destination:
            writer = StoreWriter(destination)
            for number in range(len(self._manifest.shards)):
                content = self._shards[number].to_bytes()
                writer.add(number, checksum_of(content)[:16], content)
            writer.finish(self._shards[0])

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        """Upload the store to a data set repository. The one that was there stays until the new one is whole.

        Args:
            options: `subfolder`, `token`, `private`, `revision`, `commit_message`, `create_pr` and the like.
        """
        upload = hub.Upload(repo_id, "dataset", options)
        with tempfile.TemporaryDirectory() as scratch:
            self.save(store := Path(scratch, "store"))
            shards = {f"{SHARDS}/{path.name}": path for path in sorted((store / SHARDS).iterdir())}
            return upload.replace(shards, lambda there: {MANIFEST: store / MANIFEST}, _SHARD_PATH.fullmatch)


def load_prepared(source: str | os.PathLike[str], *, subfolder: str = "", **options: Any) -> Prepared:
    """Open a store: a folder, an fsspec URL (which is copied first), or a hub data set.

    For the hub, `options` are `revision`, `token`, `cache_dir`, `force_download` and `local_files_only`.
    """
    system, path = locate(str(source))
    if system is not None:
        check_names(options, hub.DOWNLOAD_OPTIONS)
        folder, manifest = _local_copy(system, posixpath.join(path, subfolder).rstrip("/"), str(source))
    else:
        files = hub.Files(Path(path) if is_url(source) else source, "dataset", subfolder=subfolder, **options)
        folder = files.folder if files.is_local else files.fetch(MANIFEST).parent
        manifest = read_manifest(folder, files.fetch_all)
    return Prepared(manifest, StoredShards(folder.absolute(), manifest))


def _local_copy(system: Any, path: str, url: str) -> tuple[Path, StoreManifest]:
    if not system.exists(posixpath.join(path, MANIFEST)):
        raise StoreError(f"{url} is not prepared data: it has no {posixpath.join(path, MANIFEST)}")
    until_exit, owner = ExitStack(), os.getpid()
    copy = until_exit.enter_context(scratch_folder(Path(tempfile.gettempdir()), "recwiz-"))
    atexit.register(lambda: until_exit.close() if os.getpid() == owner else None)
    (copy / SHARDS).mkdir()

    def fetch(name: str) -> Path:
        try:
            # Not `get`, which takes a `[` or a `*` in the path for a pattern.
            system.get_file(posixpath.join(path, name), str(copy / name))
        except FileNotFoundError:
            raise damaged(f"{name} of {url}", "it is missing") from None
        return copy / name

    def fetch_all(names: Sequence[str]) -> list[Path]:
        # The others, such as FTP and archives, have one connection or file, which threads cannot share.
        is_concurrent = system.async_impl or system.protocol == "hf"
        return hub.fetch_each(fetch, names) if is_concurrent else list(map(fetch, names))

    return copy, read_manifest(fetch(MANIFEST).parent, fetch_all)
