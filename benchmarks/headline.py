"""UniCRS's inputs for every context of a corpus, beside a transformers script and a hand-tuned gigatoken script.

Usage: python benchmarks/headline.py [DIALOGUES]   (by default, generated ones). Exits 1 on a missed target.
Two tokenizers, the last 200 tokens, entity ids, int64 tensors, shuffled batches of 64. Outputs are compared first.
"""

import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import gigatoken
import numpy as np
import torch
from harness import BERT, CALL, GPT2, ROBERTA, T5, TAG, Table, contexts, corpus_of, seconds, stock, tagged
from plain_scripts import in_batches

import recwiz_tok as rw

CORPUS = rw.read_corpus(sys.argv[1]) if sys.argv[1:] else corpus_of(1300)
DIALOGUES, TABLE = tagged(CORPUS), CORPUS.catalog.entity2id
Encode = Callable[[list[str]], Any]


def on_transformers(tokenizer: Any) -> Encode:
    return partial(tokenizer, **CALL, return_token_type_ids=False)


def on_gigatoken(tokenizer: Any) -> Encode:
    fast, frame = gigatoken.Tokenizer.from_json(tokenizer.backend_tokenizer.to_str()), tokenizer.encode("")
    pad = tokenizer.pad_token_id

    def encode(texts: list[str]) -> dict[str, Any]:
        ids, lengths = fast.encode_batch_padded(texts, pad, 200, False, True, False, True, frame[:1], frame[1:])
        arrays = {"input_ids": ids, "attention_mask": np.arange(ids.shape[1]) < lengths[:, None]}
        return {key: torch.from_numpy(array.astype(np.int64)) for key, array in arrays.items()}

    return encode


def script(backend: Callable[[Any], Encode], names: tuple[str, str]) -> Encode:
    streams = [(f"{n}_", backend(t), t.sep_token or t.eos_token) for n, t in zip("ab", map(stock, names), strict=True)]

    def encode(texts: list[str]) -> dict[str, Any]:
        pieces = list(map(TAG.split, texts))
        entities = np.full((len(texts), max(map(len, pieces)) // 2), CORPUS.catalog.pad_id)
        for row, own in zip(entities, pieces, strict=True):
            row[: len(own) // 2] = [TABLE[name] for name in own[1::2]]
        batch, plain = {"entities": torch.from_numpy(entities)}, list(map("".join, pieces))
        for prefix, call, separator in streams:
            batch |= {
                prefix + key: value for key, value in call([t.replace("<sep>", separator) for t in plain]).items()
            }
        return batch

    encode(["Warm up."])
    return encode


def composite(names: tuple[str, str]) -> rw.BaseTokenizer:
    tok = rw.BaseTokenizer(catalog=CORPUS.catalog, tokenizers=dict(zip("ab", map(stock, names), strict=True)))
    tok(["Warm up."], **CALL)
    return tok


def prepared(tok: rw.BaseTokenizer) -> rw.Prepared:
    return tok.prepare(DIALOGUES, examples="every-turn", truncation=True)


def epoch(data: rw.Prepared) -> Any:
    return data.batches(64, shuffle=True, return_tensors="pt")


def timed_calls(make: Callable[[], Encode], batches: list[list[str]]) -> float:
    """Each run starts from a new tokenizer, so nothing is remembered from the last."""
    return seconds(lambda encode: map(encode, batches), make, 5)


def main() -> None:
    bpe, other, texts, table = (GPT2, ROBERTA), (BERT, T5), contexts(DIALOGUES), Table()
    for names in (bpe, other):
        ways = [script(on_transformers, names), partial(composite(names), **CALL)]
        ways += [script(on_gigatoken, names)] if names == bpe else []
        for batch, ours in zip(in_batches(texts[:640]), prepared(composite(names)).batches(64), strict=False):
            if not all(np.array_equal(ours[key], value) for way in ways for key, value in way(batch).items()):
                sys.exit(f"the ways give different tensors with {names}")

    random.Random(0).shuffle(texts)
    shuffled, whole = list(in_batches(texts)), list(in_batches(list(map("<sep>".join, DIALOGUES))))
    singles = [[text] for text in texts[:2000]]
    calls = partial(timed_calls, lambda: partial(composite(bpe), **CALL))
    rows = [
        (
            "prepare, then one epoch",
            seconds(lambda tok: epoch(prepared(tok)), partial(composite, bpe), 5),
            shuffled,
            (125, 5),
        ),
        ("a later epoch", seconds(partial(epoch, prepared(composite(bpe))), runs=5), shuffled, (375, 15)),
        ("calls on 64 contexts", calls(shuffled), shuffled, (50, 2)),
        ("calls on text that never repeats", calls(whole), whole, (13, 1)),
        ("one context a call", calls(singles), singles, (6, 0.7)),
    ]
    peers = {
        id(batches): [
            timed_calls(partial(script, backend, bpe), batches) for backend in (on_transformers, on_gigatoken)
        ]
        for batches in (shuffled, whole, singles)
    }
    for name, ours, batches, targets in rows:
        for peer, took, target in zip(("transformers", "gigatoken"), peers[id(batches)], targets, strict=True):
            table.compare(f"{name} / {peer}", ours, took, target)
    ours = seconds(lambda tok: epoch(prepared(tok)), partial(composite, other), 5)
    table.compare(
        "BERT and T5: prepare, then one epoch / transformers",
        ours,
        timed_calls(partial(script, on_transformers, other), shuffled),
        20,
    )
    table.finish()


if __name__ == "__main__":
    main()
