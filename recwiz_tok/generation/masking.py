"""Applying each row's choice to the score matrix."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

import numpy as np
import torch

from recwiz_tok.generation.grammar import Choice
from recwiz_tok.ragged import Array, lengths_of

# At or below this, another processor has banned the token: some write the lowest float for minus infinity.
BANNED = -1e9
# For a row whose every choice was banned. It ranks below any real beam, and above beam search's spare ones.
_LAST_RESORT = -1e3
# Sampling still holds the last step's scores when it asks for the next.
_BUFFERS = 2


class Masker:
    """Writes the masked scores to a matrix of its own: `generate` keeps the one it passes in as the raw logits."""

    def __init__(self) -> None:
        self._buffers: list[tuple[Array, weakref.ref[Array]]] = []

    def __reduce__(self) -> tuple[type[Masker], tuple[()]]:
        return Masker, ()

    def apply(self, scores: torch.Tensor, choices: Sequence[Choice], end: int) -> torch.Tensor:
        scores = scores.detach()
        masked = self._empty_like(scores)
        free = [row for row, choice in enumerate(choices) if choice.is_free]
        bound = [row for row, choice in enumerate(choices) if not choice.is_free]
        if free:
            masked.copy_(scores)
            masked.index_fill_(0, torch.tensor(bound, dtype=torch.long, device=scores.device), -torch.inf)
            masked.view(-1).index_fill_(0, _places(scores, choices, free)[1], -torch.inf)
        else:
            masked.fill_(-torch.inf)
        if bound:
            rows, places = _places(scores, choices, bound)
            kept = scores.take(places).nan_to_num(-torch.inf, neginf=-torch.inf)
            best = scores.new_full((len(scores),), -torch.inf).scatter_reduce_(0, rows, kept, "amax")
            masked.put_(places, kept.masked_fill_((best <= BANNED)[rows], _LAST_RESORT))
        if free:
            masked[:, end].masked_fill_(masked.amax(1) <= BANNED, _LAST_RESORT)
        return masked

    def _empty_like(self, scores: torch.Tensor) -> torch.Tensor:
        """Page faults make a new matrix cost more than filling it, so reuse memory once no tensor refers to it."""
        if scores.device.type != "cpu":
            return scores.new_empty(scores.shape)
        idle = (memory for memory, loan in self._buffers if loan() is None and len(memory) == scores.nbytes)
        memory = next(idle, None)
        if memory is None:
            memory = np.empty(scores.nbytes, np.uint8)
        # The tensor's storage, and so every view of it, keeps this array alive.
        loan = memory[:]
        others = [buffer for buffer in self._buffers if buffer[0] is not memory]
        self._buffers = [(memory, weakref.ref(loan)), *others][:_BUFFERS]
        return torch.from_numpy(loan).view(scores.dtype).view(scores.shape)


def _places(scores: torch.Tensor, choices: Sequence[Choice], rows: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    """For each token that these rows' choices list: its row, and its place in the flattened scores."""
    listed = [choices[row].tokens for row in rows]
    owners, tokens = np.repeat(rows, lengths_of(listed)), np.concatenate(listed)
    width = scores.shape[1]
    # The tokenizer may have tokens that the model lacks.
    if tokens.max(initial=0) >= width:
        owners, tokens = owners[tokens < width], tokens[tokens < width]
    return torch.from_numpy(owners).to(scores.device), torch.from_numpy(owners * width + tokens).to(scores.device)
