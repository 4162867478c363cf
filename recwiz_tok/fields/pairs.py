"""Rows that set a right item against a wrong one: preferences for DPO, and triplets for retrieval."""

from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from recwiz_tok.checks import Index
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.feedback import DISLIKED, LIKED, SHOWN
from recwiz_tok.data.markup import cut, unescape
from recwiz_tok.data.messages import Message
from recwiz_tok.data.negatives import shuffled
from recwiz_tok.errors import InputError
from recwiz_tok.fields.base import Field, Job, Unfit, constant, register_field
from recwiz_tok.fields.item_lists import (
    Candidates,
    Negatives,
    barred_items,
    counts_mentions,
    draw_negatives,
    in_dialogue,
    row_seeds,
    with_namesakes,
)
from recwiz_tok.fields.item_template import ItemTemplate
from recwiz_tok.fields.messages import (
    MESSAGES,
    TOKEN_OPTIONS,
    has_unlearnt_answers,
    messages_of,
    prompt_windows,
    tools_column,
    turn_rows,
)
from recwiz_tok.fields.prompts import templated
from recwiz_tok.ragged import Array, Ragged, first_occurrences, offsets_of, owners
from recwiz_tok.tensors.columns import Column, Records, Windows, json_rows
from recwiz_tok.tensors.outputs import Output


def _verdicts(corpus: Corpus) -> tuple[Ragged, Ragged]:
    """By turn, the items liked and those disliked, each only where that is the dialogue's last word on it."""
    feedback = corpus.feedback.take(corpus.feedback.kinds != SHOWN)
    dialogues = owners(corpus.turn_offsets)[feedback.turns]
    last = feedback.take(first_occurrences(dialogues[::-1], feedback.ids[::-1])[::-1])
    return last.by_turn(LIKED, corpus.num_turns), last.by_turn(DISLIKED, corpus.num_turns)


class _Pairs(Field, frozen=True):
    """A row for each target, with one negative."""

    refuses: ClassVar[tuple[str, ...]] = TOKEN_OPTIONS

    negatives: Negatives = "uniform"
    seed: Index = 0

    def needs_background(self, catalog: Catalog) -> bool:
        return counts_mentions(self.negatives, catalog)

    def pairs(self, job: Job) -> tuple[list[int], list[int]]:
        """Each row's target and negative. Real feedback gives the negative wherever there is some."""
        corpus, targets = job.corpus, job.examples.labels
        if targets is None:
            raise InputError("these rows need one target each; use a recommend rule, and leave one_row_per_target on")
        liked, disliked = (in_dialogue(job, by_turn) for by_turn in _verdicts(corpus))
        own = Ragged(targets, np.arange(len(targets) + 1))
        _refuse(own.is_among(disliked), "dropped: the user disliked the target")
        _refuse(np.isin(targets, corpus.catalog.retired), "dropped: a target is retired")

        # An item that the assistant named beside the target is a fair negative only if the user said so.
        barred, namesakes = barred_items(job).beside(liked), with_namesakes(own, corpus.catalog)
        shown = in_dialogue(job, corpus.feedback.by_turn(SHOWN, corpus.num_turns))
        passed_over = shown.where(own.is_among(liked)[owners(shown.offsets)])
        sources = {
            "negatives that the user disliked": disliked.without(namesakes),
            "negatives that were shown, where the user liked the target": passed_over.without(barred),
        }
        for field in job.fields:
            if isinstance(field, Candidates):
                sources["negatives from the candidates"] = field.lists(job).without(barred)
        sources["negatives that were drawn"] = draw_negatives(job, np.ones_like(targets), 1, self.negatives, self.seed)
        negatives, seeds = np.full(len(targets), -1), row_seeds(job, self.seed)
        for note, source in sources.items():
            source = shuffled(source.where(corpus.catalog.is_item(source.values)), seeds)
            takes = (negatives < 0) & (source.lengths > 0)
            negatives[takes] = source.values[source.offsets[:-1][takes]]
            job.count(note, takes)
        _refuse(negatives < 0, "dropped: the catalogue has no other item to be the negative")
        return targets.tolist(), negatives.tolist()


def _refuse(rows: Array, reason: str) -> None:
    if rows.any():
        raise Unfit(rows, reason)


