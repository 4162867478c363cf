"""What a user would write for each recipe's tensors: transformers or NLTK, and loops. Each yields batches."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from nltk.tokenize import NLTKWordTokenizer

import recwiz_tok as rw

BATCH = 64
Batches = Iterator[dict[str, np.ndarray]]
Dialogues = list[rw.Dialogue]
# Without sentence splitting, which would make the peer slower.
nltk_words = NLTKWordTokenizer().tokenize


def padded(rows: list[list[int]], pad: int, width: int = 0, left: bool = False) -> np.ndarray:
    width = max(width, *map(len, rows))
    return np.array([[pad] * (width - len(r)) + r if left else r + [pad] * (width - len(r)) for r in rows], np.int64)


def in_batches(rows: list[Any]) -> Iterator[list[Any]]:
    return (rows[at : at + BATCH] for at in range(0, len(rows), BATCH))


def ids_in(turns: list[rw.Turn]) -> list[int]:
    return [mention.entity_id for turn in turns for mention in turn.mentions]


def rewritten(turn: rw.Turn, write: Any) -> str:
    text = turn.text
    for start, end, entity_id, _ in reversed(turn.mentions):
        text = text[:start] + write(entity_id) + text[end:]
    return text


def rows_of(dialogues: Dialogues, task: str, distinct: bool) -> Iterator[tuple[int, Any, int, int | None]]:
    """Each example's dialogue number, turns, the number of turns that it sees, and its target."""
    for number, dialogue in enumerate(dialogues):
        for at, turn in enumerate(dialogue.turns):
            targets = list(dict.fromkeys(ids_in([turn]))) if distinct else ids_in([turn])
            if task == "pretrain":
                yield from ((number, dialogue.turns, at + 1, target) for target in targets)
            elif at and turn.role == "assistant":
                yield from ((number, dialogue.turns, at, target) for target in (targets if task == "rec" else [None]))


def unicrs(tok: rw.BaseTokenizer, dialogues: Dialogues, task: str) -> Batches:
    gpt2, roberta = tok.tokenizers
    for rows in in_batches(list(rows_of(dialogues, task, task == "pretrain"))):
        said = [
            [("User: " if t.role == "user" else "System: ") + t.text for t in turns[:end]] for _, turns, end, _ in rows
        ]
        context = gpt2(["".join(t + gpt2.eos_token for t in turns) for turns in said], truncation=True)["input_ids"]
        prompt = roberta(["</s>".join(turns) for turns in said], truncation=True, padding=True)
        batch = {f"prompt_{key}": np.array(value) for key, value in prompt.items()}
        earlier = [dict.fromkeys(ids_in(turns[: end - (task == "pretrain")])) for _, turns, end, _ in rows]
        batch["entities"] = padded([list(ids)[-32:] for ids in earlier], tok.pad_entity_id)
        if task == "gen":
            texts = ["System: " + rewritten(turns[end], lambda _: "<movie>") for _, turns, end, _ in rows]
            replies = [[*ids[:184], gpt2.eos_token_id] for ids in gpt2(texts, verbose=False)["input_ids"]]
            batch["labels"] = padded(
                [[-100] * (len(c) + 2) + r[2:] for c, r in zip(context, replies, strict=True)], -100
            )
            context = [c + r for c, r in zip(context, replies, strict=True)]
        else:
            batch["rec_labels"] = np.array([target for *_, target in rows])
        batch["context_input_ids"] = padded(context, gpt2.pad_token_id)
        yield batch | {"context_attention_mask": padded([[1] * len(ids) for ids in context], 0)}


