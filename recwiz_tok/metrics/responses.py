"""Distinct-n, item ratio and BLEU of generated responses."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from recwiz_tok.checks import check_choice
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.dialogue import Turn
from recwiz_tok.errors import InputError

_ORDERS = range(1, 5)
# How UniCRS, KGSF and the `token` and `marked` styles write an item.
_ITEM = re.compile(r"<movie>|@\d+|<item_\d+>|<item>")


class ResponseMetrics:
    """Accumulates metrics of responses over batches. A response is a text, or a `Turn` from `decode_turn`.

    Args:
        catalog: Says which of a `Turn`'s mentions are items. Without it, all are.
        language: "zh" counts Chinese characters as words.
    """

    def __init__(self, catalog: Catalog | None = None, *, language: str | None = None) -> None:
        check_choice("language", language, (None, "zh"))
        self._items = None if catalog is None else frozenset(catalog.item_ids.tolist())
        self._language = language
        self._distinct: dict[int, set[tuple[str, ...]]] = {n: set() for n in _ORDERS}
        self._all = dict.fromkeys(_ORDERS, 0)
        self._mentions = self._with_item = self._with_reference = self.count = 0
        # BLEU's sums: matched and written n-grams of each order, then the two lengths.
        self._sums = np.zeros(2 * len(_ORDERS) + 2, np.int64)

    @cached_property
    def _bleu(self) -> Any:
        from sacrebleu.metrics import BLEU

        # Word-level models write a space before a full stop, which sacrebleu would warn of unless it is forced.
        return BLEU(tokenize=self._language, force=True)

    def update(self, responses: Iterable[str | Turn], references: Iterable[str | Turn] | None = None) -> None:
        """Add responses and, for BLEU, the true response for each."""
        given = _listed(responses, "responses")
        truths = None if references is None else _listed(references, "references")
        if truths is not None and len(truths) != len(given):
            raise InputError(f"there are {len(given)} responses but {len(truths)} references")
        if given and self.count and (truths is not None) != bool(self._with_reference):
            raise InputError("give references with every batch or with none, so that all metrics cover the same rows")
        if truths:
            score = self._bleu.corpus_score(list(map(_text, given)), [list(map(_text, truths))])
            self._sums += [*score.counts, *score.totals, score.sys_len, score.ref_len]
            self._with_reference += len(truths)
        for response in given:
            text = _text(response)
            words = (self._bleu.tokenizer(text) if self._language else text).split()
            for n in _ORDERS:
                self._distinct[n].update(zip(*(words[at:] for at in range(n)), strict=False))
                self._all[n] += max(len(words) - n + 1, 0)
            mentions = () if isinstance(response, str) else response.mentions
            items = len(_ITEM.findall(text)) + sum(self._items is None or m.entity_id in self._items for m in mentions)
            self._mentions += items
            self._with_item += items > 0
        self.count += len(given)

    def result(self) -> dict[str, float]:
        """The metrics of the `count` responses so far. docs/metrics.md defines each."""
        if not self.count:
            raise InputError("no response has been counted; call update with at least one")
        scores = {f"distinct@{n}": len(self._distinct[n]) / self.count for n in _ORDERS}
        scores |= {f"distinct_ratio@{n}": len(self._distinct[n]) / max(self._all[n], 1) for n in _ORDERS}
        scores |= {"item_ratio": self._mentions / self.count, "responses_with_item": self._with_item / self.count}
        if self._with_reference:
            *grams, written, true = self._sums.tolist()
            for n in _ORDERS:
                matched, total = grams[:n], grams[len(_ORDERS) :][:n]
                bleu = self._bleu.compute_bleu(matched, total, written, true, smooth_method="exp", max_ngram_order=n)
                scores[f"bleu@{n}"] = bleu.score / 100
        return scores


def _text(response: str | Turn) -> str:
    return response if isinstance(response, str) else response.text


def _listed(values: Iterable[str | Turn], name: str) -> list[str | Turn]:
    listed = [] if isinstance(values, str | Turn) else list(values)
    if isinstance(values, str | Turn) or not all(isinstance(value, str | Turn) for value in listed):
        raise InputError(f"{name} must be a list of texts, or of turns from decode_turn; decode token ids first")
    return listed
