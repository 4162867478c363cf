"""`recwiz-tok prepare`: dialogue files to a store of training examples, with the tokenizer that made it."""

import argparse
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from recwiz_tok import __version__
from recwiz_tok.audit.tokens import view_of
from recwiz_tok.cli.chosen_tokenizer import ChosenTokenizer
from recwiz_tok.cli.reading_options import add_reading_arguments, read_catalog, read_options
from recwiz_tok.cli.tokenizer_options import add_tokenizer_arguments
from recwiz_tok.data.sample import sample_folder
from recwiz_tok.errors import InputError
from recwiz_tok.files.display import printable
from recwiz_tok.files.splits import possible_splits, training_files
from recwiz_tok.pipeline.parallel import InProcesses, Inputs, Mapper, in_this_process, write_stores
from recwiz_tok.prepared import Prepared
from recwiz_tok.prepared.store import StoreManifest
from recwiz_tok.prepared.writer import STORES_AND_TOKENIZER, check_destination, open_destination
from recwiz_tok.readers import ReadOptions
from recwiz_tok.readers.discover import Sources, find_sources, joined_sources

_NAMED = re.compile(r"(\w[\w-]*)=(.+)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="[SPLIT=]FILE",
        help="dialogue files, folders or globs, or `sample`; train, valid and test files each get a subfolder",
    )
    add("-o", "--out", required=True, metavar="FOLDER", help="where to write: a folder or an fsspec URL")
    add("--overwrite", action="store_true", help="replace prepared data that is there")
    add("--engine", choices=("local", "ray"), default="local", help="where the work runs (default local)")
    add("--workers", type=int, metavar="N", help="processes on this machine (default: one for each core)")
    add("--shard-mb", type=float, default=4, metavar="MB", help="input that goes into one shard (default 4)")
    add_tokenizer_arguments(parser)
    add_reading_arguments(parser)


def _given(argument: str, options: ReadOptions) -> tuple[str | None, Sources]:
    """The split that an argument names, if any, and its files."""
    match = None if os.path.exists(argument) else _NAMED.fullmatch(argument)
    name, source = match.groups() if match else (None, argument)
    return name, find_sources(sample_folder() if source == "sample" and not os.path.exists(source) else source, options)


def _splits(given: list[tuple[str | None, Sources]]) -> dict[str, list[Path]]:
    """Files by split: as named, else by the train, valid or test in their folder's name or their own."""
    listed = [(name, path) for name, sources in given for path in sources.files]
    splits: dict[Path, tuple[str | None, Path]] = {}
    for (name, path), usual in zip(listed, possible_splits([path for _, path in listed]), strict=True):
        if not name and len(usual) > 1 and len(listed) > 1:
            raise InputError(
                f"{path} could belong to {' or '.join(sorted(usual))}; name its split, as in {min(usual)}={path}"
            )
        split = name or min(usual, default=None)
        if splits.setdefault(path.resolve(), (split, path))[0] != split:
            raise InputError(f"{path} is given for two splits")
    names = dict.fromkeys(name for name, _ in splits.values())
    if len(names) == 1 and not any(name for name, _ in listed):
        return {"": [path for _, path in splits.values()]}
    for name, path in splits.values():
        if name is None:
            raise InputError(f"{path} belongs to no split, unlike the other files; name one, as in train={path}")
    return {str(name): [path for split, path in splits.values() if split == name] for name in names}


@contextmanager
def _mapper(args: argparse.Namespace, inputs: Inputs) -> Iterator[Mapper]:
    if args.engine == "ray":
        from recwiz_tok.distributed import OnRay, ray_session

        with ray_session(args.workers) as ray:
            yield OnRay(ray)
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Starting workers costs more than a little input takes.
    workers = args.workers or (cores if inputs.size > inputs.block_bytes else 1)
    yield InProcesses(workers) if workers > 1 else in_this_process


def _progress(what: str, inputs: Inputs) -> Any:
    tqdm.monitor_interval = 0  # Its thread would be running when workers fork.
    return tqdm(
        desc=what, total=inputs.size, unit="B", unit_scale=True, delay=2, mininterval=0.2 if os.isatty(2) else 10
    )


def run(args: argparse.Namespace) -> None:
    if not 0 < args.shard_mb < 1024 or (args.workers is not None and args.workers < 1):
        raise InputError("--workers must be 1 or more, and --shard-mb between 0 and 1024")
    options = read_options(args)
    given = [_given(argument, options) for argument in args.files]
    inputs = Inputs(_splits(given), options, max(int(args.shard_mb * 2**20), 1))
    check_destination(args.out, STORES_AND_TOKENIZER, overwrite=args.overwrite)
    choice, catalog = ChosenTokenizer.of(args), read_catalog(args)
    if choice.stored and catalog is not None:
        raise InputError("a saved tokenizer has its own catalogue; leave --catalog out")

    with (
        open_destination(args.out, STORES_AND_TOKENIZER, overwrite=args.overwrite) as destination,
        _mapper(args, inputs) as mapper,
    ):
        if catalog is None and not choice.stored:
            with _progress("catalogue", inputs) as bar:
                catalog = inputs.catalog(mapper, bar.update)
        train = training_files(list(inputs.splits))[0]
        pipeline = choice.pipeline(catalog, lambda: inputs.corpora(train, catalog))
        files = choice.files()
        for name, content in files.items():
            destination.write(name, content)
        rules = (__version__, pipeline.options, pipeline.examples, pipeline.one_row_per_target, pipeline.for_generation)
        settings = b"".join([repr(rules).encode(), *(files[name] for name in sorted(files))])
        with _progress("encoding", inputs) as bar:
            stores, reused, shared = write_stores(inputs, pipeline, settings, destination, mapper, bar.update)
        sample = next((shard for store in stores.values() if (shard := store.first_examples())), None)

    lines = [f"resumed: {reused:,} shards were already finished"] if reused else []
    lines += [f"{count:,} {note}" for note, count in joined_sources(sources for _, sources in given).notes.items()]
    used = pipeline.engine.catalog
    lines.append(f"catalogue: {len(used):,} entities, {len(used.item_ids):,} items, pad id {used.pad_id:,}")
    for split, store in stores.items():
        lines += _summary(f"{args.out.rstrip('/')}/{split}", store.manifest)
    print("\n".join(map(printable, lines)))
    for (one, other), count in shared.items():
        warnings.warn(
            f"{count:,} of the dialogues in {other} are also in {one}; `recwiz-tok stats` lists them", stacklevel=1
        )
    if sample:
        print(f"\nexample 0\n{view_of(pipeline, Prepared.of(sample), 0).brief()}")


def _summary(where: str, manifest: StoreManifest) -> list[str]:
    summary, examples = manifest.summary, sum(entry.rows for entry in manifest.shards)
    lines = [
        f"{where}: {examples:,} examples from {summary.dialogues:,} dialogues ({summary.turns:,} turns)",
        f"  outputs: {', '.join(manifest.outputs)}",
        *(f"  {count:>9,} {note}" for note, count in sorted(summary.notes.items())),
    ]
    if summary.unknown:
        lines.append(f"  not in the catalogue: {'; '.join(name[:60] for name in list(summary.unknown)[:5])}")
    if not examples and not summary.mentions:
        lines.append("  no entity is marked in these dialogues; to find them, pass --catalog and --link")
    return lines
