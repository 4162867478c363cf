"""A prefix tree over the token forms of items. They are sorted, so a node is a range of them, made on first use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from recwiz_tok.ragged import Array, Ragged

Form = tuple[int, ...]
# More tokens than any form has, and than any budget allows.
NEVER = 2**62


class Trie:
    """Forms are numbered in sorted order. A form that several items share means the first of them."""

    def __init__(self, spelled: Sequence[tuple[int, Form]]) -> None:
        meaning = {form: entity_id for entity_id, form in reversed(spelled)}
        ordered = sorted(meaning)
        self.forms = Ragged.from_rows(ordered)
        self.lengths = self.forms.lengths
        self.entity_ids = [meaning[form] for form in ordered]
        self.root = Node(self, 0, len(ordered), 0)
        number = {form: i for i, form in enumerate(ordered)}
        self._forms_of: dict[int, list[int]] = {}
        for entity_id, form in spelled:
            self._forms_of.setdefault(entity_id, []).append(number[form])

    def forms_of(self, entity_ids: Iterable[int]) -> frozenset[int]:
        return frozenset(form for entity_id in entity_ids for form in self._forms_of.get(entity_id, ()))


class Node:
    """The forms `start` up to `stop`, which share their first `depth` tokens."""

    def __init__(self, trie: Trie, start: int, stop: int, depth: int) -> None:
        self._trie, self._depth, self._stop = trie, depth, stop
        # A form that ends here sorts before those that go on.
        self.form = start if trie.lengths[start] == depth else None
        self._start = start if self.form is None else start + 1
        self.is_leaf = self._start == stop
        self._children: dict[int, Node] = {}
        following = trie.forms.values[trie.forms.offsets[self._start : stop] + depth]
        self.tokens, self._branch_starts = np.unique(following, return_index=True)

    def child(self, token: int) -> Node | None:
        if token not in self._children:
            branch = int(self.tokens.searchsorted(token))
            if branch == len(self.tokens) or self.tokens[branch] != token:
                return None
            start, *later = (self._start + self._branch_starts[branch : branch + 2]).tolist()
            self._children[token] = Node(self._trie, start, later[0] if later else self._stop, self._depth + 1)
        return self._children[token]

    def viable(self, blocked: frozenset[int], room: int) -> Array:
        """A mask of the `tokens` that lead, within `room` tokens, to the end of a form that is not blocked."""
        inside = [form - self._start for form in blocked if self._start <= form < self._stop]
        return (self._shortest_without(inside) if inside else self._shortest) <= room

    @cached_property
    def _shortest(self) -> Array:
        return self._shortest_without([])

    def _shortest_without(self, skipped: list[int]) -> Array:
        remaining = self._trie.lengths[self._start : self._stop] - self._depth
        remaining[skipped] = NEVER
        return np.minimum.reduceat(remaining, self._branch_starts)
