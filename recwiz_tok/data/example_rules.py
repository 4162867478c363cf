"""The example rules: which rows a corpus gives, and which turns each row may see."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from recwiz_tok.checks import check_choice
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.dialogue import SOURCE_ROW
from recwiz_tok.data.feedback import DISLIKED, LIKED
from recwiz_tok.data.roles import ASSISTANT
from recwiz_tok.ragged import Array, Ragged, first_occurrences, owners

RULES = ("dialogue", "every-turn", "respond", "recommend", "recommend-new", "accepted")
# These leave no turn out of the input.
WHOLE_INPUT_RULES = RULES[:2]
# These give only the turns that have a target.
TARGET_RULES = RULES[3:]


@dataclass(frozen=True)
class Examples:
    """Row `i` sees turns `first[i]` up to, not including, `end[i]`, numbered through the whole corpus."""

    rule: str
    first: Array
    end: Array
    # The turn that a row is about: its last under `dialogue` and `every-turn`, else the one at `end`.
    focus: Array
    # For each turn, the entities to predict there.
    targets: Ragged
    # With one row for each target, that target.
    labels: Array | None = None

    def __len__(self) -> int:
        return len(self.first)

    @property
    def has_response(self) -> bool:
        """Whether the focus turn lies outside the input."""
        return self.rule not in WHOLE_INPUT_RULES

    @property
    def hides_focus(self) -> bool:
        """Whether the labels come from a turn of the input, whose entity ids would give them away."""
        return self.labels is not None and not self.has_response

    def take(self, rows: Array) -> Examples:
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, first=self.first[rows], end=self.end[rows], focus=self.focus[rows], labels=labels)

    def one_row_per_target(self) -> Examples:
        targets = self.targets.take(self.focus)
        return replace(self.take(owners(targets.offsets)), labels=targets.values)


def select_examples(
    corpus: Corpus, rule: str, *, items_only: bool = True, distinct: bool = False, openings: bool = False
) -> Examples:
    """Apply a rule. Targets are a turn's item mentions, or all its mentions; `distinct` drops repeats in a turn.

    With `openings`, a dialogue's first turn can be a response too, and has an empty input.
    """
    check_choice("examples", rule, RULES)
    dialogue = owners(corpus.turn_offsets)
    targets = Ragged(corpus.entity_ids, corpus.mention_offsets)
    keep = corpus.is_item if items_only else np.ones(corpus.num_mentions, bool)
    targets = targets.where(keep & _not_in_earlier_turns(targets, dialogue) if rule == "recommend-new" else keep)
    if rule == "accepted":
        targets = _accepted(corpus, targets, dialogue)
    if distinct:
        targets = targets.distinct()

    turn, first = np.arange(corpus.num_turns), corpus.turn_offsets[dialogue]
    if rule in WHOLE_INPUT_RULES:
        is_last = turn + 1 == corpus.turn_offsets[dialogue + 1]
        focus = turn[is_last if rule == "dialogue" else _file_rows_or(corpus, turn >= 0)]
        return Examples(rule, first[focus], focus + 1, focus, targets)
    wanted = _file_rows_or(corpus, (corpus.roles == ASSISTANT) & ((turn > first) | openings))
    focus = turn[wanted if rule == "respond" else wanted & (targets.lengths > 0)]
    return Examples(rule, first[focus], focus, focus, targets)


def _accepted(corpus: Corpus, mentioned: Ragged, dialogue_of_turn: Array) -> Ragged:
    """For each turn, the items that it mentions or shows, and that the user likes there or later in the dialogue."""
    feedback = corpus.feedback.take(corpus.catalog.was_ever_item(corpus.feedback.ids))
    offered, liked = feedback.take(feedback.kinds != DISLIKED), feedback.take(feedback.kinds == LIKED)
    turns = np.concatenate([owners(mentioned.offsets), offered.turns])
    order = np.argsort(turns, kind="stable")
    offers = Ragged(
        np.concatenate([mentioned.values, offered.ids])[order],
        turns[order].searchsorted(np.arange(corpus.num_turns + 1)),
    ).distinct()
    likes = zip(dialogue_of_turn[liked.turns].tolist(), liked.ids.tolist(), strict=True)
    last_liked = dict(zip(likes, liked.turns.tolist(), strict=True))
    turns = owners(offers.offsets)
    pairs = zip(dialogue_of_turn[turns].tolist(), offers.values.tolist(), strict=True)
    return offers.where(np.array([last_liked.get(pair, -1) for pair in pairs], np.int64) >= turns)


def _file_rows_or(corpus: Corpus, usual: Array) -> Array:
    """Which turns may be examples: in a dialogue that was read from rows of examples, those rows' responses."""
    if not any(corpus.turn_info):
        return usual
    is_row = np.array([bool(info) and SOURCE_ROW in info for info in corpus.turn_info], bool)
    dialogue = owners(corpus.turn_offsets)
    return np.where(np.isin(dialogue, dialogue[is_row]), is_row, usual)


def _not_in_earlier_turns(mentions: Ragged, dialogue_of_turn: Array) -> Array:
    turn = owners(mentions.offsets)
    new = first_occurrences(dialogue_of_turn[turn], mentions.values)
    # A repeat within the turn that introduces an entity is still new to the input.
    pair = turn * len(turn) + np.unique(mentions.values, return_inverse=True)[1]
    return np.isin(pair, pair[new])
