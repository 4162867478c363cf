"""Following the rows of one `generate` call, which tells a processor neither where it begins nor how beams move."""

from collections.abc import Sequence

import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.generation.grammar import Grammar, State
from recwiz_tok.ragged import Array


def starting_states(grammar: Grammar, prompts: Array, blocked: Sequence[frozenset[int]] | None) -> list[State]:
    """One for each row. `generate` repeats a batch row, side by side, for its beams or samples."""
    if blocked is None:
        by_row = [frozenset[int]()] * len(prompts)
    else:
        copies, uneven = divmod(len(prompts), len(blocked))
        if uneven or (prompts != np.repeat(prompts[:: copies or 1], copies, axis=0)).any():
            raise InputError(
                f"exclude has {len(blocked)} rows, which does not match the batch; give one for each prompt"
            )
        by_row = [forms for forms in blocked for _ in range(copies)]
    keys = list(zip(map(tuple, prompts.tolist()), by_row, strict=True))
    states = {key: grammar.start(*key) for key in set(keys)}
    return [states[key] for key in keys]


class Run:
    """The states of the rows last seen, found again by their tokens."""

    def __init__(self, grammar: Grammar, prompts: Array, blocked: Sequence[frozenset[int]] | None) -> None:
        self._grammar, self._prompts = grammar, prompts.copy()
        self._starts = self.states = starting_states(grammar, prompts, blocked)
        self._answers = self._prompts[:, :0]
        self._may_be_beams = len(prompts) > 1 and np.array_equal(prompts[0], prompts[1])

    @property
    def length(self) -> int:
        """The number of tokens generated so far."""
        return int(self._answers.shape[1])

    def follow(self, sequences: Array, budget: int) -> bool:
        """Move on to these rows, unless they are the prompts of another call."""
        width = self._prompts.shape[1]
        answers = sequences[:, width:]
        if not 0 < answers.shape[1] < budget or not np.array_equal(sequences[:, :width], self._prompts):
            return False
        parents = self._parents(answers[:, :-1])
        if parents is None:
            return False
        states = list(map(self._grammar.advance, parents, answers[:, -1].tolist()))
        # Only beam search goes on once every row has ended, and only after some row has ended properly.
        is_over = all(state.ended for state in states) and not self._awaits_eos(answers)
        if is_over and not (self._may_be_beams and self._ends_properly(answers)):
            return False
        self._answers, self.states = answers.copy(), states
        return True

    def _awaits_eos(self, answers: Array) -> bool:
        """Whether a row has just ended its turn, at which `generate` may not know to stop."""
        grammar = self._grammar
        return grammar.after_end != grammar.end and bool((answers[:, -1] == grammar.end).any())

    def _ends_properly(self, answers: Array) -> bool:
        return bool((answers == self._grammar.end).any())

    def _parents(self, answers: Array) -> list[State] | None:
        if answers.shape[1] == self.length:
            known = dict(zip(self._keys(self._answers), self.states, strict=True))
            keys = self._keys(answers)
            return [known[key] for key in keys] if known.keys() >= set(keys) else None
        # Assisted decoding, which has one row, goes back when it rejects a draft.
        if len(answers) == 1 and np.array_equal(answers, self._answers[:, : answers.shape[1]]):
            return [self._grammar.replay(self._starts[0], answers[0].tolist())]
        return None

    def _keys(self, answers: Array) -> list[tuple[State, bytes]]:
        return [(start, answer.tobytes()) for start, answer in zip(self._starts, answers, strict=True)]
