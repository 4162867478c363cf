"""Tagged strings to ids for every stream, reusing the turns that have been seen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from recwiz_tok.data.markup import SEP
from recwiz_tok.encoding.backends.base import TOKEN
from recwiz_tok.encoding.shared_pass import SharedPass, family
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.encoding.tags import TagReader
from recwiz_tok.encoding.turn_cache import TurnMemo
from recwiz_tok.errors import InputError
from recwiz_tok.ragged import Array, Ragged

# Below this many characters, one shared pass encodes a turn again in less time than it takes to look it up.
_LONG_TURN = 400


class Engine:
    def __init__(self, tags: TagReader, streams: Sequence[Stream]) -> None:
        self.tags, self.streams = tags, list(streams)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.tags, self.streams)

    def inherit(self, earlier: Engine) -> None:
        """Take over what an earlier engine built, as far as the changes since allow."""
        kept = [stream.inherit(old) for stream, old in zip(self.streams, earlier.streams, strict=False)]
        same_markers = [stream.markers for stream in self.streams] == [old.markers for old in earlier.streams]
        if all(kept) and same_markers and "_passes" in vars(earlier):
            self._passes = earlier._passes

    @cached_property
    def fingerprint(self) -> str:
        """Of the catalogue and the start of each vocabulary, which is enough to catch a mix-up."""
        catalog = self.tags.catalog
        starts = [b"".join(s.config.raw("vocab")[:20_000].split())[:4000] for s in self.streams if s.is_native]
        names = "".join(catalog.names).encode(errors="replace")
        return xxhash.xxh3_64_hexdigest(b"".join([catalog.ids.tobytes(), names, *starts]))

    @cached_property
    def _passes(self) -> dict[int, tuple[list[int], SharedPass]]:
        """For each stream that has a shared pass: the streams in it, and the pass."""
        families = defaultdict(list)
        for number, stream in enumerate(self.streams):
            families[family(stream)].append(number)
        families.pop(None, None)
        shared = [(numbers, SharedPass([self.streams[n] for n in numbers])) for numbers in families.values()]
        return {number: entry for entry in shared for number in entry[0]}

    @cached_property
    def _only_pass(self) -> SharedPass | None:
        numbers, shared = self._passes.get(0, ((), None))
        return shared if len(numbers) == len(self.streams) else None

    @cached_property
    def _memo(self) -> TurnMemo | None:
        separable = all(stream.cuts_before(stream.rewrite(SEP)) for stream in self.streams)
        return TurnMemo(self._encode_whole, [TOKEN] * len(self.streams) + [np.int64]) if separable else None

    def encode_untagged(self, texts: Sequence[str], number: int) -> dict[int, Ragged]:
        """Texts with markers as one stream's ids, by its number, and as those of any stream that gets them free."""
        if number not in self._passes:
            return {number: self.streams[number].encode(texts)}
        numbers, shared = self._passes[number]
        return dict(zip(numbers, shared.encode(texts), strict=True))

    def _encode_whole(self, texts: Sequence[str]) -> list[Ragged]:
        plain, entities = self.tags.strip(texts)
        rows: dict[int, Ragged] = {}
        for number in range(len(self.streams)):
            if number not in rows:
                rows |= self.encode_untagged(plain, number)
        return [*map(rows.__getitem__, range(len(rows))), entities]

    def encode(self, texts: Sequence[str]) -> list[Ragged]:
        """Each stream's ids without a frame, and last the entity ids."""
        is_quicker = self._only_pass is not None and len(texts[0]) < _LONG_TURN * (texts[0].count(SEP) + 1)
        if not is_quicker and self._memo is not None:
            try:
                return self._memo.encode(texts)
            except InputError:
                # Only whole texts give the right row and position, or the right result if a tag holds a `<sep>`.
                pass
        return self._encode_whole(texts)

    def encode_one(self, text: str) -> tuple[list[Array], Sequence[int] | Array]:
        if self._only_pass is None:
            *rows, entities = self.encode([text])
            return [row.values for row in rows], entities.values
        plain, ids = self.tags.strip_one(text)
        return self._only_pass.encode_one(plain), ids
