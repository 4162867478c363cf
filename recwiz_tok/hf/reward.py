"""`reward`: a ranking metric as a reward function for TRL's `GRPOTrainer`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.generation.id_rows import id_rows
from recwiz_tok.generation.reading import check_readable, last_answer
from recwiz_tok.hf.answering import Answering
from recwiz_tok.linking.answers import final_part
from recwiz_tok.metrics import RankingMetrics

_METRIC = re.compile(r"(?:recall|mrr|ndcg)@([1-9][0-9]{0,5})")


def reward(tok: Any, metric: str = "ndcg@10") -> "Reward":
    """A function that gives each completion its `recall@k`, `mrr@k` or `ndcg@k`, from 0 to 1.

    It is called as `reward(completions=[...], targets=[[ids], ...])`, and ignores other keywords.
    """
    return Reward(tok, metric)


class Reward:
    """A class and no closure, so that it can be pickled. Threads may share it."""

    def __init__(self, tok: Any, metric: str) -> None:
        if not isinstance(metric, str) or not (parsed := _METRIC.fullmatch(metric)):
            raise InputError(f"a reward is recall@k, mrr@k or ndcg@k, such as 'ndcg@10', not {metric!r}")
        check_readable(Answering.of(tok).items.items)
        # TRL logs a reward under its name.
        self._tok, self._k, self.__name__ = tok, int(parsed[1]), metric

    def __call__(self, completions: Sequence[Any], targets: Any = None, **others: Any) -> list[float]:
        answering = Answering.of(self._tok)
        catalog = answering.catalog
        if targets is None and (labels := others.get("rec_labels")) is not None:
            targets = np.reshape(labels, (-1, 1))
        if targets is None:
            raise InputError(
                "the reward needs the rows' targets; prepare them under a rule such as examples='recommend'"
            )
        rows = id_rows(targets, "targets")
        if isinstance(completions, str) or len(completions) != len(rows):
            raise InputError(f"completions must be a list with one answer for each of the {len(rows)} rows of targets")
        texts = list(map(_text_of, completions))
        if answering.items.items.style == "marked" and answering.has_tokenizer and "completion_ids" in others:
            texts = [_with_markers(answering, *pair) for pair in zip(texts, others["completion_ids"], strict=True)]
        lists = list(map(answering.reader.ranked, texts, rows))
        metrics = answering.once(self._k, lambda: RankingMetrics(catalog, [self._k], average="row"))
        return metrics.each_ranked(lists, rows)[0][self.__name__].tolist()


def _text_of(completion: Any) -> str:
    if isinstance(completion, str):
        return completion
    if not isinstance(completion, Sequence) or not all(isinstance(m, Mapping) and "role" in m for m in completion):
        raise InputError(f"a completion must be text or a list of messages with roles, not {completion!r:.60}")
    return last_answer(completion)


def _with_markers(answering: Answering, text: str, ids: Sequence[int]) -> str:
    """TRL decodes without special tokens, and so without the markers. The ids have them, if they are just this text."""
    tokenizer = answering.tokenizer
    is_same = final_part(tokenizer.decode(ids, skip_special_tokens=True)).strip() == final_part(text).strip()
    return tokenizer.decode(ids) if is_same else text
