"""Files to stores in bounded memory: blocks are read, encoded on many workers, and written as shards."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, combinations, compress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import xxhash

from recwiz_tok.data.background import Background
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.unknown import check_mostly_known
from recwiz_tok.errors import InputError, RecwizError, UnknownEntityWarning
from recwiz_tok.files.splits import training_files
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.prepared.writer import Destination, StoreWriter
from recwiz_tok.readers import Block, ReadOptions, iter_blocks, merge_catalogs

Progress = Callable[[int], object]


class Mapper(Protocol):
    def __call__(
        self, function: Callable[[Block], Any], tasks: Iterable[tuple[Any, Block]]
    ) -> Iterator[tuple[Any, Any]]:
        """Each task's key and result, in any order, holding few tasks at a time."""


def in_this_process(function: Callable[[Block], Any], tasks: Iterable[tuple[Any, Block]]) -> Iterator[tuple[Any, Any]]:
    return ((key, function(block)) for key, block in tasks)


_work: Any = None
_is_working = _is_interrupted = False


def _hold_interrupts(held: bool) -> None:
    """A Ctrl-C waits while it is held. A new process inherits that, until it is ready for one."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, [signal.SIGINT])


def _give_up_work(*_: object) -> None:
    """Ctrl-C reaches the workers too. Raised anywhere but in their work, it would print a traceback."""
    global _is_interrupted, _is_working
    was_working, _is_working, _is_interrupted = _is_working, False, True
    if was_working:
        raise KeyboardInterrupt


def _start_worker(function: Callable[[Block], Any]) -> None:
    global _work
    _work = function
    os.environ["TOKENIZERS_PARALLELISM"] = "false"

    def leave_with_parent() -> None:
        parent: Any = multiprocessing.parent_process()
        parent.join()
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, _give_up_work)
    _hold_interrupts(False)


def _do(block: Block) -> Any:
    global _is_working
    try:
        _is_working = True
        if _is_interrupted:
            raise KeyboardInterrupt
        return _work(block)
    finally:
        _is_working = False


@dataclass(frozen=True)
class InProcesses:
    workers: int

    def __call__(
        self, function: Callable[[Block], Any], tasks: Iterable[tuple[Any, Block]]
    ) -> Iterator[tuple[Any, Any]]:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        pool = ProcessPoolExecutor(self.workers, context, _start_worker, (function,))
        running: dict[Future[Any], Any] = {}

        def collect(keep: int) -> Iterator[tuple[Any, Any]]:
            while len(running) > keep:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()

        try:
            for key, block in tasks:
                # This may start the workers.
                _hold_interrupts(True)
                try:
                    running[pool.submit(_do, block)] = key
                finally:
                    _hold_interrupts(False)
                yield from collect(2 * self.workers)
            yield from collect(0)
        except BrokenProcessPool:
            raise RecwizError(
                "a worker was killed, perhaps for lack of memory; run the command again to resume"
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _marks(corpus: Corpus) -> bytes:
    """Eight bytes for each dialogue that has turns. Copies of a dialogue share them."""
    return b"".join(mark[:8] for mark in compress(corpus.fingerprints(), np.diff(corpus.turn_offsets).tolist()))


def _shared_dialogues(marks: Mapping[str, bytearray]) -> dict[tuple[str, str], int]:
    """For each two splits that share any, how many of the second's dialogues are in the first. Training comes first."""
    train = training_files(list(marks))
    numbers = {split: np.frombuffer(marks[split], np.uint64) for split in (*train, *marks)}
    counts = {(one, other): int(np.isin(numbers[other], numbers[one]).sum()) for one, other in combinations(numbers, 2)}
    return {pair: count for pair, count in counts.items() if count}


@dataclass(frozen=True)
class _Encode:
    """Gives a block's shard and, if asked to, its dialogues' marks."""

    pipeline: Pipeline
    with_marks: bool

    def __call__(self, block: Block) -> tuple[bytes, bytes]:
        corpus = block.read(self.pipeline.engine.catalog)
        # The summary counts unknown names.
        with warnings.catch_warnings(action="ignore", category=UnknownEntityWarning):
            try:
                return self.pipeline.run(corpus).to_bytes(), _marks(corpus) if self.with_marks else b""
            except InputError as error:
                raise InputError(f"{block.source}, from {block.unit} {block.lines[0]}: {error}") from None


