"""One gigatoken pass for all the streams that split text alike, as GPT-2 and RoBERTa do. Only their ids differ."""

from collections.abc import Hashable, Sequence

import numpy as np

from recwiz_tok.data.markup import BOS, EOS, GUARD, MARK, SEP, unescape
from recwiz_tok.encoding.backends.base import TOKEN, replace_rows
from recwiz_tok.encoding.backends.giga import GigaEncoder, divider, missing_bytes
from recwiz_tok.encoding.backends.reference import ReferenceEncoder
from recwiz_tok.encoding.definition import Definition
from recwiz_tok.encoding.guard import Controls
from recwiz_tok.encoding.packed_text import PackedTexts
from recwiz_tok.encoding.stream import Stream
from recwiz_tok.encoding.tag_scan import SEP_BYTE, Untagged
from recwiz_tok.ragged import Array, Ragged

_SEP_TEXT = SEP_BYTE.decode()


def family(stream: Stream) -> Hashable | None:
    """Equal for streams that can share a pass. None if this one needs its own encoder."""
    if not (stream.codec.uses_gigatoken and stream.codec.cuts_around(stream.rewrite(SEP))):
        return None
    config = stream.codec.config
    # A normaliser can make an added token out of other characters.
    if config.normalizers and any(token.normalized for token in config.added.values()):
        return None
    parts = ["merges", "unk_token", "fuse_unk", "ignore_merges", *["vocab"] * bool(config.model("ignore_merges"))]
    return *map(config.raw, parts), repr((config.normalizers, config.pre_tokenizers, missing_bytes(config)))


class SharedPass:
    """It knows no added tokens, and `<sep>` is one byte to it. Other texts go to each stream's own encoder."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        self._streams = streams
        config, vocabulary = Definition(streams[0].codec.config.to_json([])), streams[0].codec.config.vocabulary
        separator, added = divider(config, SEP_BYTE, len(vocabulary))
        config = Definition(config.to_json(added)) if added else config
        self._core = GigaEncoder(config, ReferenceEncoder(config.to_json))
        self._tables: list[Array] = []
        self._separator = separator
        for stream in streams:
            table, own = np.zeros(max(*vocabulary.values(), separator) + 1, TOKEN), stream.codec.config.vocabulary
            table[list(vocabulary.values())] = [own.get(token, 0) for token in vocabulary]
            table[separator] = stream.codec.config.added[stream.rewrite(SEP)].id
            self._tables.append(table.astype(np.uint16) if max(stream.codec.vocabulary.values()) < 2**16 else table)
        self._watched = Controls({BOS, SEP, EOS, _SEP_TEXT}.union(*(s.codec.config.added for s in streams)))
        self._openers = self._watched.openers.replace(_SEP_TEXT, "") + MARK
        self._opening_bytes = {opener.encode()[0] for opener in self._openers}

    def _is_ordinary(self, text: str) -> bool:
        return all(found in (SEP, GUARD) for _, found in self._watched.scan(text)) and not self._watched.protects(text)

    def _is_doubtful(self, text: str) -> bool:
        return _SEP_TEXT in text or any(map(text.replace(SEP, "").__contains__, self._openers))

    def encode(self, texts: Sequence[str]) -> list[Ragged]:
        packed = Untagged.pack(texts)
        apart: list[int] = []
        if packed is None or any(map(packed.data.__contains__, self._opening_bytes)):
            texts = list(texts)
            apart = [row for row, text in enumerate(texts) if self._is_doubtful(text) and not self._is_ordinary(text)]
            tokens = self._core.encode([unescape(text.replace(SEP, _SEP_TEXT)) for text in texts])
        else:
            tokens = self._core.encode(PackedTexts(packed.data, packed.sources))
        # The pass has the first stream's vocabulary, so only the separator needs that stream's table.
        first, *others = self._tables
        ids = tokens.values.astype(first.dtype)
        ids[tokens.values == self._separator] = first[self._separator]
        columns = [ids, *(table.take(tokens.values, mode="clip") for table in others)]
        rows = [Ragged(column, tokens.offsets) for column in columns]
        if apart:
            unusual = [texts[row] for row in apart]
            rows = [replace_rows(own, apart, s.encode(unusual)) for own, s in zip(rows, self._streams, strict=True)]
        return rows

    def encode_one(self, text: str) -> list[Array]:
        written = text.replace(SEP, _SEP_TEXT)
        if _SEP_TEXT in text or any(map(written.__contains__, self._openers)):
            return [rows.values for rows in self.encode([text])]
        ids = self._core.encode_one(written).astype(np.intp)
        return [table.take(ids) for table in self._tables]
