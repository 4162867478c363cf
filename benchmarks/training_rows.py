"""Rows with a history, candidates and a templated prompt, and the trainers' rows, beside plain scripts.

Usage: python benchmarks/training_rows.py
"""

import random
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import jinja2
from harness import SMOL, Table, corpus_of, seconds, stock

import recwiz_tok as rw

TEMPLATE = "Bought: {{ history | join(', ') }}. In stock: {{ candidates | join(', ') }}"


def with_users(dialogues: int) -> rw.Corpus:
    """Ten dialogues for each user, who likes whatever is mentioned."""
    corpus = corpus_of(dialogues)
    liking = [
        d._replace(turns=[turn._replace(liked=[m.entity_id for m in turn.mentions]) for turn in d.turns])
        for d in corpus
    ]
    users = [f"user {number % max(dialogues // 10, 1)}" for number in range(dialogues)]
    return replace(rw.Corpus.from_dialogues(liking, corpus.catalog), users=users)


def lists_by_hand(dialogues: list[rw.Dialogue], items: list[int]) -> list[tuple[Any, int, list[int], list[int]]]:
    """Each row's dialogue, turn, history and candidates. Its draws follow the same rules, from another generator."""
    rows, liked = [], {}
    for dialogue in dialogues:
        own = liked.setdefault(dialogue.user, {})
        history = list(own)[-10:]
        for number, turn in enumerate(dialogue.turns):
            if turn.role == "assistant" and (targets := [mention.entity_id for mention in turn.mentions]):
                choose = random.Random(f"{dialogue.id}:{number}")
                candidates = [*targets, *(i for i in choose.sample(items, 20) if i not in targets)][:20]
                choose.shuffle(candidates)
                rows.append((dialogue, number, history, candidates))
            for item in turn.liked:
                own[item] = own.pop(item, None)
    return rows


def prompts_by_hand(rows: list[Any], catalog: rw.Catalog) -> list[list[int]]:
    template, chats = jinja2.Template(TEMPLATE), []
    for dialogue, number, *lists in rows:
        history, candidates = ([catalog.name(i) for i in ids] for ids in lists)
        system = {"role": "system", "content": template.render(history=history, candidates=candidates)}
        chats.append([system, *({"role": turn.role, "content": turn.text} for turn in dialogue.turns[:number])])
    return stock(SMOL).apply_chat_template(chats, add_generation_prompt=True)["input_ids"]


def main() -> None:
    table = Table()
    for size in (20, 5000):
        corpus = with_users(size)
        dialogues, catalog = list(corpus), corpus.catalog
        by_hand = partial(lists_by_hand, dialogues, catalog.item_ids.tolist())
        options = {"catalog": catalog, "history": 10, "candidates": 20}
        tok = rw.BaseTokenizer.from_recipe(
            "chat-prompt", tokenizers=stock(SMOL), prompt_template=TEMPLATE, model_max_length=8192, **options
        )
        prepare = partial(tok.prepare, corpus, examples="recommend")
        data, rows = list(prepare()), by_hand()
        same_draws = [(*row[:3], own["candidates"]) for row, own in zip(rows, data, strict=True)]
        if prompts_by_hand(same_draws, catalog) != [row["input_ids"] for row in data]:
            sys.exit("the two ways give different prompts")
        peer = seconds(lambda by_hand=by_hand, catalog=catalog: prompts_by_hand(by_hand(), catalog))
        table.compare(f"templated prompts, {size:,} dialogues", seconds(prepare), peer, 2)

        lists = (rw.fields.History(10), rw.fields.Candidates(20))
        bare = rw.BaseTokenizer.from_recipe(rw.Recipe("lists", (), lists, "recommend"), catalog=catalog)
        ours = seconds(partial(bare.prepare, corpus))
        table.compare(f"history and candidates alone, {size:,} dialogues", ours, seconds(by_hand), None)
        for name in ("chat-messages", "chat-preference", "retrieval"):
            own = rw.BaseTokenizer.from_recipe(name, catalog=catalog)
            took = seconds(lambda own=own, corpus=corpus: own.prepare(corpus, examples="recommend").to_arrow())
            table.at_most(f"{name} to Arrow, {size:,} dialogues", took, None, "s")
    table.finish()


if __name__ == "__main__":
    main()
