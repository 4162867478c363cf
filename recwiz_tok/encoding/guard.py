"""Keeping a special token that someone typed as text, beside real special tokens in the same string."""

from __future__ import annotations

import re
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse

import msgspec
import numpy as np

from recwiz_tok.data.markup import GUARD, guarded, unescape
from recwiz_tok.encoding.backends.base import CharRanges, Encoder, Route, encode_apart, redo_with_spans
from recwiz_tok.encoding.definition import Definition
from recwiz_tok.ragged import Array, Ragged

_GUARD_START = GUARD[0]


def _guarded_rows(texts: Sequence[str]) -> list[int]:
    if not any(_GUARD_START in text for text in filterfalse(str.isascii, texts)):
        return []
    return [row for row, text in enumerate(texts) if _GUARD_START in text]


class Controls:
    """The tokens that give a text structure, and where they occur."""

    def __init__(self, tokens: Collection[str]) -> None:
        self.tokens = set(tokens)
        lengths: dict[str, set[int]] = defaultdict(set)
        for token in self.tokens:
            lengths[token[0]].add(len(token))
        self._lengths = {first: sorted(found, reverse=True) for first, found in lengths.items()}
        self.openers = "".join(sorted(lengths))
        self._opener = re.compile(f"[{re.escape(self.openers + _GUARD_START)}]")

    def scan(self, text: str) -> Iterator[tuple[int, str]]:
        """The position of each guard and of each unguarded control token."""
        done = 0
        for match in self._opener.finditer(text):
            at = match.start()
            if at < done or text.startswith(GUARD, at + 1):
                continue
            candidates = (text[at : at + length] for length in self._lengths.get(match[0], ()))
            found = GUARD if text.startswith(GUARD, at) else next(filter(self.tokens.__contains__, candidates), "")
            if found:
                done = at + len(found)
                yield at, found

    def guard(self, text: str) -> str:
        return self._opener.sub(guarded, unescape(text))

    def protects(self, text: str) -> bool:
        """Whether a guard in this text breaks what would be a control token."""
        real, typed = ([found for _, found in self.scan(form) if found != GUARD] for form in (text, unescape(text)))
        return real != typed

    @cached_property
    def aliases(self) -> dict[str, str]:
        """For each control token, a name that no one can type."""
        secret = secrets.token_hex(8)
        return {token: f"\ufdd3{secret}{number}\ufdd3" for number, token in enumerate(self.tokens)}

    def unguard(self, text: str, *, rename: bool) -> tuple[str, list[int], list[int]]:
        """The text without guards, perhaps with aliases; and positions that match in it and in the original."""
        parts, new, old, done = [], [0], [0], 0
        for at, found in self.scan(text):
            if rename or found == GUARD:
                parts += [text[done:at], "" if found == GUARD else self.aliases[found]]
                new.append(new[-1] + len(parts[-2]) + len(parts[-1]))
                done = at + len(found)
                old.append(done)
        return "".join([*parts, text[done:]]), new, old


def renamed_definition(config: Definition, aliases: dict[str, str]) -> str:
    """The same tokenizer and ids, with its control tokens under their aliases."""
    added = [
        msgspec.structs.replace(token, content=aliases[text], normalized=False) if text in aliases else token
        for text, token in config.added.items()
    ]
    # Unigram and word-level models would find a control token in their own vocabulary too.
    vocabulary = config.model("vocab")
    if isinstance(vocabulary, dict):
        changes: dict[str, object] = {"vocab": {aliases.get(text, text): id_ for text, id_ in vocabulary.items()}}
    else:
        changes = {"vocab": [(aliases.get(text, text), score) for text, score in vocabulary]}
    if unknown := config.model("unk_token"):
        changes["unk_token"] = aliases.get(unknown, unknown)
    if merges := config.model("merges"):
        changes["merges"] = [pair for pair in merges if aliases.keys().isdisjoint([*pair, "".join(pair)])]
    return config.to_json(added, **changes)


class GuardedEncoder(Encoder):
    """Encodes through `inner`, except where a guard protects what would be a control token.

    Those rare texts go to `literal`, which knows control tokens only by their aliases. Real ones are written so;
    typed ones then match nothing. A tokenizer that `normalizes` can make a control token out of other characters.
    """

    def __init__(self, inner: Encoder, literal: Encoder, controls: Controls, *, normalizes: bool) -> None:
        self._inner, self._literal, self._controls, self._normalizes = inner, literal, controls, normalizes

    def _run(self, texts: Sequence[str], method: Callable[[Encoder], Callable[[Sequence[str]], Ragged]]) -> Ragged:
        rows_with_guards = _guarded_rows(texts)
        if not rows_with_guards:
            return method(self._inner)(texts)
        renamed = {row for row in rows_with_guards if self._normalizes or self._controls.protects(texts[row])}
        texts, moves = list(texts), {}
        for row in rows_with_guards:
            texts[row], *moves[row] = self._controls.unguard(texts[row], rename=row in renamed)
        rows = encode_apart(texts, method(self._inner), Route(sorted(renamed), method(self._literal)))
        if rows.values.ndim == 2:
            for row, (new, old) in moves.items():
                spans = rows.values[rows.offsets[row] : rows.offsets[row + 1], 1:]
                spans += np.subtract(old, new)[np.searchsorted(new, spans, "right") - 1]
        return rows

    def encode(self, texts: Sequence[str]) -> Ragged:
        return self._run(texts, lambda encoder: encoder.encode)

    def locate(self, texts: Sequence[str]) -> Ragged:
        return self._run(texts, lambda encoder: encoder.locate)

    def encode_with_spans(self, texts: Sequence[str], places: CharRanges) -> tuple[Ragged, Array]:
        rows = np.array(_guarded_rows(texts), np.int64)
        return redo_with_spans(
            *self._inner.encode_with_spans(texts, places), texts, places, rows, super().encode_with_spans
        )
