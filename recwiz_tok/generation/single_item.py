"""The mode in which an answer is one item and the end token."""

from collections.abc import Sequence

import numpy as np

from recwiz_tok.generation.answer_frame import AnswerFrame
from recwiz_tok.generation.grammar import Choice, Grammar, State
from recwiz_tok.generation.speller import Speller
from recwiz_tok.generation.trie import Node, Trie

_TAKES_NO_SPACE = ' \t\r\n"([{“‘«《「'


class WholeAnswer(Grammar):
    """Each answer is offered titles either with a leading space or without, so that beams are not spent on twins.

    With a `frame`, every prompt is known to end in its header, and each item has just the one form.
    """

    def __init__(
        self, speller: Speller, leading_space: bool | None, full_stop: bool, frame: AnswerFrame | None = None
    ) -> None:
        self._speller, self._leading_space = speller, leading_space
        self.openers = frozenset(speller.tokenizer.all_special_ids) - {speller.end}
        marks = "." if full_stop else ""
        if frame:
            bare = spaced = speller.spell(list(speller.texts), frame.header, frame.before, frame.after, marks)
        else:
            # Before an added token a space is a token of its own, so it is written only on request.
            spaced_ids = [entity_id for entity_id in speller.texts if leading_space or entity_id not in speller.codes]
            bare = speller.spell(list(speller.texts), "\n" if speller.spaces_a_first_word else "", "", "", marks)
            spaced = speller.spell(spaced_ids, ":", " ", "", marks)
            if not leading_space:
                spaced += [(entity_id, form) for entity_id, form in bare if entity_id in speller.codes]
        trie = Trie([(entity_id, (*form, speller.end)) for entity_id, form in (bare if frame else bare + spaced)])
        self._first_tokens = [np.isin(trie.root.tokens, [form[0] for _, form in forms]) for forms in (bare, spaced)]
        super().__init__(trie, speller, no_repeat=False)

    def start(self, prompt: Sequence[int], blocked: frozenset[int]) -> State:
        return State(blocked, self.trie.root, spaced=self._wants_space(prompt))

    def _wants_space(self, prompt: Sequence[int]) -> bool:
        if self._leading_space is not None:
            return self._leading_space
        if not prompt or prompt[-1] in self._speller.added:
            return self._speller.spaces_a_first_word
        return self._speller.tokenizer.decode(prompt[-1:])[-1:] not in _TAKES_NO_SPACE

    def choose(self, state: State, room: int) -> Choice:
        if state.node is None:
            return self._once_ended
        viable = state.node.viable(state.blocked, room)
        if state.node is self.trie.root:
            viable &= self._first_tokens[state.spaced]
        return self._one_of(state.node.tokens[viable])

    def items(self, state: State) -> list[int]:
        # An item that nothing else could continue is whole even if the answer was cut before the end token.
        if state.node is not None and state.node.tokens.tolist() == [self.end]:
            state = self.advance(state, self.end)
        return list(state.items)

    def _enter(self, state: State, node: Node) -> State:
        state = super()._enter(state, node)
        return state._replace(ended=True) if node.is_leaf else state

    def _advance_outside(self, state: State, token: int) -> State:
        if state.node is self.trie.root and token in self.openers:
            return state
        return State(state.blocked, ended=True)
