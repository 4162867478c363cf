"""An epoch: the order of examples, one rank's share of it, and the batches cut from it."""

import secrets
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import xxhash

from recwiz_tok.checks import check_whole
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, converter, offsets_of, ranges
from recwiz_tok.tensors.batch import Padded, cutter

# Shards are shuffled, and then the examples of this many at a time, so that few files are in use at once.
_SHARDS_MIXED = 16
_BATCHES_SORTED = 50


class _Examples(Protocol):
    """What an epoch needs of `Prepared`."""

    shard_offsets: Array
    block_rows: int

    def __len__(self) -> int: ...
    def lengths(self) -> Array: ...
    def gather(self, rows: Array) -> dict[str, Padded]: ...


class Batches:
    """An iterator over one epoch, and a sequence of its batches, which `DataLoader(batch_size=None)` can share out.

    Each loop starts it again, unless `next` or `load_state_dict` was just called on it. `Prepared.batches`
    describes the settings.
    """

    def __init__(self, data: _Examples, return_tensors: str | None, start: int, **settings: Any) -> None:
        for name, least in (("batch_size", 1), ("world_size", 1), ("rank", 0), ("epoch", 0), ("seed", 0)):
            check_whole(name, settings[name], least, optional=name == "seed")
        if settings["rank"] >= settings["world_size"]:
            raise InputError(f"rank={settings['rank']} must be below world_size={settings['world_size']}")
        if settings["seed"] is None:
            if settings["shuffle"] and settings["world_size"] > 1:
                raise InputError("ranks must shuffle alike: give them all the same seed=")
            settings["seed"] = secrets.randbits(63)
        converter(return_tensors)
        self._data, self._return_tensors, self._settings = data, return_tensors, settings
        self._seek(start)
        self._start, self._is_resuming = start, False

    def _seek(self, start: int) -> None:
        vars(self).pop("_plan", None)
        if not isinstance(start, int | np.integer) or not 0 <= start <= self._count:
            raise InputError(f"start={start!r} is outside this epoch's {self._count} batches")
        self._position: int = start
        self._stepping = False
        self._block: tuple[range, Callable[[int], dict[str, Any]]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plan"} | {"_block": None}

    def state_dict(self) -> dict[str, Any]:
        """A few plain values from which `load_state_dict` goes on after the last batch that was taken."""
        # Shuffling goes shard by shard, so the same examples in other shards have another order.
        sizes = self._data.shard_offsets.astype("<i8").tobytes()
        shards = xxhash.xxh3_64_hexdigest(sizes) if self._settings["shuffle"] else None
        return self._settings | {"examples": len(self._data), "shards": shards, "start": self._position}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The next loop, or `next`, goes on from where the state was saved. Later loops give the whole epoch."""
        mine = self.state_dict()
        for name in sorted(mine.keys() - {"seed", "epoch", "start", "rank", "shards"}):
            if state.get(name) != mine[name]:
                raise InputError(f"the state was saved with {name}={state.get(name)!r}, not {mine[name]!r}")
        if state.get("shards", mine["shards"]) != mine["shards"]:
            raise InputError(
                "the state was saved for data that was cut into other shards, which shuffle differently; "
                "resume on the data that it was saved with, or prepare that again with the same --shard-mb"
            )
        self._seek(state["start"])
        self._settings |= {"seed": state["seed"], "epoch": state["epoch"]}
        self._stepping, self._is_resuming = True, self._position != self._start

    @property
    def _count(self) -> int:
        step = self._settings["batch_size"] * self._settings["world_size"]
        return len(self._data) // step if self._settings["drop_last"] else -(-len(self._data) // step)

    def _order(self, random: np.random.Generator) -> Array:
        offsets = self._data.shard_offsets
        if not self._settings["shuffle"]:
            return np.arange(offsets[-1])
        shards = random.permutation(len(offsets) - 1)
        groups = np.array_split(shards, max(-(-len(shards) // _SHARDS_MIXED), 1))
        return np.concatenate([random.permutation(ranges(offsets[g], np.diff(offsets)[g])) for g in groups])

    @cached_property
    def _plan(self) -> tuple[Array, Array]:
        """This rank's examples in order, and the bounds of its batches among them."""
        size, world, count = self._settings["batch_size"], self._settings["world_size"], self._count
        random = np.random.default_rng([self._settings["seed"], self._settings["epoch"]])
        order = self._order(random)[: count * size * world]
        if self._settings["group_by_length"]:
            lengths, step = self._data.lengths(), size * world
            for start in range(0, len(order), step * _BATCHES_SORTED):
                run = order[start : start + step * _BATCHES_SORTED]
                run[:] = run[np.argsort(lengths[run], kind="stable")]
                if self._settings["shuffle"]:
                    random.shuffle(run[: len(run) // step * step].reshape(-1, step))
        mine = order[self._settings["rank"] :: world]
        if len(mine) < count:
            mine = np.append(mine, order[0])
        sizes = np.diff(np.minimum(np.arange(count + 1) * size, len(mine)))
        if count and not sizes[-1]:
            sizes[-2:] += (-1, 1)
        return mine, offsets_of(sizes)

    def _batch(self, number: int) -> dict[str, Any]:
        block = self._block
        if block is None or number not in block[0]:
            rows, bounds = self._plan
            numbers = range(
                number, min(number + max(self._data.block_rows // self._settings["batch_size"], 1), self._count)
            )
            edges = bounds[number : numbers.stop + 1]
            blocks = self._data.gather(rows[edges[0] : edges[-1]])
            block = self._block = numbers, cutter(blocks, (edges - edges[0]).tolist(), converter(self._return_tensors))
        return block[1](number - block[0].start)

    def __len__(self) -> int:
        return self._count - self._start

    def __getitem__(self, index: int) -> dict[str, Any]:
        if self._is_resuming:
            # A loader asks for batches by number, and would silently repeat those that were taken.
            raise InputError(
                f"a loaded state applies to loops and next(); for a DataLoader, use batches(start={self._position})"
            )
        return self._batch(range(self._start, self._count)[index])

    def __next__(self) -> dict[str, Any]:
        if self._position >= self._count:
            raise StopIteration
        self._position += 1
        self._stepping, self._is_resuming = True, False
        return self._batch(self._position - 1)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        first = self._position if self._stepping else self._start
        self._stepping = self._is_resuming = False
        for number in range(first, self._count):
            self._position = number + 1
            yield self._batch(number)
