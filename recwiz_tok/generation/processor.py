"""The logits processor: its options, and one step of generation."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessor

from recwiz_tok.checks import check_whole
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError
from recwiz_tok.generation.beam_state import Run, starting_states
from recwiz_tok.generation.free_text import CodedItems, MarkedItems
from recwiz_tok.generation.grammar import Grammar
from recwiz_tok.generation.id_rows import IdRows, id_rows
from recwiz_tok.generation.masking import BANNED, Masker
from recwiz_tok.generation.single_item import WholeAnswer
from recwiz_tok.generation.speller import Speller, Spellings
from recwiz_tok.generation.trie import NEVER
from recwiz_tok.ragged import Array


class CatalogLogitsProcessor(LogitsProcessor):
    """Lets `generate` write only items of the catalogue. By default the whole answer is one item.

    One processor serves any number of `generate` calls, one at a time.

    Args:
        tokenizer: The model's tokenizer.
        spellings: A catalogue, whose items are written as their names, or each item's text by entity id.
            Items with the same spelling are generated and excluded together, and read back as the first.
        markers: The text that opens an item and the text that closes it. The rest of the answer is free.
        free_text: Without markers: the answer is free, and its items are written in added tokens.
        exclude: For each row of the batch, entity ids not to generate. Ids of no item, such as padding, are ignored.
        no_repeat: Generate an item at most once in an answer.
        max_new_tokens: The value given to `generate`. An item is then begun only if there is room to finish it.
        end_token: The token, or its id, at which `generate` stops; by default the tokenizer's eos.
        leading_space: Whether a whole answer begins with a space; by default the end of the prompt decides.
        full_stop: Let a whole answer end in a full stop.
        skip_unspellable: Leave out the items that the tokenizer cannot write, instead of refusing them.
    """

    # Continuous batching passes only each row's latest token.
    supports_continuous_batching = False

    def __init__(
        self,
        tokenizer: Any,
        spellings: Catalog | Mapping[int, str] | Spellings,
        *,
        markers: Sequence[str] | None = None,
        free_text: bool = False,
        exclude: IdRows | None = None,
        no_repeat: bool = False,
        max_new_tokens: int | None = None,
        end_token: str | int | None = None,
        leading_space: bool | None = None,
        full_stop: bool = False,
        skip_unspellable: bool = False,
    ) -> None:
        check_whole("max_new_tokens", max_new_tokens, 1, optional=True)
        self._budget = min(max_new_tokens or NEVER, NEVER - 1)
        speller = Speller(tokenizer, spellings, end_token, skip_unspellable)
        self._grammar: Grammar
        if markers is None and not free_text:
            self._grammar = WholeAnswer(speller, leading_space, full_stop)
        elif leading_space is not None or full_stop:
            raise InputError(
                "leading_space and full_stop shape an answer that is one item; leave them out in free text"
            )
        elif markers is None:
            self._grammar = CodedItems(speller, no_repeat)
        else:
            self._grammar = MarkedItems(speller, markers, no_repeat)
        if (shortest := self._grammar.trie.lengths.min()) > self._budget:
            raise InputError(f"no item fits in max_new_tokens={max_new_tokens}; raise it to {shortest} or more")
        self._begin(exclude)

    def _begin(self, exclude: IdRows | None) -> None:
        self._blocked = None if exclude is None else [*map(self._grammar.trie.forms_of, id_rows(exclude, "exclude"))]
        if self._blocked == []:
            raise InputError("exclude has no rows; give a list of ids for each prompt, or None")
        self._masker = Masker()
        self.reset()

    def excluding(self, exclude: IdRows | None) -> CatalogLogitsProcessor:
        """An independent processor with `exclude` replaced. It shares the tokenized catalogue, so it is cheap."""
        other = copy.copy(self)
        other._begin(exclude)
        return other

    def reset(self) -> None:
        """Take the next input as a new prompt, even if it looks like the next step of the last call."""
        self._runs: list[Run] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        grammar = self._grammar
        grammar.check_width(scores.shape[1])
        run = self._run_of(input_ids.cpu().numpy())
        if run.length == 0 and self._forces_an_opener(scores):
            return scores
        choices = {state: grammar.choose(state, self._budget - run.length) for state in set(run.states)}
        return self._masker.apply(scores, [choices[state] for state in run.states], grammar.end)

    def _run_of(self, sequences: Array) -> Run:
        for age, run in enumerate(self._runs):
            if run.follow(sequences, self._budget):
                del self._runs[:age]
                return run
        # The run before is kept: assisted decoding looks past the end of a draft, and may then go back into it.
        self._runs = [Run(self._grammar, sequences, self._blocked), *self._runs[:1]]
        return self._runs[0]

    def _forces_an_opener(self, scores: torch.Tensor) -> bool:
        """Whether `generate` is forcing a special first token, as it does for BART and for a language code."""
        if not isinstance(self._grammar, WholeAnswer):
            return False
        possible = (scores[0] > BANNED).nonzero()
        return len(possible) == 1 and int(possible) in self._grammar.openers

    def entity_ids(self, sequences: IdRows, prompt_length: int) -> list[list[int]]:
        """For each row that `generate` returned, the items of its answer in order: never a cut or excluded one.

        Args:
            sequences: All the rows, as `generate` returned them.
            prompt_length: The columns before the answer: the width of `input_ids`, or 1 for an encoder-decoder model.
        """
        rows = id_rows(getattr(sequences, "sequences", sequences), "sequences")
        if not rows:
            return []
        if not 0 <= prompt_length <= min(map(len, rows)):
            raise InputError(f"prompt_length={prompt_length} is outside the rows; for an encoder-decoder model it is 1")
        grammar = self._grammar
        starts = starting_states(grammar, np.array([row[:prompt_length] for row in rows], np.int64), self._blocked)
        return [
            grammar.items(grammar.replay(start, row[prompt_length:])) for start, row in zip(starts, rows, strict=True)
        ]
