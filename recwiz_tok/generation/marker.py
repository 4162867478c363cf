"""Finding the opening marker in generated text, however the model splits it into tokens."""

import re
from collections.abc import Iterable

import numpy as np
from transformers.convert_slow_tokenizer import bytes_to_unicode

from recwiz_tok.errors import InputError
from recwiz_tok.generation.speller import Speller
from recwiz_tok.ragged import Array

_BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class MarkerScanner:
    """Works in bytes, as a token can hold part of a character. A tail is the part of the marker written so far."""

    def __init__(self, speller: Speller, marker: str) -> None:
        self._bytes = _token_bytes(speller)
        # Through the tokenizer, so that its case folding and spacing apply to the marker too.
        self.marker = self.text(speller.encode([marker])[0]).strip(b" ")
        if not self.marker:
            raise InputError(f"the tokenizer drops the marker {marker!r}; choose another, or add it as a token")
        self._completions: dict[bytes, tuple[Array, Array]] = {}

    def text(self, tokens: Iterable[int]) -> bytes:
        return b"".join(self._bytes.get(token, b"") for token in tokens)

    def tail(self, text: bytes) -> bytes:
        """The longest start of the marker, perhaps all of it, that ends the text."""
        return next(self.marker[:n] for n in range(len(self.marker), -1, -1) if text.endswith(self.marker[:n]))

    def completions(self, tail: bytes) -> tuple[Array, Array]:
        """The tokens that end with the marker's end, and those that run on past it."""
        if tail not in self._completions:
            exact: list[int] = []
            beyond: list[int] = []
            for token, text in self._bytes.items():
                _, found, rest = (tail + text).partition(self.marker)
                if found:
                    (beyond if rest else exact).append(token)
            self._completions[tail] = np.array(exact, np.int64), np.array(beyond, np.int64)
        return self._completions[tail]


def _token_bytes(speller: Speller) -> dict[int, bytes]:
    tokenizer = speller.tokenizer
    # Decoded after another token, since a decoder may drop the first one's leading space.
    anchor = tokenizer.tokenize("a")
    skip = len(tokenizer.convert_tokens_to_string(anchor))

    def decode(piece: str) -> bytes:
        text: str = tokenizer.convert_tokens_to_string([*anchor, piece])[skip:]
        if "\ufffd" in text:
            if byte := _BYTE_TOKEN.fullmatch(piece):
                return bytes.fromhex(byte[1])
            if _BYTE_OF.keys() >= set(piece):
                return bytes(map(_BYTE_OF.__getitem__, piece))
        return text.encode()

    return {
        token: piece.encode() if token in speller.added else decode(piece)
        for piece, token in tokenizer.get_vocab().items()
    }
