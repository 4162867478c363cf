"""Encoding text that holds guards: a typed special token stays text, beside real ones in the same string."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from recwiz_tok.data.markup import MARK
from recwiz_tok.encoding.backends.base import CharRanges, Encoder, Route, encode_apart, redo_with_spans
from recwiz_tok.encoding.definition import Definition
from recwiz_tok.encoding.guard import Controls, any_marked
from recwiz_tok.ragged import Array, Ragged


def _guarded_rows(texts: Sequence[str]) -> list[int]:
    return [row for row, text in enumerate(texts) if MARK in text] if any_marked(texts) else []


def renamed_definition(config: Definition, aliases: dict[str, str]) -> str:
    """The same tokenizer and ids, with its control tokens under their aliases."""
    added = [
        msgspec.structs.replace(token, content=aliases[text], normalized=False) if text in aliases else token
        for text, token in config.added.items()
    ]
    # Unigram and word-level models would find a control token in their own vocabulary too.
    vocabulary = config.model("vocab")
    if isinstance(vocabulary, dict):
        changes: dict[str, Any] = {"vocab": {aliases.get(text, text): id_ for text, id_ in vocabulary.items()}}
        if config.model("type") == "BPE":
            # BPE spells other words with its single characters, and would drop one that it lacks.
            changes["vocab"] |= {text: vocabulary[text] for text in aliases.keys() & vocabulary if len(text) == 1}
    else:
        changes = {"vocab": [(aliases.get(text, text), score) for text, score in vocabulary]}
    if unknown := config.model("unk_token"):
        changes["unk_token"] = aliases.get(unknown, unknown)
    if merges := config.model("merges"):
        gone = aliases.keys() - changes["vocab"].keys()
        changes["merges"] = [pair for pair in merges if gone.isdisjoint([*pair, "".join(pair)])]
    return config.to_json(added, **changes)


class GuardedEncoder(Encoder):
    """Encodes through `inner`, except where a guard protects what would be a control token.

    Those rare texts go to `literal`, which knows control tokens only by their aliases. Real ones are written so;
    typed ones then match nothing.
    """

    def __init__(self, inner: Encoder, literal: Encoder, controls: Controls) -> None:
        self._inner, self._literal, self._controls = inner, literal, controls

    def _run(self, texts: Sequence[str], method: Callable[[Encoder], Callable[[Sequence[str]], Ragged]]) -> Ragged:
        rows_with_guards = _guarded_rows(texts)
        if not rows_with_guards:
            return method(self._inner)(texts)
        renamed = {row for row in rows_with_guards if self._controls.protects(texts[row])}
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
        guarded = _guarded_rows(texts)
        renamed = [row for row in guarded if self._controls.protects(texts[row])]
        tokens, spans = self._inner.encode_with_spans(*self._unguarded(texts, places, set(guarded) - set(renamed)))
        return redo_with_spans(tokens, spans, texts, places, np.array(renamed, np.int64), super().encode_with_spans)

    def _unguarded(self, texts: Sequence[str], places: CharRanges, rows: set[int]) -> tuple[Sequence[str], CharRanges]:
        """Without the guards of these rows, which protect nothing."""
        if not rows:
            return texts, places
        plain, starts, ends = list(texts), places.starts.copy(), places.ends.copy()
        moves = {}
        for row in rows:
            plain[row], *moves[row] = self._controls.unguard(texts[row], rename=False)
        for at in np.flatnonzero(np.isin(places.rows, list(rows)) & (starts >= 0)).tolist():
            new, old = moves[int(places.rows[at])]
            for edges in (starts, ends):
                last = bisect_right(old, int(edges[at])) - 1
                edges[at] += new[last] - old[last]
        return plain, CharRanges(places.rows, starts, ends)
