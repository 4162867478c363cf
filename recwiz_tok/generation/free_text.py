"""The modes in which items appear within free text: between markers, or as added tokens."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from recwiz_tok.errors import InputError
from recwiz_tok.generation.grammar import Choice, Grammar, State
from recwiz_tok.generation.marker import MarkerScanner
from recwiz_tok.generation.speller import Speller
from recwiz_tok.generation.trie import Trie
from recwiz_tok.ragged import Array


class FreeText(Grammar):
    @abstractmethod
    def _banned(self, state: State, room: int) -> Array:
        """The tokens that may not come next, outside an item."""

    @abstractmethod
    def _advance_text(self, state: State, token: int) -> State: ...

    def choose(self, state: State, room: int) -> Choice:
        if state.ended:
            return self._once_ended
        if state.node is None:
            return Choice(self._banned(state, room), is_free=True)
        onward = state.node.tokens[state.node.viable(state.blocked, room)]
        if self._completed(state) is None:
            return self._one_of(onward)
        # One item ends here and a longer one goes on: the text may resume, or the longer item continue.
        banned = np.concatenate([self._banned(self._leave(state), room), state.node.tokens])
        return Choice(banned[~np.isin(banned, onward)], is_free=True)

    def _advance_outside(self, state: State, token: int) -> State:
        state = self._leave(state)
        return state._replace(ended=True) if token in (self.end, self.after_end) else self._advance_text(state, token)


class MarkedItems(FreeText):
    """A form is all that follows the opening marker: the item, the closing marker and perhaps a stop or comma."""

    def __init__(self, speller: Speller, markers: Sequence[str], no_repeat: bool) -> None:
        if isinstance(markers, str) or not isinstance(markers, Sequence) or [*map(type, markers)] != [str, str]:
            raise InputError(f"markers must be two strings, such as ('[[', ']]'), not {markers!r}")
        opening, closing = markers
        # A space that ends the marker belongs to the item's first token.
        stem = opening.rstrip(" ")
        opening_form, closing_form = speller.encode([stem, closing])
        for marker, form in ((opening, opening_form), (closing, closing_form)):
            if not speller.is_usable(form):
                raise InputError(
                    f"the tokenizer cannot write the marker {marker!r}; choose another, or add it as a token"
                )
        self._scanner = MarkerScanner(speller, stem)
        self._is_symmetric = stem.strip() == closing.strip()
        self._reserved = speller.code_tokens()
        marks = ""
        if closing_form[-1] not in speller.added:
            marks = "".join(mark for mark in ".," if mark not in opening)
        elif closing_form[-1] not in opening_form:
            self._reserved = np.append(self._reserved, closing_form[-1])
        self._reserved = self._reserved[~np.isin(self._reserved, opening_form)]
        trie = Trie(speller.spell(list(speller.texts), stem, opening[len(stem) :], closing, marks))
        super().__init__(trie, speller, no_repeat)

    def start(self, prompt: Sequence[int], blocked: frozenset[int]) -> State:
        text, marker = self._scanner.text(prompt), self._scanner.marker
        if not text.rstrip(b" ").endswith(marker):
            return State(blocked, tail=self._scanner.tail(text))
        closes_an_item = self._is_symmetric and text.count(marker) % 2 == 0
        return State(blocked, None if closes_an_item else self.trie.root)

    def _banned(self, state: State, room: int) -> Array:
        exact, beyond = self._scanner.completions(state.tail)
        can_open = self.trie.root.viable(state.blocked, room - 1).any()
        return np.concatenate([self._reserved, beyond] if can_open else [self._reserved, beyond, exact])

    def _advance_text(self, state: State, token: int) -> State:
        tail = self._scanner.tail(state.tail + self._scanner.text([token]))
        if tail == self._scanner.marker:
            return state._replace(node=self.trie.root, tail=b"")
        return state._replace(tail=tail)


class CodedItems(FreeText):
    """An item begins with the first token of its code."""

    def __init__(self, speller: Speller, no_repeat: bool) -> None:
        for entity_id, text in speller.texts.items():
            if entity_id not in speller.codes:
                raise InputError(
                    f"nothing shows where {text!r} begins in free text, as it is not made of added tokens; pass"
                    " markers=, or add the items' tokens with tokenizer.add_tokens"
                )
        super().__init__(Trie(list(speller.codes.items())), speller, no_repeat)
        self._reserved = np.setdiff1d(speller.code_tokens(), self.trie.root.tokens)

    def start(self, prompt: Sequence[int], blocked: frozenset[int]) -> State:
        return State(blocked)

    def _banned(self, state: State, room: int) -> Array:
        root = self.trie.root
        return np.concatenate([self._reserved, root.tokens[~root.viable(state.blocked, room)]])

    def _advance_text(self, state: State, token: int) -> State:
        child = self.trie.root.child(token)
        return state if child is None else self._enter(state, child)
