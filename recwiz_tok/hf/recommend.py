"""`recommend`: from a model and a batch of prompts to ranked entity ids."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from recwiz_tok.checks import check_whole
from recwiz_tok.errors import InputError
from recwiz_tok.generation.id_rows import IdRows, id_rows
from recwiz_tok.generation.speller import Speller
from recwiz_tok.hf.answering import Answering

_LEAST_BEAMS = 10
# Up to this many candidates each get a beam, which makes their order exact.
_MOST_BEAMS_FOR_CANDIDATES = 50


def recommend(
    model: Any,
    tok: Any,
    batch: Mapping[str, Any],
    k: int = 10,
    *,
    exclude: IdRows | None = None,
    candidates: IdRows | None = None,
    num_beams: int | None = None,
    skip_unspellable: bool = False,
) -> list[list[int]]:
    """For each prompt, the `k` items that the model is likeliest to answer with, best first; fewer if fewer are left.

    Args:
        batch: Prompts, from `encode_dialogue` or from the batches of `prepare`.
        exclude: For each prompt, entity ids to leave out, such as `batch["entities"]`. Ids of no item are ignored.
        candidates: For each prompt, the entity ids to choose from, such as `batch["candidates"]`.
        num_beams: More beams miss fewer likely items, and cost more.
        skip_unspellable: Leave out the items that the tokenizer cannot write, instead of refusing them.
    """
    from recwiz_tok.generation.ranking_search import RankingSearch  # It needs torch, which `import *` must not.

    check_whole("k", k, 1)
    check_whole("num_beams", num_beams, k, optional=True)
    if not isinstance(batch, Mapping):
        raise InputError(f"batch must come from encode_dialogue or from batches(), not be a {type(batch).__name__}")
    answering = Answering.of(tok)
    inputs = _prompts(model, tok.model_inputs(batch, answering.output))
    size = len(inputs["input_ids"])
    excluded = [set[int]()] * size if exclude is None else _sets(exclude, "exclude", size)

    def search_of(entity_ids: Iterable[int]) -> RankingSearch:
        spellings = answering.spellings(sorted(entity_ids), with_markers=True)
        return RankingSearch(Speller(answering.tokenizer, spellings, None, skip_unspellable), answering.frame)

    if candidates is None:
        search = answering.once(("search", skip_unspellable), lambda: search_of(answering.nameable))
        beams = _LEAST_BEAMS
    else:
        wanted = [answering.nameable_among(row, "candidates") for row in _sets(candidates, "candidates", size)]
        allowed = [own - left_out for own, left_out in zip(wanted, excluded, strict=True)]
        if not (union := set[int]().union(*allowed)):
            return [[] for _ in allowed]
        search, excluded = search_of(union), [union - own for own in allowed]
        beams = min(max(map(len, allowed)), _MOST_BEAMS_FOR_CANDIDATES)
    with _without_dropout(model):
        # With one beam, `generate` would search greedily, and warn of the settings for beams.
        return [ids[:k] for ids in search.run(model, inputs, excluded, max(num_beams or max(k, beams), 2))]


def _sets(rows: IdRows, name: str, size: int) -> list[set[int]]:
    sets = list(map(set, id_rows(rows, name)))
    if len(sets) != size:
        raise InputError(f"{name} has {len(sets)} rows, but the batch has {size}; give one for each prompt")
    return sets


def _prompts(model: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Ids and mask on the model's device. A model that continues its prompts gets them padded on the left."""
    import torch

    if not hasattr(model, "generate"):
        raise InputError(f"recommend needs a model that generates text, not a {type(model).__name__}")
    continues = not model.config.is_encoder_decoder
    if continues and "labels" in inputs:
        raise InputError("these rows hold their answers; use chat-prompt, or prepare them with for_generation=True")
    try:
        ids = torch.atleast_2d(torch.as_tensor(inputs["input_ids"], device=model.device))
        mask = torch.as_tensor(inputs.get("attention_mask", torch.ones_like(ids)), device=model.device).view_as(ids)
    except ValueError:
        raise InputError("the prompts differ in length; pad them, as with padding=True") from None
    if ids.ndim != 2 or not ids.numel():
        raise InputError("recommend needs a batch with at least one prompt, each a row of token ids")
    if continues:
        order = mask.argsort(dim=1, stable=True)[:, -int(mask.sum(1).max()) :]
        ids, mask = ids.gather(1, order), mask.gather(1, order)
    return {"input_ids": ids, "attention_mask": mask}


@contextmanager
def _without_dropout(model: Any) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
