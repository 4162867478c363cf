"""Writing stores so that they appear whole or not at all, and so that an interrupted run can go on."""

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

from recwiz_tok.errors import StoreError
from recwiz_tok.files.atomic import remove, replacing_folder, write_bytes, writing
from recwiz_tok.files.claims import CLAIM, claimed
from recwiz_tok.files.remote import locate, open_url
from recwiz_tok.prepared.shard import Shard, Summary, checksum_of
from recwiz_tok.prepared.store import MANIFEST, SHARD_NAME, SHARDS, ShardEntry, StoreManifest

# What a writer may replace: one store, or all that the command writes. Anything else is never deleted.
ONE_STORE = re.compile(rf"{re.escape(MANIFEST)}|{SHARDS}/({SHARD_NAME.pattern}|\..*\.partial)|(.*/)?\.DS_Store")
STORES_AND_TOKENIZER = re.compile(
    rf"([^/]+/)?({ONE_STORE.pattern})|tokenizer_(config|kwargs)\.json|tokenization_recwiz\.py|recwiz-[0-9a-f]+/.*"
    r"|chat_template\.jinja|additional_chat_templates/[^/]+\.jinja"
)


class Destination:
    """A folder being written. Names are relative to it, with forward slashes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._kept: set[str] = set()

    def names(self) -> list[str]:
        return [path.relative_to(self._root).as_posix() for path in self._root.rglob("*") if not path.is_dir()]

    def _read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def _write(self, name: str, content: bytes) -> None:
        write_bytes(self._root / name, content)

    def _delete(self, name: str) -> None:
        (self._root / name).unlink()
        with suppress(OSError):
            os.removedirs((self._root / name).parent)

    def write(self, name: str, content: bytes) -> None:
        self._write(name, content)
        self._kept.add(name)

    def reuse(self, name: str) -> bytes | None:
        """What an interrupted run left under this name."""
        try:
            content = self._read(name)
        except FileNotFoundError:
            return None
        self._kept.add(name)
        return content

    def drop_stale(self) -> None:
        for name in set(self.names()) - self._kept:
            self._delete(name)


class _RemoteDestination(Destination):
    """Shards go straight to the URL, since they are named after their content. All else waits for `commit`."""

    def __init__(self, url: str) -> None:
        self._url, (self._files, self._base) = url, open_url(url)
        self._kept = set()
        self._waiting: dict[str, bytes] = {}

    def names(self) -> list[str]:
        self._files.invalidate_cache()
        names = (posixpath.relpath(path, self._base) for path in self._files.find(self._base))
        return [name for name in names if not CLAIM.fullmatch(name)]

    def _read(self, name: str) -> bytes:
        return self._files.cat_file(f"{self._base}/{name}")

    def _write(self, name: str, content: bytes) -> None:
        if SHARD_NAME.fullmatch(posixpath.basename(name)):
            self._upload(name, content)
        else:
            self._waiting[name] = content

    def _upload(self, name: str, content: bytes) -> None:
        with writing(self._url):
            self._files.makedirs(posixpath.dirname(f"{self._base}/{name}"), exist_ok=True)
            self._files.pipe_file(f"{self._base}/{name}", content)

    def _delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._files.rm_file(f"{self._base}/{name}")

    def commit(self, check: Callable[[], None]) -> None:
        """Make the data appear, and delete what it replaces. `check` raises if the URL may no longer be written."""
        with writing(self._url), claimed(self._files, self._base) as renew:
            there = set(self.names())
            try:
                check()
                if not there.issuperset(self._kept - self._waiting.keys()):
                    raise StoreError(f"another run finished writing {self._url} first; its data is there, whole")
            except StoreError:
                self._delete_all(self._unlisted_shards(there), renew)
                raise
            self._switch(there, renew)
            self._delete_all(there - self._kept, renew)

    def _unlisted_shards(self, there: set[str]) -> set[str]:
        """This run's shards, less those that the data at the URL has too."""
        manifests = {posixpath.dirname(name): self._read(name) for name in there if name.endswith(MANIFEST)}

        def is_listed(name: str) -> bool:
            store, _, file = name.rpartition(f"{SHARDS}/")
            return file.encode() in manifests.get(store.rstrip("/"), b"")

        return set(filterfalse(is_listed, self._kept - self._waiting.keys()))

    def _switch(self, there: set[str], renew: Callable[[], None]) -> None:
        """Write the waiting files in their order, which ends with the manifests. A failure puts the old ones back."""
        before: dict[str, bytes | None] = {}
        try:
            for name, content in self._waiting.items():
                renew()
                before[name] = self._read(name) if name in there else None
                self._upload(name, content)
        except BaseException:
            with suppress(OSError):
                for name, old in reversed(before.items()):
                    renew()
                    if old is None:
                        self._delete(name)
                    else:
                        self._upload(name, old)
            raise

    def _delete_all(self, names: set[str], renew: Callable[[], None]) -> None:
        # Manifests go first, so that none is left that names a deleted shard.
        for name in sorted(names, key=lambda name: not name.endswith(MANIFEST)):
            renew()
            self._delete(name)