def kbrd(tok: rw.BaseTokenizer, dialogues: Dialogues, task: str) -> Batches:
    table = tok.get_vocab()
    words = [[[table.get(w, 3) for w in nltk_words(t.text.lower())] for t in d.turns] for d in dialogues]
    for rows in in_batches(list(rows_of(dialogues, task, True))):
        ids = [[i for turn in words[number][:end] for i in turn][-1024:] for number, _, end, _ in rows]
        entities = [list(dict.fromkeys(ids_in(turns[:end]))) for _, turns, end, _ in rows]
        batch = {"input_ids": padded(ids, 0), "attention_mask": padded([[1] * len(row) for row in ids], 0)}
        if task == "gen":
            batch["response"] = padded([[1, *words[number][end][:1022], 2] for number, _, end, _ in rows], 0)
        else:
            batch["rec_labels"] = np.array([target for *_, target in rows])
        yield batch | {"entities": padded(entities, tok.pad_entity_id)}


def kgsf(tok: rw.BaseTokenizer, dialogues: Dialogues, task: str) -> Batches:
    table, pad = tok.get_vocab(), tok.pad_entity_id
    concepts = {
        w: n for n, w in enumerate(dict.fromkeys(w.lower() for w in sorted(table, key=table.get) if w.isalpha()), 1)
    }
    items = {f"@{key}": entity_id for key, entity_id in tok.catalog.outside_ids["redial"].items()}
    names = {entity_id: f" ITEM{name[1:]} " for name, entity_id in items.items()}
    words = [
        [[re.sub("^ITEM", "@", w) for w in nltk_words(rewritten(t, names.get))] for t in d.turns] for d in dialogues
    ]
    for rows in in_batches(list(rows_of(dialogues, task, False))):
        windows = [[w for turn in words[n][max(end - 5, 0) : end] for w in (*turn, "_split_")] for n, _, end, _ in rows]
        windows = [[*window[:-1], "__end__"][-256:] for window in windows]
        entities = [list(dict.fromkeys(ids_in(turns[:end]))) for _, turns, end, _ in rows]
        batch = {
            "input_ids": padded([[table.get(w, 3) for w in window] for window in windows], 0),
            "attention_mask": padded([[1] * len(window) for window in windows], 0),
            "concept_mask": padded([[concepts.get(w.lower(), 0) for w in window] for window in windows], 0),
            "dbpedia_mask": padded([[items.get(w, pad) for w in window] for window in windows], pad),
            "entity_vector": padded([row[-50:] for row in entities], pad, 50),
            "entity_multi_hot": np.zeros((len(rows), pad + 1), np.float32),
            "db_vec": np.zeros((len(rows), pad + 1), np.float32),
            "concept_multi_hot": np.zeros((len(rows), len(concepts) + 1), np.float32),
        }
        for row, own in enumerate(entities):
            batch["entity_multi_hot"][row, own] = 1
            batch["db_vec"][row, [items[w] for w in windows[row] if w in items]] = 1
            batch["concept_multi_hot"][row, [c for c in batch["concept_mask"][row] if c]] = 1
        if task == "gen":
            batch["response"] = padded(
                [[*(table.get(w, 3) for w in words[n][end][:29]), 2] for n, _, end, _ in rows], 0, 30
            )
        else:
            batch["rec_labels"] = np.array([target for *_, target in rows])
        yield batch


def _bare(turn: rw.Turn, tok: rw.BaseTokenizer) -> tuple[str, list[tuple[int, int, int]]]:
    text, spans, done = "", [], 0
    for start, end, entity_id, _ in turn.mentions:
        title = re.sub(r"\s*\(\d{4}\)$", "", tok.id2entity[entity_id])
        text += turn.text[done:start]
        spans.append((len(text), len(text) + len(title), entity_id))
        text, done = text + title, end
    return text + turn.text[done:], spans


def _grid(rows: list[list[list[int]]], pad: int) -> np.ndarray:
    grid = np.full((len(rows), max(map(len, rows)), max(len(turn) for row in rows for turn in row)), pad)
    for b, row in enumerate(rows):
        for u, turn in enumerate(row):
            grid[b, u, : len(turn)] = turn
    return grid


