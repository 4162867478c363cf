"""Finding the tags and separators of many texts at once, on their bytes. `markup.parse` is the careful way."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recwiz_tok.data.markup import CLOSE, OPEN, SEP
from recwiz_tok.encoding.packed_text import BETWEEN, PackedTexts, utf8
from recwiz_tok.ragged import Ragged

SEP_BYTE = b"\v"
# No UTF-8 has this byte, so it can mark what is to be deleted.
_GONE = b"\xff"
# Each is compared as one 64-bit number: `<entity>` has 8 bytes, `</entity>` 9 and `<sep>` 5.
_OPEN, _CLOSE, _SEP, _SEP_MASK, _ALL_GONE = (
    np.frombuffer(text.ljust(8, b"\0")[:8], "<u8")[0]
    for text in (OPEN.encode(), CLOSE.encode(), SEP.encode(), _GONE * len(SEP), _GONE * 8)
)


class Untagged(PackedTexts):
    """Texts with markers but no tags. In `data`, each `<sep>` is `SEP_BYTE`."""

    @classmethod
    def pack(cls, texts: Sequence[str]) -> Untagged | None:
        """None if a text holds one of the two dividing bytes."""
        if isinstance(texts, Untagged):
            return texts
        data = _divided(texts)
        return None if data is None else cls(data.replace(SEP.encode(), SEP_BYTE), texts, texts)

    def _split(self) -> list[bytes]:
        return self.data.replace(SEP_BYTE, SEP.encode()).split(BETWEEN)


def _divided(texts: Sequence[str]) -> bytes | None:
    data = BETWEEN.join(utf8(texts))
    sound = np.count_nonzero(np.frombuffer(data, np.uint8) == BETWEEN[0]) == len(texts) - 1
    return data if sound and SEP_BYTE[0] not in data else None


def scan(texts: Sequence[str], ids: Mapping[Any, int]) -> tuple[Untagged, Ragged] | None:
    """The texts without tags, and their entity ids.

    None if some text needs a closer look: a malformed tag, an unknown name, one with "<", or a dividing byte.
    """
    # A last "<" gives every real one a successor, and 8 zero bytes keep the 64-bit reads in bounds.
    source = BETWEEN.join([*utf8(texts), b"<" + bytes(8)])
    buffer = bytearray(source)
    data = np.frombuffer(buffer, np.uint8)
    ends = (data == BETWEEN[0]).nonzero()[0]
    if len(ends) != len(texts) or SEP_BYTE[0] in source:
        return None
    words: Any = np.ndarray((len(data) - 7,), "<u8", buffer, 0, (1,))
    marks = (data == ord("<")).nonzero()[0]
    found = words[marks]
    opening = (found == _OPEN).nonzero()[0]
    opens, closes = marks[opening], marks[opening + 1]
    offsets = np.zeros(len(texts) + 1, np.int64)
    offsets[1:] = opens.searchsorted(ends)
    # Each `<entity>` must be closed by the very next mark, within its own text, and nothing else may close.
    if (
        marks[found == _CLOSE].tobytes() != closes.tobytes()
        or closes.searchsorted(ends).tobytes() != offsets[1:].tobytes()
    ):
        return None
    if data[closes + 8].tobytes().strip(b">"):
        return None

    try:
        entities = [ids[source[a:b]] for a, b in zip((opens + len(OPEN)).tolist(), closes.tolist(), strict=True)]
    except KeyError:
        return None
    separators = marks[found & _SEP_MASK == _SEP]
    data[separators] = SEP_BYTE[0]
    np.ndarray((len(data) - 4,), "<u4", buffer, 1, (1,))[separators] = 0xFFFFFFFF
    words[opens] = words[closes] = words[closes + 1] = _ALL_GONE
    data[ends[-1] :] = _GONE[0]
    untagged = Untagged(bytes(buffer.translate(None, _GONE)), texts)
    return untagged, Ragged(np.fromiter(entities, np.int64, len(entities)), offsets)
