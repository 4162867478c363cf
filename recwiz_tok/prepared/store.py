"""Reading a store: a manifest and its shard files. A shard is checked before its first example is served."""

import mmap
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
import xxhash

from recwiz_tok.errors import StoreError
from recwiz_tok.files.versioned import VersionedFormat, decode
from recwiz_tok.prepared.migrations import declare_outputs
from recwiz_tok.prepared.shard import Shard, Summary, checksum_of, damaged
from recwiz_tok.tensors.outputs import Output

MANIFEST, SHARDS = "prepared.json", "shards"
SHARD_NAME = re.compile(r"\d+-[0-9a-f]+\.bin")


class ShardEntry(msgspec.Struct, frozen=True):
    """What is known of a shard without opening it."""

    rows: int
    widest: int
    file: str = ""
    size: int = 0
    checksum: str = ""
    dialogues: int = 0


class StoreManifest(msgspec.Struct):
    outputs: dict[str, Output]
    shards: list[ShardEntry]
    summary: Summary
    made_by: str

    def to_bytes(self) -> bytes:
        content = msgspec.json.encode(self)
        return msgspec.json.encode(_Envelope(_FORMAT.version, xxhash.xxh3_128_hexdigest(content), msgspec.Raw(content)))


_FORMAT = VersionedFormat(StoreManifest, {1: declare_outputs})


class _Envelope(msgspec.Struct):
    version: int
    checksum: str
    content: msgspec.Raw


def read_manifest(folder: Path, fetch_all: Callable[[Sequence[str]], Sequence[Path]]) -> StoreManifest:
    """`fetch_all` brings the shards that the manifest lists into the folder, if they are not there yet."""
    path = folder / MANIFEST
    if not path.is_file():
        if splits := sorted(found.parent.name for found in folder.glob(f"*/{MANIFEST}")):
            raise StoreError(f"{folder} holds the splits {', '.join(splits)}; load one, such as {folder / splits[0]}")
        raise StoreError(f"{folder} is not prepared data: it has no {MANIFEST}")
    data = path.read_bytes()
    version, envelope = _FORMAT.version_of(data, path), decode(data, _Envelope, path)
    if xxhash.xxh3_128_hexdigest(bytes(envelope.content)) != envelope.checksum:
        raise damaged(path, "its checksum does not match")
    manifest = _FORMAT.read(envelope.content, path, version)
    for entry in manifest.shards:
        if not SHARD_NAME.fullmatch(entry.file):
            raise damaged(path, f"{entry.file!r} is not a shard's name")
    fetched = fetch_all([f"{SHARDS}/{entry.file}" for entry in manifest.shards])
    for shard_path, entry in zip(fetched, manifest.shards, strict=True):
        _check(shard_path, entry)
    return manifest


def _check(path: Path, entry: ShardEntry) -> tuple[int, int]:
    try:
        status = path.stat()
    except FileNotFoundError:
        raise damaged(path, "it is missing") from None
    if status.st_size != entry.size:
        raise damaged(path, f"it has {status.st_size:,} bytes, not {entry.size:,}")
    return status.st_ino, status.st_mtime_ns


class StoredShards:
    """Opens a store's shards by number, keeping a bounded number mapped."""

    MOST_OPEN = 64

    def __init__(self, folder: Path, manifest: StoreManifest) -> None:
        self.folder, self._manifest = folder, manifest
        self._open: dict[int, Shard] = {}
        self._verified: dict[int, tuple[int, int]] = {}

    def __reduce__(self) -> tuple[type, tuple[Path, StoreManifest]]:
        return StoredShards, (self.folder, self._manifest)

    def __getitem__(self, number: int) -> Shard:
        entry = self._manifest.shards[number]
        path = self.folder / SHARDS / entry.file
        # Checked on each use: reading a mapped file that has since shrunk would kill the process.
        state = _check(path, entry)
        unchanged = self._verified.get(number) == state
        shard = self._open.get(number) if unchanged else None
        if shard is None:
            with path.open("rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            shard = Shard.from_bytes(mapped, path, verify=not unchanged)
            if checksum_of(mapped) != entry.checksum:
                raise damaged(path, "it belongs to other data")
            shard.declare(self._manifest.outputs)
            self._open = dict(list(self._open.items())[1 - self.MOST_OPEN :]) | {number: shard}
            self._verified[number] = state
        return shard
