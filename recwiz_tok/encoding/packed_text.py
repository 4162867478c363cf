"""Many texts as one run of UTF-8, so that a step over all of them is one call into C."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import Any

from recwiz_tok.errors import InputError

# A form feed separates the texts. It is in no BPE merge, so one call encodes them all, and we split at its id.
BETWEEN = b"\f"


def utf8(texts: Sequence[str]) -> list[bytes]:
    try:
        return list(map(str.encode, texts))
    except UnicodeEncodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise InputError(f"half of a surrogate pair is not text, in {near!a}") from None


def containing(texts: Sequence[str], needles: Iterable[str]) -> list[int]:
    """The rows that hold any of the needles."""
    joined = "".join(texts)
    # One character is found far more quickly than a word.
    present = [needle for needle in needles if needle[0] in joined and needle in joined]
    return sorted({row for needle in present for row, text in enumerate(texts) if needle in text})


class PackedTexts(Sequence[str]):
    """`data` is the texts with `BETWEEN` between them. `sources` are the texts that they were made from."""

    def __init__(self, data: bytes, sources: Sequence[str], texts: Sequence[str] | None = None) -> None:
        self.data, self.sources, self._texts = data, sources, texts

    @classmethod
    def of(cls, texts: Sequence[str]) -> PackedTexts:
        """If a text holds `BETWEEN` itself, `data` has too many, which its user must notice."""
        return texts if type(texts) is PackedTexts else cls(BETWEEN.join(utf8(texts)), texts, texts)

    @property
    def texts(self) -> Sequence[str]:
        if self._texts is None:
            self._texts = list(map(bytes.decode, self._split()))
        return self._texts

    def _split(self) -> list[bytes]:
        return self.data.split(BETWEEN)

    def beyond_ascii(self) -> Iterator[str]:
        return filterfalse(str.isascii, self.sources)

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, index: Any) -> Any:
        return self.texts[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)
