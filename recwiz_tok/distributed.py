"""Ray Data: the command's `--engine ray`, and the encoder as a `map_batches` callable."""

from __future__ import annotations

import logging
import os
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from recwiz_tok.compat.ray import on_loopback_only
from recwiz_tok.errors import InputError, RecwizError
from recwiz_tok.prepared import Prepared
from recwiz_tok.readers import Block, ReadOptions, read_corpus

if TYPE_CHECKING:
    from recwiz_tok.hf.tokenizer import BaseTokenizer

_BLOCKS_A_CPU = 16
# Enough to outlive lost workers and nodes. By default, Ray Data retries a block that kills its worker for ever.
_RETRIES = 3


class BatchEncoder:
    """For `Dataset.map_batches(..., batch_format="pyarrow")`: dialogue records in, one row for each example out.

    A batch must hold whole dialogues, in a form that `read_corpus` knows. `options` are `prepare`'s.
    """

    def __init__(self, tokenizer: BaseTokenizer, reading: ReadOptions | None = None, **options: Any) -> None:
        self._pipeline, self._reading = tokenizer.pipeline(**options), reading
        if self._pipeline.needs_background:
            raise InputError("history and counted popularity need the whole data set; use `prepare --engine ray`")

    def __call__(self, batch: Any) -> Any:
        if isinstance(batch, Mapping):
            batch = [dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)]
        records = batch.to_pylist() if hasattr(batch, "to_pylist") else batch
        corpus = read_corpus(records, catalog=self._pipeline.engine.catalog, options=self._reading, allow_unknown=True)
        return Prepared.of(self._pipeline.run(corpus)).to_arrow()


@contextmanager
def ray_session(cpus: int | None = None) -> Iterator[Any]:
    """The `ray` module, connected: as it is, to the cluster in `RAY_ADDRESS`, or else to a private one started here."""
    address = os.environ.get("RAY_ADDRESS", "")
    if address.startswith("ray://"):
        raise InputError(
            "RAY_ADDRESS begins with ray://, and Ray Data does not work through Ray Client; "
            "run this on a node of the cluster, with RAY_ADDRESS=auto, or submit it with `ray job submit`"
        )
    private = not address
    if private:
        # Read when Ray is imported. The second keeps every address on the loopback interface.
        os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    try:
        import ray
        import ray.data
    except ImportError:
        raise InputError("this needs Ray; install recwiz-tok with its `ray` extra") from None
    if ray.is_initialized():
        yield ray
        return
    if private:
        with on_loopback_only():
            # On a machine with TPUs, Ray would ask a cloud metadata host about them.
            resources: dict[str, Any] = {"num_cpus": cpus, "resources": {"TPU": 0}}
            ray.init("local", **resources, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    else:
        ray.init(logging_level=logging.ERROR)
    try:
        yield ray
    finally:
        ray.shutdown()


@lru_cache(1)
def _fetched(reference: Any) -> Callable[[Block], Any]:
    """A worker unpacks the function, and so builds its encoders, once."""
    import ray

    return ray.get(reference)


def _run_blocks(batch: Any, reference: Any) -> dict[str, list[Any]]:
    results = []
    for task in batch["task"].to_pylist():
        try:
            result = _fetched(reference)(pickle.loads(task))
        except RecwizError as error:
            # Sent as a value, so that the user sees one line and not Ray's account of it.
            result = error
        results.append(pickle.dumps(result))
    return {"number": batch["number"].to_pylist(), "result": results}


class OnRay:
    """A mapper over Ray Data. It is fed in waves, so that memory does not grow with the input."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        # Ray Data logs each error with its traceback, and then raises it too.
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)

    def __call__(
        self, function: Callable[[Block], Any], tasks: Iterable[tuple[Any, Block]]
    ) -> Iterator[tuple[Any, Any]]:
        ray, remaining = self._ray, iter(tasks)
        reference = ray.put(function)
        size = min(_BLOCKS_A_CPU * max(int(ray.cluster_resources().get("CPU", 1)), 1), 128)
        while wave := list(islice(remaining, size)):
            for number, result in self._results([block for _, block in wave], reference):
                if isinstance(result, RecwizError):
                    raise result
                yield wave[number][0], result

    def _results(self, blocks: list[Block], reference: Any) -> Iterator[tuple[int, Any]]:
        errors = self._ray.exceptions
        # These pickles pass only between this run's own processes.
        rows = [{"number": number, "task": pickle.dumps(block)} for number, block in enumerate(blocks)]
        items = self._ray.data.from_items(rows, override_num_blocks=len(rows))
        # Ray plans to drop max_retries in 2.64, with nothing in its place yet.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
            mapped = items.map_batches(
                _run_blocks, batch_size=1, batch_format="pyarrow", fn_args=(reference,), max_retries=_RETRIES
            )
        try:
            for row in mapped.iter_rows():
                yield row["number"], pickle.loads(row["result"])
        except (errors.WorkerCrashedError, errors.NodeDiedError, errors.OutOfMemoryError, errors.ObjectLostError):
            raise RecwizError(
                f"Ray's workers were killed {_RETRIES + 1} times on one block, perhaps for lack of memory; "
                "run the command again to resume, or with a smaller --shard-mb"
            ) from None
