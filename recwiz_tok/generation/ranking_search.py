"""Beam search for the items that a model is likeliest to give as its whole answer."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer

from recwiz_tok.errors import InputError
from recwiz_tok.generation.answer_frame import AnswerFrame
from recwiz_tok.generation.grammar import Grammar, State
from recwiz_tok.generation.masking import Masker
from recwiz_tok.generation.single_item import WholeAnswer
from recwiz_tok.generation.speller import Speller

# A model's own settings are for prose. With these, an item's score is the logarithm of its probability.
_BY_PROBABILITY: dict[str, Any] = {
    "do_sample": False,
    "length_penalty": 0.0,
    "early_stopping": False,
    "renormalize_logits": False,
    "use_cache": True,
    "cache_implementation": None,
    **dict.fromkeys(("temperature", "top_k", "top_p", "min_p", "stop_strings", "forced_eos_token_id")),
    **dict.fromkeys(("min_length", "min_new_tokens", "max_length", "exponential_decay_length_penalty")),
    **dict.fromkeys(("repetition_penalty", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size")),
}


class _Constraint:
    """Serves one call of `generate`, and is told where its answers begin, so it has nothing to guess."""

    def __init__(self, grammar: Grammar, starts: list[State], width: int) -> None:
        self._grammar, self._starts, self._width, self._masker = grammar, starts, width, Masker()
        self._last: dict[tuple[int, tuple[int, ...]], State] = {}

    def states(self, sequences: torch.Tensor) -> list[State]:
        copies, known = len(sequences) // len(self._starts), self._last
        keys = [(row // copies, tuple(answer)) for row, answer in enumerate(sequences[:, self._width :].tolist())]
        self._last = {
            (prompt, answer): self._grammar.advance(known[prompt, answer[:-1]], answer[-1])
            if answer and (prompt, answer[:-1]) in known
            else self._grammar.replay(self._starts[prompt], answer)
            for prompt, answer in set(keys)
        }
        return [self._last[key] for key in keys]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        grammar = self._grammar
        grammar.check_width(scores.shape[1])
        if input_ids.shape[1] < self._width:
            return scores
        states = self.states(input_ids)
        choices = {state: grammar.choose(state, grammar.longest) for state in set(states)}
        return self._masker.apply(scores, [choices[state] for state in states], grammar.end)


class RankingSearch:
    """The tokenized items. It holds nothing of any one search, so threads may share it."""

    def __init__(self, speller: Speller, frame: AnswerFrame | None) -> None:
        self._grammar = WholeAnswer(speller, None, False, frame)
        alike = defaultdict(list)
        for entity_id, form in speller.alone.items():
            alike[form].append(entity_id)
        # For each item, all those that are written as it is.
        self._alike = {entity_id: group for group in alike.values() for entity_id in group}

    def run(
        self, model: Any, inputs: Mapping[str, torch.Tensor], excluded: Sequence[set[int]], beams: int
    ) -> list[list[int]]:
        """For each prompt, the items of its beams, best first."""
        grammar, prompts = self._grammar, inputs["input_ids"]
        # BART's first token, or a language code. It follows the decoder's start token.
        forced = model.generation_config.forced_bos_token_id
        if model.config.is_encoder_decoder:
            width, ends = 1 + (forced is not None), [list[int]()] * len(prompts)
        else:
            width, ends = prompts.shape[1], prompts[:, -1:].tolist()
            self._check_room(model, width)
        starts = [grammar.start(end, self._blocked(ids)) for end, ids in zip(ends, excluded, strict=True)]
        constraint = _Constraint(grammar, starts, width)
        sequences = model.generate(
            **inputs,
            **_BY_PROBABILITY,
            **_read_once(model, inputs, beams, grammar.end),
            return_dict_in_generate=False,
            logits_processor=[constraint],
            num_beams=beams,
            num_return_sequences=beams,
            max_new_tokens=grammar.longest + (forced is not None),
            eos_token_id=grammar.end,
            pad_token_id=grammar.end,
        )
        found = [state.items for state in constraint.states(sequences)]
        ranked = []
        for prompt, ids in enumerate(excluded):
            firsts = (item for items in found[prompt * beams : (prompt + 1) * beams] for item in items)
            ranked.append(list(dict.fromkeys(own for item in firsts for own in self._alike[item] if own not in ids)))
        return ranked

    def _blocked(self, excluded: set[int]) -> frozenset[int]:
        """A form stays open while any item that is written in it may be recommended."""
        return self._grammar.trie.forms_of(i for i in excluded if excluded.issuperset(self._alike.get(i, ())))

    def _check_room(self, model: Any, width: int) -> None:
        limit, longest = getattr(model.config, "max_position_embeddings", None), self._grammar.longest
        if limit and width + longest > limit:
            raise InputError(
                f"a prompt of {width:,} tokens and an item of {longest:,} are over the model's limit of {limit:,};"
                f" prepare the prompts with max_length={limit - longest}"
            )


def _read_once(model: Any, inputs: Mapping[str, torch.Tensor], beams: int, end: int) -> dict[str, Any]:
    """The prompts' cache, copied for each beam. Most of `generate`'s work would be to read a prompt for each."""
    heads = {key: value[:, :-1] for key, value in inputs.items()}
    if model.config.is_encoder_decoder or not heads["attention_mask"].any(1).all():
        return {}
    settings = {"num_beams": 1, "num_return_sequences": 1, "length_penalty": None, "early_stopping": None}
    output = model.generate(
        **heads, **_BY_PROBABILITY | settings, max_new_tokens=1, pad_token_id=end, return_dict_in_generate=True
    )
    cache, (size, width) = output.cache, heads["input_ids"].shape
    # A recurrent layer does not always go on from a copied state as it would from its own.
    is_plain = type(cache) is DynamicCache and all(isinstance(layer, DynamicLayer) for layer in cache.layers)
    if not is_plain or cache.get_seq_length() != width:
        return {}
    cache.reorder_cache(torch.arange(size, device=model.device).repeat_interleave(beams))
    return {"cache": cache}
