"""What every mode shares: the state of one answer, and the walk through an item's tokens."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.generation.speller import Speller
from recwiz_tok.generation.trie import Node, Trie
from recwiz_tok.ragged import Array


class State(NamedTuple):
    # The forms that this answer may not use.
    blocked: frozenset[int]
    # The place within an item, or None outside one.
    node: Node | None = None
    # The part of an opening marker written so far.
    tail: bytes = b""
    # Whether a whole answer begins with a space.
    spaced: bool = False
    items: tuple[int, ...] = ()
    ended: bool = False


class Choice(NamedTuple):
    """The next token is one of `tokens` or, in free text, any but those."""

    tokens: Array
    is_free: bool = False


class Grammar(ABC):
    """The answers that a mode accepts. It holds nothing about any one answer, so processors share it."""

    def __init__(self, trie: Trie, speller: Speller, no_repeat: bool) -> None:
        self.trie, self.end, self.after_end, self._no_repeat = trie, speller.end, speller.after_end, no_repeat
        self.largest_token = max(self.end, int(trie.forms.values.max()))
        self.longest = int(trie.lengths.max())
        self._only_end, self._once_ended = Choice(np.array([self.end])), Choice(np.array([self.after_end]))

    @abstractmethod
    def start(self, prompt: Sequence[int], blocked: frozenset[int]) -> State: ...

    @abstractmethod
    def choose(self, state: State, room: int) -> Choice:
        """What may come next, when the answer has room for that many more tokens."""

    @abstractmethod
    def _advance_outside(self, state: State, token: int) -> State:
        """Take a token that continues no item."""

    def check_width(self, scored: int) -> None:
        if self.largest_token >= scored:
            raise InputError(
                f"the items need token {self.largest_token}, but the model scores only {scored} tokens;"
                " call model.resize_token_embeddings(len(tokenizer))"
            )

    def advance(self, state: State, token: int) -> State:
        if state.ended:
            return state
        child = None if state.node is None else state.node.child(token)
        return self._advance_outside(state, token) if child is None else self._enter(state, child)

    def replay(self, state: State, tokens: Iterable[int]) -> State:
        return reduce(self.advance, tokens, state)

    def items(self, state: State) -> list[int]:
        """The whole items of an answer that stops here."""
        return list(self._leave(state).items)

    def _enter(self, state: State, node: Node) -> State:
        state = state._replace(node=node)
        return self._leave(state) if node.is_leaf else state

    def _completed(self, state: State) -> int | None:
        form = None if state.node is None else state.node.form
        return None if form is None or form in state.blocked else self.trie.entity_ids[form]

    def _leave(self, state: State) -> State:
        if (item := self._completed(state)) is None:
            return state._replace(node=None)
        blocked = state.blocked | self.trie.forms_of([item]) if self._no_repeat else state.blocked
        return State(blocked, items=(*state.items, item))

    def _one_of(self, tokens: Array) -> Choice:
        # A row with no token at all makes sampling fail and lets beam search pick any.
        return Choice(tokens) if len(tokens) else self._only_end