def redial(tok: rw.BaseTokenizer, dialogues: Dialogues, task: str) -> Batches:
    roberta, table = tok.tokenizers[0], tok.tokenizers[-1].get_vocab()
    for group in in_batches(dialogues):
        turns = [[_bare(turn, tok) for turn in dialogue.turns[:40]] for dialogue in group]
        encoded = [roberta([text for text, _ in own], truncation=True, return_offsets_mapping=True) for own in turns]
        items = [list(dict.fromkeys(ids_in(dialogue.turns[:40]))) for dialogue in group]
        batch = {key: _grid([e[key] for e in encoded], pad) for key, pad in (("input_ids", 1), ("attention_mask", 0))}
        masks = np.zeros((len(group), max(map(len, items)), *batch["input_ids"].shape[1:]), np.float32)
        for b, own in enumerate(turns):
            for u, (_, spans) in enumerate(own):
                for start, end, entity_id in spans:
                    places = [t for t, (x, y) in enumerate(encoded[b]["offset_mapping"][u]) if y > start and x < end]
                    masks[b, items[b].index(entity_id), u, places] = 1
        batch |= {
            "movie_occurrences": masks,
            "entities": padded(items, tok.pad_entity_id),
            "lengths": batch["attention_mask"].sum(2),
            "senders": padded([[1 if t.role == "user" else -1 for t in d.turns[:40]] for d in group], 0),
            "conversation_lengths": np.array(list(map(len, turns))),
        }
        if task == "gen":
            both = [[_words_and_copies(text.lower(), spans, table) for text, spans in own] for own in turns]
            batch["dialogue"] = _grid([[[1, *words[:78], 2] for words, _ in own] for own in both], 0)
            batch["target"] = _grid([[[*copies[:78], 2, 0] for _, copies in own] for own in both], 0)
        yield batch


def _words_and_copies(
    text: str, spans: list[tuple[int, int, int]], table: dict[str, int]
) -> tuple[list[int], list[int]]:
    words, copies, done = [], [], 0
    for start, end, entity_id in [*spans, (len(text), len(text), 0)]:
        before, title = ([table.get(w, 3) for w in nltk_words(part)] for part in (text[done:start], text[start:end]))
        words += before + title
        copies += before + [len(table) + entity_id] * len(title)
        done = end
    return words, copies


def chat(tok: rw.BaseTokenizer, dialogues: Dialogues, task: str) -> Batches:
    """`apply_chat_template` on each example. The labels come from the ids, which is the cheapest way to get them."""
    own = tok.tokenizers[0]
    header, end_of_turn = own.encode("<|im_start|>assistant\n"), own.eos_token_id
    conversations = [[{"role": turn.role, "content": turn.text} for turn in d.turns] for d in dialogues]
    if task == "prompt":
        for rows in in_batches(list(rows_of(dialogues, "gen", False))):
            ids = [
                own.apply_chat_template(conversations[n][:end], add_generation_prompt=True)["input_ids"]
                for n, _, end, _ in rows
            ]
            yield {
                "input_ids": padded(ids, own.pad_token_id, left=True),
                "attention_mask": padded([[1] * len(row) for row in ids], 0, left=True),
                "entities": padded([ids_in(turns[:end]) for _, turns, end, _ in rows], tok.pad_entity_id),
                "targets": padded([ids_in([turns[end]]) for _, turns, end, _ in rows], tok.pad_entity_id),
            }
        return
    for group in in_batches(conversations):
        ids = [own.apply_chat_template(messages)["input_ids"] for messages in group]
        labels = [[-100] * len(row) for row in ids]
        for row, marks in zip(ids, labels, strict=True):
            for at, token in enumerate(row):
                if token == header[0] and row[at : at + len(header)] == header:
                    start, end = at + len(header), row.index(end_of_turn, at) + 1
                    marks[start:end] = row[start:end]
        masks = [[1] * len(row) for row in ids]
        yield {
            "input_ids": padded(ids, own.pad_token_id),
            "attention_mask": padded(masks, 0),
            "labels": padded(labels, -100),
        }
