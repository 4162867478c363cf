"""gigatoken as an encoder, for the byte-level BPE configurations and the texts on which it is exact."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence
from functools import cached_property

import gigatoken
import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

from recwiz_tok.encoders.base import TOKEN, Encoder, Route, encode_apart, replace_rows, require_unicode
from recwiz_tok.encoders.config import AddedToken, Config
from recwiz_tok.ragged import Array, Ragged, lengths_of, offsets_of

# A batch is encoded as one string, with this as an extra token between texts.
_BETWEEN = "\x00"
# The two libraries know different versions of Unicode, so they disagree on whether the newest characters are
# letters. Those lie in these ranges; emoji are symbols to both.
_UNSETTLED = re.compile("[\u0870-\u089f\u0c5c\u0cdc\ua7c0-\ua7f1\U00010000-\U0001efff\U0001fb00-\U0010ffff]")
_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_SYMBOLS_AND_SPACES = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
# Llama 3's and Qwen 2's.
CHECKED_PATTERNS = [_CONTRACTIONS + digits + _SYMBOLS_AND_SPACES for digits in (r"\p{N}{1,3}", r"\p{N}")]


def suits(config: Config) -> bool:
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
        and not config.has_single_word_tokens
        and not any(_BETWEEN in text for text in config.added)
        # Those that are matched before normalising go first, which gigatoken does not imitate.
        and not config.has_rival_tokens
    )


class GigaEncoder(Encoder):
    is_quick = True

    def __init__(self, config: Config, oracle: Encoder) -> None:
        self._oracle = oracle
        # Composition tables grow with Unicode too, and composing moves offsets.
        self._ascii_only = bool(config.normalizers)
        vocabulary = config.model("vocab") | {text: token.id for text, token in config.added.items()}
        self._between = max(vocabulary.values()) + 1
        # gigatoken needs a token for every byte. A text that uses one of these stand-ins goes to the oracle.
        missing = sorted(set(ByteLevel.alphabet()) - vocabulary.keys())
        stand_ins = {byte: self._between + 1 + number for number, byte in enumerate(missing)}
        self._has_stand_ins = bool(stand_ins)
        added = [*config.added.values(), AddedToken(self._between, _BETWEEN, False, False, False, False, True)]
        changes = {"vocab": config.model("vocab") | stand_ins} if stand_ins else {}
        self._tokenizer = gigatoken.Tokenizer.from_json(config.to_json(added, **changes)).backend
        self._lock = threading.Lock()

    def _unsettled(self, text: str) -> bool:
        return self._ascii_only or _UNSETTLED.search(text) is not None

    def _raw(self, text: str) -> Array:
        try:
            with self._lock:
                return self._tokenizer.encode(text)
        except (TypeError, UnicodeError):
            require_unicode([text])
            raise

    def encode_one(self, text: str) -> Array:
        if _BETWEEN in text or (not text.isascii() and self._unsettled(text)):
            return self._oracle.encode_one(text)
        ids = self._raw(text)
        return self._oracle.encode_one(text) if self._has_stand_ins and ids.max(initial=0) > self._between else ids

    def encode(self, texts: Sequence[str]) -> Ragged:
        joined = _BETWEEN.join(texts)
        if not joined.isascii() and (
            rows := [i for i, t in enumerate(texts) if not t.isascii() and self._unsettled(t)]
        ):
            return encode_apart(texts, self.encode, Route(rows, self._oracle.encode))
        ids = self._raw(joined)
        is_gap = ids == self._between
        gaps = is_gap.nonzero()[0]
        if len(gaps) != len(texts) - 1:
            if not texts:
                return Ragged.from_rows([], TOKEN)
            rows = [row for row, text in enumerate(texts) if _BETWEEN in text]
            return encode_apart(texts, self.encode, Route(rows, self._oracle.encode))
        offsets = np.empty(len(texts) + 1, np.int64)
        offsets[0], offsets[-1] = 0, len(ids) - len(gaps)
        offsets[1:-1] = gaps - np.arange(len(gaps))
        tokens = Ragged(ids[~is_gap], offsets)
        if self._has_stand_ins and len(at := np.flatnonzero(tokens.values > self._between)):
            redo = np.unique(np.searchsorted(offsets, at, "right") - 1)
            tokens = replace_rows(tokens, redo, self._oracle.encode([texts[row] for row in redo.tolist()]))
        return tokens

    @cached_property
    def _characters(self) -> tuple[Array, Array]:
        """For each id: how many characters begin in it, and whether it begins inside one."""
        pieces = self._tokenizer.vocab
        offsets = offsets_of(lengths_of(list(pieces.values())))
        begins = np.frombuffer(b"".join(pieces.values()) + b" ", np.uint8) & 0xC0 != 0x80
        begun, inside = np.zeros((2, max(pieces) + 1), np.int64)
        begun[list(pieces)] = np.diff(offsets_of(begins)[offsets])
        inside[list(pieces)] = ~begins[offsets[:-1]]
        return begun, inside

    def locate(self, texts: Sequence[str]) -> Ragged:
        tokens = self.encode(texts)
        begun, inside = self._characters
        bounds = offsets_of(begun[tokens.values])
        text_starts = bounds[tokens.offsets]
        shift = np.repeat(text_starts[:-1], tokens.lengths)
        values = np.column_stack([tokens.values, bounds[:-1] - inside[tokens.values] - shift, bounds[1:] - shift])
        located = Ragged(values, tokens.offsets)
        # The tokens do not spell these texts: an added token swallowed spaces, or a byte has no token.
        if len(redo := np.flatnonzero(np.diff(text_starts) != lengths_of(texts))):
            located = replace_rows(located, redo, self._oracle.locate([texts[row] for row in redo.tolist()]))
        return located
