"""gigatoken as an encoder, for the byte-level BPE configurations and the texts on which it is exact."""

import re
import threading
import time
from collections.abc import Sequence
from functools import cached_property

import gigatoken
import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

from recwiz_tok.encoding.backends.base import (
    TOKEN,
    CharRanges,
    Encoder,
    Route,
    encode_apart,
    redo_with_spans,
    replace_rows,
)
from recwiz_tok.encoding.definition import AddedToken, Definition
from recwiz_tok.encoding.packed_text import BETWEEN, PackedTexts
from recwiz_tok.ragged import Array, Ragged, lengths_of, offsets_of

# The two libraries know different versions of Unicode, so they disagree on whether the newest characters are
# letters. Those lie in these ranges; emoji are symbols to both. Surrogates are here so that they are refused.
_UNSETTLED = re.compile(
    "[\ud800-\udfff\u0870-\u089f\u0c5c\u0cdc\ua7c0-\ua7f1\U00010000-\U0001efff\U0001fb00-\U0010ffff]"
)
_UNSETTLED_FIRST_BYTES = b"\xe0\xea\xf0\xf1\xf2\xf3\xf4"
_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_SYMBOLS_AND_SPACES = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# Llama 3's and Qwen 2's.
CHECKED_PATTERNS = [_CONTRACTIONS + digits + _SYMBOLS_AND_SPACES for digits in (r"\p{N}{1,3}", r"\p{N}")]


def suits(config: Definition) -> bool:
    """Whether this is a configuration on which gigatoken has been checked against `tokenizers`."""
    *splits, last = config.pre_tokenizers or [{"type": None}]
    checked = [
        [{"type": "Split", "pattern": {"Regex": p}, "behavior": "Isolated", "invert": False}] for p in CHECKED_PATTERNS
    ]
    return (
        config.model("type") == "BPE"
        and last["type"] == "ByteLevel"
        and not last["add_prefix_space"]
        and (not splits if last["use_regex"] else splits in checked)
        and [step["type"] for step in config.normalizers] in ([], ["NFC"])
        and not any(map(config.model, ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "byte_fallback")))
        and not (config.has_single_word_tokens or config.strips_other_tokens)
        and not any("\v" in text or "\f" in text for text in config.added)
        # Those that are matched before normalising go first, which gigatoken does not imitate.
        and not config.has_rival_tokens
    )


def missing_bytes(config: Definition) -> list[str]:
    return sorted(byte for byte in ByteLevel.alphabet() if byte not in config.vocabulary)


def divider(config: Definition, byte: bytes, free_id: int) -> tuple[int, list[AddedToken]]:
    """The id of a whitespace byte that is to divide texts, and the token to add for that, if one is needed.

    Under GPT-2's rule for splitting, such a byte that is in no merge leaves its neighbours' ids as an added token
    would. gigatoken is three times as fast without added tokens.
    """
    symbol = ByteLevel(add_prefix_space=False).pre_tokenize_str(byte.decode())[0][0]
    plain = len(config.pre_tokenizers) == 1 and not config.model("ignore_merges")
    if plain and symbol in config.vocabulary and "".join(config.vocabulary).count(symbol) == 1:
        return config.vocabulary[symbol], []
    return free_id, [AddedToken(free_id, byte.decode(), False, False, False, False, True)]


class BoundedTokenizer:
    """gigatoken keeps every distinct word, and can neither count nor forget them, so it is replaced now and then.

    A new word takes it far longer than a known one, so the time that it has run bounds what it holds.
    """

    SECONDS = 0.5
    BYTES_A_CALL = 2**20

    def __init__(self, definition: str) -> None:
        self._definition, self._lock = definition, threading.Lock()
        self._renew()

    def _renew(self) -> None:
        self.backend, self._seconds = gigatoken.Tokenizer.from_json(self._definition).backend, 0.0

    def encode(self, text: str | bytes) -> Array:
        with self._lock:
            started = time.perf_counter()
            ids = self.backend.encode(text)
            self._seconds += time.perf_counter() - started
            if self._seconds > self.SECONDS:
                self._renew()
        return ids

    def encode_packed(self, data: bytes) -> Array:
        """Many texts, in several calls if they are long. No token reaches past the byte that divides two."""
        parts, start = [], 0
        while end := data.find(BETWEEN, start + self.BYTES_A_CALL) + 1:
            parts.append(self.encode(data[start:end]))
            start = end
        return np.concatenate([*parts, self.encode(data[start:])]) if parts else self.encode(data)