@register_field
class Preference(_Pairs, frozen=True):
    """`prompt`, `chosen` and `rejected`: the logged answer, and the same answer with another item in it."""

    system_prompt: str | None = None

    @property
    def reads_messages(self) -> bool:
        return True

    def columns(self, job: Job) -> Sequence[Column]:
        prompts = prompt_windows(job, turn_rows(job), self.system_prompt)
        if job.generating:
            return [Records("prompt", MESSAGES, prompts), tools_column(job)]
        _refuse(has_unlearnt_answers(job.corpus)[job.examples.focus], "dropped: the answer has a message of weight 0")
        rows = [_answers(job, *row) for row in zip(job.examples.focus.tolist(), *self.pairs(job), strict=True)]
        leads, chosen, rejected = ([row[place] for row in rows] for place in range(3))
        before = json_rows([message for lead in leads for message in lead])
        bounds = offsets_of(list(map(len, leads)))
        return [
            Records("prompt", MESSAGES, Windows.chain(prompts, Windows.over(before, bounds[:-1], bounds[1:]))),
            Records("chosen", MESSAGES, Windows.of(json_rows(chosen))),
            Records("rejected", MESSAGES, Windows.of(json_rows(rejected))),
            tools_column(job),
        ]


def _answers(job: Job, turn: int, target: int, negative: int) -> tuple[list[Message], Message, Message]:
    """The turn's messages before the one that names the target; that one; and it with the negative instead."""
    corpus, writer = job.corpus, job.engine.tags.items
    mentions = slice(*corpus.mention_offsets[turn : turn + 2])
    places = zip(
        *(column[mentions].tolist() for column in (corpus.entity_ids, corpus.starts, corpus.ends)), strict=True
    )
    around = cut(job.message_texts[turn], [(a, b) for i, a, b in places if i == target and a >= 0])[::2]
    right, wrong = (messages_of(job, turn, writer.markup(item).join(around), Counter()) for item in (target, negative))
    if right != wrong:
        place = next(place for place, (a, b) in enumerate(zip(right, wrong, strict=True)) if a != b)
        return right[:place], right[place], wrong[place]
    # The words do not name the target, so the answer is the item alone, after the calls that found it.
    results = [place + 1 for place, message in enumerate(right) if message["role"] == "tool"]
    chosen, rejected = ({"role": "assistant", "content": unescape(writer.markup(item))} for item in (target, negative))
    return right[: max(results, default=0)], chosen, rejected


@register_field
class Triplets(_Pairs, frozen=True):
    """`anchor`, the input as text; `positive` and `negative`, each an item as `item_template` writes it.

    The latest turn comes first, since a sentence encoder cuts a long text at its end.
    """

    item_template: str = "{{ item }}"
    roles: tuple[str, str] = ("User: ", "Assistant: ")

    def columns(self, job: Job) -> Sequence[Column]:
        columns = [Records("anchor", Output("text"), self._anchors(job), single=True)]
        if job.generating:
            return columns
        template = ItemTemplate.of(self.item_template, job.engine, "item_template")
        for key, ids in zip(("positive", "negative"), self.pairs(job), strict=True):
            items, places = np.unique(np.array(ids, np.int64), return_inverse=True)
            texts = json_rows([unescape(template.render({}, item=template.item(i))) for i in items.tolist()])
            columns.append(Records(key, Output("text"), Windows.over(texts, places, places + 1), single=True))
        return columns

    def _anchors(self, job: Job) -> Windows:
        """Windows on the turns, last to first, between the quotes of a JSON string."""
        corpus, examples = job.corpus, job.examples
        lines = [
            f"\n{self.roles[role]}{unescape(text)}"
            for role, text in zip(corpus.roles.tolist(), corpus.texts, strict=True)
        ]
        turns = Windows.over(
            _inside_quotes(lines[::-1]), corpus.num_turns - examples.end, corpus.num_turns - examples.first
        )
        # The first line has no line end before it.
        skipped = np.minimum(turns.lengths, len(rb"\n"))
        turns = Windows(turns.values, turns.starts + skipped, turns.lengths - skipped)
        prompts = _inside_quotes([prompt and f"\n{unescape(prompt)}" for prompt in templated(job)])
        opening, closing = (constant(mark, len(examples), np.uint8) for mark in (b'"', b'",'))
        return Windows.chain(opening, turns, Windows.of(prompts), closing)


def _inside_quotes(texts: list[str]) -> Ragged:
    rows = json_rows(texts)
    return Ragged.gather(rows.values, rows.offsets[:-1] + 1, rows.lengths - len(b'"",'))