@dataclass(frozen=True)
class Inputs:
    """Dialogue files by split. One split with an empty name makes a single store."""

    splits: Mapping[str, Sequence[Path]]
    options: ReadOptions
    block_bytes: int

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in chain(*self.splits.values()))

    def blocks(self, split: str) -> Iterator[Block]:
        return chain.from_iterable(iter_blocks(path, self.options, self.block_bytes) for path in self.splits[split])

    def corpora(self, split: str, catalog: Catalog | None) -> Iterator[Corpus]:
        return (block.read(catalog) for block in self.blocks(split))

    def catalog(self, mapper: Mapper, progress: Progress) -> Catalog:
        """The entities of every split, in a pass of its own."""

        def parts() -> Iterator[Catalog]:
            for size, part in mapper(Block.catalog, ((b.size, b) for split in self.splits for b in self.blocks(split))):
                progress(size)
                yield part

        return merge_catalogs(parts())


class WrittenStores(NamedTuple):
    """Each split's finished store, the number of shards that an interrupted run had made, and what the splits share."""

    stores: dict[str, StoreWriter]
    reused: int
    shared: dict[tuple[str, str], int]


def _background_of(catalog: Catalog, block: Block) -> Background:
    return Background.of(block.read(catalog))


def _pipelines(inputs: Inputs, pipeline: Pipeline, mapper: Mapper) -> Iterator[tuple[list[str], Pipeline]]:
    """Splits and their pipeline. One that needs a background gets its own split's, after the training split's."""
    splits = list(inputs.splits)
    if not pipeline.needs_background:
        yield splits, pipeline
        return

    @cache
    def background(split: str) -> Background:
        parts = dict(mapper(partial(_background_of, pipeline.engine.catalog), enumerate(inputs.blocks(split))))
        return Background.joined(map(parts.__getitem__, sorted(parts)))

    train = training_files(splits)[0]
    for split in splits:
        known = background(train) if split == train else background(split).after(background(train))
        yield [split], replace(pipeline, background=known)


def write_stores(
    inputs: Inputs, pipeline: Pipeline, settings: bytes, destination: Destination, mapper: Mapper, progress: Progress
) -> WrittenStores:
    """A shard is named after its block and `settings`, so one made from anything else is never taken for it."""
    writers = {split: StoreWriter(destination, split) for split in inputs.splits}
    marks, with_marks, reused = {split: bytearray() for split in writers}, len(writers) > 1, 0

    def tasks(splits: Iterable[str], salt: int) -> Iterator[tuple[Any, Block]]:
        nonlocal reused
        for split in splits:
            for number, block in enumerate(inputs.blocks(split)):
                digest = xxhash.xxh3_128_hexdigest(pickle.dumps((repr(block.layout), block.data)), salt)
                if writers[split].reuse(number, digest):
                    reused += 1
                    marks[split] += _marks(block.read(pipeline.engine.catalog)) if with_marks else b""
                    progress(block.size)
                else:
                    yield (split, number, digest, block.size), block

    # Running on nothing checks the options, and builds the encoders once for all forked workers.
    empty = pipeline.run(Corpus.from_dialogues([], pipeline.engine.catalog))
    for splits, own in _pipelines(inputs, pipeline, mapper):
        salt = xxhash.xxh3_64_intdigest(settings + repr(own.background).encode())
        for (split, number, digest, size), (content, own_marks) in mapper(
            _Encode(own, with_marks), tasks(splits, salt)
        ):
            marks[split] += own_marks
            writers[split].add(number, digest, content)
            progress(size)
    for split, writer in writers.items() if pipeline.engine.spec.options.on_unknown != "ignore" else ():
        summary, where = writer.summary, ", ".join(map(str, inputs.splits[split][:3]))
        unknown, catalog = Counter(summary.unknown), pipeline.engine.catalog
        check_mostly_known(where, summary.mentions, unknown, summary.notes, catalog, "--on-unknown ignore")
    for writer in writers.values():
        writer.finish(empty)
    return WrittenStores(writers, reused, _shared_dialogues(marks))
