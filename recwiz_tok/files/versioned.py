"""Saved JSON files: the one reader, which brings a file of any earlier version up to date."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec

from recwiz_tok.errors import LoadError

T = TypeVar("T")


class _Version(msgspec.Struct):
    version: int = 1


def decode(content: bytes | msgspec.Raw, kind: type[T], path: object) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise LoadError(f"{path} is damaged: {error}") from None


@dataclass(frozen=True)
class VersionedFormat(Generic[T]):
    """`migrations[n]` changes a decoded document of version n, in place, into one of version n + 1."""

    kind: type[T]
    migrations: Mapping[int, Callable[[dict[str, Any]], None]] = field(default_factory=dict)

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def version_of(self, content: bytes | msgspec.Raw, path: object) -> int:
        version = decode(content, _Version, path).version
        if not 1 <= version <= self.version:
            raise LoadError(
                f"{path} has format version {version}, and this release reads up to {self.version}; upgrade recwiz-tok"
            )
        return version

    def read(self, content: bytes | msgspec.Raw, path: object, version: int | None = None) -> T:
        """`version` is for a document that does not hold its own."""
        version = version or self.version_of(content, path)
        if version < self.version:
            document = decode(content, dict, path)
            try:
                for step in range(version, self.version):
                    self.migrations[step](document)
            except (LookupError, TypeError, AttributeError) as error:
                raise LoadError(f"{path} is damaged: it is not of version {version} ({error!r})") from None
            content = msgspec.json.encode(document)
        return decode(content, self.kind, path)