class GigaEncoder(Encoder):
    def __init__(self, config: Definition, oracle: Encoder) -> None:
        self._oracle = oracle
        # Composition tables grow with Unicode too, and composing moves offsets.
        self._ascii_only = bool(config.normalizers)
        self._last = max(*config.vocabulary.values(), *(token.id for token in config.added.values()), 0) + 1
        # These swallow the spaces beside them, and would swallow the gap between two texts.
        self._greedy = [text.encode() for text, token in config.added.items() if token.lstrip or token.rstrip]
        self._between, added = divider(config, BETWEEN, self._last)
        # gigatoken needs a token for every byte. A text that uses one of these stand-ins goes to the oracle.
        stand_ins = {byte: self._last + 1 + number for number, byte in enumerate(missing_bytes(config))}
        self._has_stand_ins = bool(stand_ins)
        changes = {"vocab": config.vocabulary | stand_ins} if stand_ins else {}
        self._tokenizer = BoundedTokenizer(config.to_json([*config.added.values(), *added], **changes))

    def _unsettled(self, text: str) -> bool:
        return self._ascii_only or _UNSETTLED.search(text) is not None

    def encode_one(self, text: str) -> Array:
        if self._has_stand_ins or "\f" in text or (not text.isascii() and self._unsettled(text)):
            return self.encode([text]).values
        return self._tokenizer.encode(text)

    def _one_by_one(self, texts: Sequence[str]) -> Ragged:
        if self._has_stand_ins or any("\f" in text for text in texts):
            return self._oracle.encode(texts)
        rows = [self._tokenizer.encode(text) for text in texts]
        return Ragged(np.concatenate(rows), offsets_of(lengths_of(rows)))

    def encode(self, texts: Sequence[str]) -> Ragged:
        if not texts:
            return Ragged.from_rows([], TOKEN)
        joined = PackedTexts.of(texts)
        doubtful = self._ascii_only or any(map(joined.data.__contains__, _UNSETTLED_FIRST_BYTES))
        if doubtful and (unsettled := set(filter(self._unsettled, joined.beyond_ascii()))):
            rows = [row for row, text in enumerate(joined.sources) if text in unsettled]
            return encode_apart(joined, self.encode, Route(rows, self._oracle.encode))
        if greedy := [token.decode() for token in self._greedy if token in joined.data]:
            rows = [row for row, text in enumerate(texts) if any(map(text.__contains__, greedy))]
            return encode_apart(texts, self.encode, Route(rows, self._one_by_one))
        tokens = Ragged.split(self._tokenizer.encode_packed(joined.data), self._between)
        if len(tokens.offsets) != len(texts) + 1:
            rows = [row for row, text in enumerate(texts) if "\f" in text]
            return encode_apart(texts, self.encode, Route(rows, self._oracle.encode))
        if self._has_stand_ins and len(at := np.flatnonzero(tokens.values > self._last)):
            redo = np.unique(np.searchsorted(tokens.offsets, at, "right") - 1)
            tokens = replace_rows(tokens, redo, self._oracle.encode([texts[row] for row in redo.tolist()]))
        return tokens

    @cached_property
    def _characters(self) -> tuple[Array, Array]:
        """For each id: how many characters begin in it, and whether it begins inside one."""
        pieces = self._tokenizer.backend.vocab
        offsets = offsets_of(lengths_of(list(pieces.values())))
        begins = np.frombuffer(b"".join(pieces.values()) + b" ", np.uint8) & 0xC0 != 0x80
        begun, inside = np.zeros((2, max(pieces) + 1), np.int32)
        begun[list(pieces)] = np.diff(offsets_of(begins)[offsets])
        inside[list(pieces)] = ~begins[offsets[:-1]]
        return begun, inside

    def locate(self, texts: Sequence[str]) -> Ragged:
        return self._oracle.locate(texts)

    def encode_with_spans(self, texts: Sequence[str], places: CharRanges) -> tuple[Ragged, Array]:
        tokens = self.encode(texts)
        begun, inside = self._characters
        bounds = offsets_of(begun.take(tokens.values))
        text_starts = bounds[tokens.offsets]
        starts, ends = text_starts[places.rows] + places.starts, text_starts[places.rows] + places.ends
        last = bounds.searchsorted(ends, "right") - 1
        # A token that starts at the end of a place may still hold the rest of its last character.
        end = last + (bounds[last] - inside[np.append(tokens.values, TOKEN(self._between))[last]] < ends)
        spans = places.runs(bounds.searchsorted(starts, "right") - 1, end)
        # The tokens do not spell these texts: an added token swallowed spaces, or a byte has no token.
        redo = np.flatnonzero(np.diff(text_starts) != lengths_of(texts))
        return redo_with_spans(tokens, spans, texts, places, redo, self._oracle.encode_with_spans)
