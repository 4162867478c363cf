"""Tagged strings to ids for every stream, reusing the turns that have been seen."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from recwiz_tok.encoders.stream import Stream
from recwiz_tok.engine.memo import TurnMemo
from recwiz_tok.engine.tags import TagReader
from recwiz_tok.errors import InputError
from recwiz_tok.markup import SEP
from recwiz_tok.ragged import Array, Ragged


class Engine:
    def __init__(self, tags: TagReader, streams: Sequence[Stream]) -> None:
        self.tags, self.streams = tags, list(streams)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.tags, self.streams)

    @cached_property
    def _is_quick(self) -> bool:
        return all(stream.encoder.is_quick for stream in self.streams)

    @cached_property
    def _memo(self) -> TurnMemo | None:
        if all(stream.cuts_before(stream.markers[SEP]) for stream in self.streams):
            return TurnMemo(self._encode_whole, [np.uint32] * len(self.streams) + [np.int64], eager=not self._is_quick)
        return None

    def _encode_whole(self, texts: Sequence[str]) -> list[Ragged]:
        plain, entities = self.tags.strip(texts)
        return [stream.encoder.encode(stream.rewrite_all(plain)) for stream in self.streams] + [entities]

    def encode(self, texts: Sequence[str]) -> list[Ragged]:
        """Each stream's ids without a frame, and last the entity ids."""
        if self._memo is not None:
            try:
                return self._memo.encode(texts)
            except InputError:
                # Only whole texts give the right row and position, or the right result if a tag holds a `<sep>`.
                pass
        return self._encode_whole(texts)

    def encode_one(self, text: str) -> tuple[list[Array], Sequence[int] | Array]:
        if not self._is_quick:
            *rows, entities = self.encode([text])
            return [row.values for row in rows], entities.values
        plain, ids = self.tags.strip_one(text)
        return [stream.encoder.encode_one(stream.rewrite(plain)) for stream in self.streams], ids