def _local_path(target: str | os.PathLike[str]) -> str | None:
    """None for a remote URL."""
    files, path = locate(os.fspath(target))
    return path if files is None else None


def _check_replaceable(
    target: object, names: list[str], ours: re.Pattern[str], *, overwrite: bool, finished: bool
) -> None:
    if foreign := sorted(name for name in names if not ours.fullmatch(name)):
        raise StoreError(f"{target} holds {foreign[0]}, which replacing the data would delete; choose another folder")
    if finished and not overwrite:
        raise StoreError(f"{target} already exists; replace it with --overwrite (overwrite=True), or choose another")


def check_destination(target: str | os.PathLike[str], ours: re.Pattern[str], *, overwrite: bool) -> None:
    """Refuse a target that may not be written, before any work is done for it."""
    if (folder := _local_path(target)) is None:
        names = _RemoteDestination(str(target)).names()
        finished = any(name.endswith(MANIFEST) for name in names)
    elif Path(folder).exists() and not Path(folder).is_dir():
        raise StoreError(f"{target} is a file; name a folder")
    else:
        names = Destination(Path(folder)).names()
        finished = bool(names)
        if names and not any(name.endswith(MANIFEST) for name in names):
            raise StoreError(f"{target} holds {min(names)} and no prepared data; choose another folder")
    _check_replaceable(target, names, ours, overwrite=overwrite, finished=finished)


@contextmanager
def open_destination(
    target: str | os.PathLike[str], ours: re.Pattern[str], *, overwrite: bool
) -> Iterator[Destination]:
    """Work goes into a hidden folder beside a local target, which takes its place at the end.

    A URL has no rename, so there the manifests, which are written last, are what makes data appear. Runs take
    turns at that step, and one whose shards another has deleted by then is refused.
    """
    check_destination(target, ours, overwrite=overwrite)
    if (folder := _local_path(target)) is None:
        remote = _RemoteDestination(str(target))
        yield remote
        remote.commit(lambda: check_destination(target, ours, overwrite=overwrite))
        return

    with replacing_folder(folder) as work:
        destination = Destination(work)
        try:
            yield destination
            check_destination(target, ours, overwrite=overwrite)
        except BaseException:
            # Only finished shards are worth keeping for the next run.
            if not any(work.rglob("*.bin")):
                remove(work)
            raise
        with writing(target):
            destination.drop_stale()


class StoreWriter:
    """Collects the shards of one store, in any order."""

    def __init__(self, destination: Destination, folder: str = "") -> None:
        self._destination, self._folder = destination, folder
        self._entries: dict[int, ShardEntry] = {}
        self._summaries: dict[int, Summary] = {}
        self._outputs: Any = {}
        self._made_by = ""

    def _name(self, number: int, digest: str) -> str:
        return posixpath.join(self._folder, SHARDS, f"{number:05d}-{digest}.bin")

    def _record(self, number: int, name: str, content: bytes, *, verify: bool) -> None:
        shard = Shard.from_bytes(content, name, verify=verify)
        self._entries[number] = ShardEntry(
            shard.rows,
            shard.widest(),
            posixpath.basename(name),
            len(content),
            checksum_of(content),
            shard.summary.dialogues,
        )
        self._summaries[number] = shard.summary
        if shard.rows or not self._outputs:
            self._outputs, self._made_by = shard.outputs(), shard.made_by

    def add(self, number: int, digest: str, content: bytes) -> None:
        """`digest` identifies what the shard was made from."""
        self._destination.write(self._name(number, digest), content)
        self._record(number, self._name(number, digest), content, verify=False)

    def reuse(self, number: int, digest: str) -> bool:
        """Take a shard that an interrupted run made from the same input and settings, if it is there and sound."""
        content = self._destination.reuse(self._name(number, digest))
        with suppress(StoreError):
            if content is not None:
                self._record(number, self._name(number, digest), content, verify=True)
        return number in self._entries

    @property
    def summary(self) -> Summary:
        return sum(map(self._summaries.__getitem__, sorted(self._summaries)), Summary())

    def finish(self, empty: Shard) -> None:
        """`empty` stands in if there was no input, so that the store still knows its outputs."""
        if not self._entries:
            self.add(0, "0", empty.to_bytes())
        order = sorted(self._entries)
        self.manifest = StoreManifest(
            self._outputs, list(map(self._entries.__getitem__, order)), self.summary, self._made_by
        )
        self._destination.write(posixpath.join(self._folder, MANIFEST), self.manifest.to_bytes())

    def first_examples(self) -> Shard | None:
        for entry in self.manifest.shards:
            if entry.rows:
                name = posixpath.join(self._folder, SHARDS, entry.file)
                # At a URL, another run may have deleted it, which is reported when this one commits.
                content = self._destination.reuse(name)
                return None if content is None else Shard.from_bytes(content, name)
        return None
