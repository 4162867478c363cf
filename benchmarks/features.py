"""Every feature, small and large, through the library and the command, beside what a user would do instead.

Usage: python benchmarks/features.py [--only PART ...]   Exits 1 on a missed target.
"""

import argparse
import copy
import csv
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import plain_scripts
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers
from harness import (
    BERT,
    CALL,
    COMMAND,
    GPT2,
    ROBERTA,
    SMOL,
    T5,
    TAG,
    Table,
    contexts,
    corpus_of,
    generated_records,
    seconds,
    stock,
    tagged,
    write_lines,
)
from rapidfuzz import process
from torch.utils.data import DataLoader

import recwiz_tok as rw

SIZES = {"small": 20, "large": 600}
_names = count()


def plain_call(tokenizer: Any, table: dict[str, int], texts: list[str], **options: Any) -> dict[str, Any]:
    """The plain transformers script, for one batch."""
    parts = list(map(TAG.split, texts))
    separator = tokenizer.sep_token or tokenizer.eos_token
    batch = tokenizer(["".join(own).replace("<sep>", separator) for own in parts], **CALL, **options)
    entities = plain_scripts.padded([[table[name] for name in own[1::2]] for own in parts], len(table))
    return {**batch, "entities": torch.from_numpy(entities)}


class Preprocessing(rw.BaseTokenizer):
    def preprocess(self, text: str) -> str:
        return text + "<sep>System:"


class Nesting(rw.BaseTokenizer):
    @staticmethod
    def mergeEncoding(encodings: Any) -> Any:
        return transformers.BatchEncoding({"context": encodings[0]})


def encoding(table: Table, _: Path) -> None:
    spans, offsets = {"return_entity_spans": True}, {"return_offsets_mapping": True}
    cases = {
        "GPT-2": (GPT2, "en", rw.BaseTokenizer, {}, {}),
        "SmolLM2": (SMOL, "en", rw.BaseTokenizer, {}, {}),
        "BERT": (BERT, "en", rw.BaseTokenizer, {}, {}),
        "T5": (T5, "en", rw.BaseTokenizer, {}, {}),
        "Chinese, GPT-2": (GPT2, "zh", rw.BaseTokenizer, {}, {}),
        "Chinese, BERT": (BERT, "zh", rw.BaseTokenizer, {}, {}),
        "spans, GPT-2": (GPT2, "en", rw.BaseTokenizer, spans, offsets),
        "spans, BERT": (BERT, "en", rw.BaseTokenizer, spans, offsets),
        "preprocess override": (GPT2, "en", Preprocessing, {}, {}),
        "mergeEncoding override": (GPT2, "en", Nesting, {}, {}),
    }
    for label, (name, language, kind, own, theirs) in cases.items():
        for size, dialogues in SIZES.items():
            corpus = corpus_of(dialogues, language)
            time_encoding(
                table, f"{label}, {size}", kind(catalog=corpus.catalog, tokenizers=stock(name)), corpus, own, theirs
            )

    corpus = corpus_of(SIZES["large"])
    tok, dialogues = rw.BaseTokenizer(catalog=corpus.catalog, tokenizers=stock(ROBERTA)), tagged(corpus)
    batches = list(plain_scripts.in_batches(contexts(dialogues)))[:30]
    peer = partial(plain_call, stock(ROBERTA), tok.entity2id)
    for label, options in (("offsets", offsets), ("pairs", {"text_pair": ["Up"] * 64})):
        ours = seconds(lambda options=options: (tok(texts, **options, **CALL) for texts in batches))
        table.compare(f"calls: {label}", ours, seconds(lambda options=options: (peer(t, **options) for t in batches)))


def time_encoding(table: Table, label: str, tok: Any, corpus: rw.Corpus, own: dict, theirs: dict) -> None:
    dialogues = tagged(corpus)
    texts, peer = contexts(dialogues), partial(plain_call, copy.deepcopy(tok).tokenizers[0], tok.entity2id, **theirs)
    batches, singles = list(plain_scripts.in_batches(texts)), [[text] for text in texts[:240]]

    def fresh() -> Any:
        new = copy.deepcopy(tok)
        new(["Warm up.", "Warm <sep> up."], **CALL, **own)
        return new

    def calls(inputs: list[list[str]]) -> float:
        return seconds(lambda new: (new(batch, **CALL, **own) for batch in inputs), fresh)

    def prepared(new: Any) -> Any:
        return new.prepare(dialogues, examples="every-turn", truncation=True, **own).batches(64, return_tensors="pt")

    script = seconds(lambda: map(peer, batches))
    table.compare(f"calls: {label}", calls(batches), script)
    table.compare(f"prepare: {label}", seconds(prepared, fresh), script)
    if len(corpus) == SIZES["small"]:
        table.compare(f"one text a call: {label}", calls(singles), seconds(lambda: map(peer, singles)))


def batching(table: Table, folder: Path) -> None:
    for size, dialogues in (("small", 20), ("large", 4000)):
        time_batching(table, size, corpus_of(dialogues), folder)


def time_batching(table: Table, size: str, corpus: rw.Corpus, folder: Path) -> None:
    import datasets

    datasets.disable_progress_bars()
    tok = rw.BaseTokenizer(catalog=corpus.catalog, tokenizers=stock(GPT2))
    data = tok.prepare(corpus, examples="every-turn", truncation=True)
    epoch = partial(data.batches, 64, shuffle=True, return_tensors="pt")
    direct = seconds(epoch, runs=7)
    loader = seconds(lambda: iter(DataLoader(epoch(), batch_size=None)), runs=7)
    table.at_most(f"DataLoader over batches / batches, {size}", loader / direct, 2 if size == "large" else None, "x")
    loader = seconds(lambda: iter(DataLoader(data, 64, shuffle=True)), runs=7)
    table.at_most(f"DataLoader over rows / batches, {size}", loader / direct, None, "x")

    groups = list(plain_scripts.in_batches(data[:3200]))
    bare = [[{key: row[key] for key in ("input_ids", "attention_mask")} for row in group] for group in groups]
    collate = seconds(lambda: map(transformers.DataCollatorWithPadding(stock(GPT2)), bare))
    table.compare(f"collate: Collator, {size}", seconds(lambda: map(data.collator(), groups)), collate)
    table.compare(
        f"collate: pad, {size}", seconds(lambda: map(transformers.DataCollatorWithPadding(tok), groups)), collate
    )

    ids = [row["input_ids"] for row in data[:1000]]
    plain = seconds(lambda: map(stock(GPT2).decode, ids))
    table.compare(f"decode (the same call), {size}", seconds(lambda: map(tok.decode, ids)), plain, None)
    table.compare(f"decode_turn, which also links, {size}", seconds(lambda: map(tok.decode_turn, ids)), plain, None)

    def fresh() -> Path:
        return folder / str(next(_names))

    exported, rows = data.to_dataset(), list(data)
    table.compare(f"to_dataset, {size}", seconds(data.to_dataset), seconds(lambda: datasets.Dataset.from_list(rows)))
    table.compare(f"save examples, {size}", seconds(data.save, fresh), seconds(exported.save_to_disk, fresh))
    data.save(ours := fresh())
    exported.save_to_disk(theirs := fresh())
    table.compare(
        f"load examples, {size}",
        seconds(lambda: rw.load_prepared(ours)[0]),
        seconds(lambda: datasets.load_from_disk(theirs)[0]),
    )


def saving(table: Table, folder: Path) -> None:
    stock(GPT2).save_pretrained(folder / "stock")
    alone = seconds(lambda: transformers.AutoTokenizer.from_pretrained(folder / "stock")("a"))
    for entities in (1000, 1_000_000):
        tok = rw.BaseTokenizer(
            catalog=rw.Catalog(f"A Film Called {n} (1999)" for n in range(entities)), tokenizers=stock(GPT2)
        )
        table.at_most(
            f"save a tokenizer with {entities:,} entities",
            seconds(lambda tok=tok: tok.save_pretrained(folder / "tok")),
            None,
            "s",
        )
        ours = seconds(
            lambda: rw.BaseTokenizer.from_pretrained(folder / "tok")("<entity>A Film Called 7 (1999)</entity>")
        )
        table.at_most("  load it and call it, beyond the wrapped tokenizer's time", ours - alone, 2, "s")
    catalog = rw.Catalog(f"Item {n}" for n in range(100_000))
    rw.BaseTokenizer.from_recipe("chat-sft", catalog=catalog, tokenizers=SMOL, items="token").save_pretrained(
        folder / "tok"
    )
    table.at_most(
        "load with 100,000 item tokens", seconds(lambda: rw.BaseTokenizer.from_pretrained(folder / "tok")), 1, "s"
    )


def _lines(path: Path, opener: Callable[..., Any] = open) -> list[Any]:
    with opener(path, "rt", encoding="utf-8") as file:
        return list(map(json.loads, file))


def reading(table: Table, folder: Path) -> None:
    """The peer only parses each file into Python objects, so it is a floor and not a rival: there is no target."""
    for size, dialogues in (("small", 20), ("large", 5000)):
        corpus, records = corpus_of(dialogues), list(generated_records(dialogues))
        name = corpus.catalog.name
        turns = [
            [{"role": t.role, "text": t.text, "item": [name(m.entity_id) for m in t.mentions]} for t in d.turns]
            for d in corpus
        ]
        rows = [
            {"dialogue": n, "role": t["role"], "text": t["text"], "items": "|".join(t["item"])}
            for n, own in enumerate(turns)
            for t in own
        ]
        rw.write_corpus(corpus, folder / "chat.jsonl")
        rw.write_corpus(corpus, folder / "chat.jsonl.gz")
        (folder / "tagged.txt").write_text("".join("<sep>".join(own) + "\n" for own in tagged(corpus)), "utf-8")
        pq.write_table(pa.Table.from_pylist(rows), folder / "rows.parquet")
        with (folder / "rows.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        inspired = [
            [
                {
                    "role": t["role"],
                    "text": t["text"],
                    "movie": t["item"],
                    "entity_link": [],
                    "entity_name": [],
                    "movie_link": [],
                    "movie_name": [],
                }
                for t in own
            ]
            for own in turns
        ]
        crslab = [
            {
                "dialog": [
                    {"role": t["role"], "text": t["text"].split(), "movies": t["item"], "entity": [], "word": []}
                    for t in own
                ]
            }
            for own in turns
        ]
        goals = [
            {
                "conversation": [t["text"] for t in own],
                "goal": "[1] Q&A",
                "goal_type_list": ["Q&A"] * len(own),
                "goal_topic_list": ["x"] * len(own),
            }
            for own in turns
        ]
        files = {
            write_lines(folder / "redial.jsonl", records): _lines,
            folder / "chat.jsonl": _lines,
            folder / "chat.jsonl.gz": partial(_lines, opener=gzip.open),
            write_lines(folder / "opendialkg.jsonl", ([t | {"entity": []} for t in own] for own in turns)): _lines,
            write_lines(folder / "inspired.jsonl", inspired): _lines,
            write_lines(folder / "crslab.jsonl", crslab): _lines,
            write_lines(folder / "durecdial.jsonl", goals): _lines,
            folder / "tagged.txt": lambda path: [
                list(map(TAG.split, s.split("<sep>"))) for s in path.read_text("utf-8").split("\n")
            ],
            folder / "rows.csv": lambda path: list(csv.DictReader(path.read_text("utf-8").splitlines())),
            folder / "rows.parquet": lambda path: pq.read_table(path).to_pylist(),
        }
        for path, parse in files.items():
            table.compare(
                f"read {path.name}, {size}", seconds(partial(rw.read_corpus, path)), seconds(partial(parse, path)), None
            )


def linking(table: Table, _: Path) -> None:
    for size, dialogues in SIZES.items():
        corpus = corpus_of(dialogues)
        names, linker = corpus.catalog.names, rw.Linker(corpus.catalog)
        plain = rw.Corpus.from_dialogues([rw.Dialogue([t._replace(mentions=()) for t in d.turns]) for d in corpus])
        pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))), re.IGNORECASE)
        table.compare(
            f"link beside one regular expression, {size}",
            seconds(partial(linker.link, plain)),
            seconds(partial(map, pattern.findall, plain.texts)),
            None,
        )
        asked = [name.lower()[:-7] for name in names[:300]]
        table.compare(
            f"resolve beside a fuzzy search, {size}",
            seconds(partial(map, linker.resolve, asked)),
            seconds(partial(map, partial(process.extractOne, choices=names), asked)),
            None,
        )


def command(table: Table, folder: Path) -> None:
    def run(*arguments: Any, program: list[str] = COMMAND) -> float:
        return seconds(partial(subprocess.run, [*program, *map(str, arguments)], check=True, capture_output=True))

    table.at_most("recwiz-tok --help", run("--help"), 0.3, "s")
    sources = {"20 dialogues": write_lines(folder / "small.jsonl", generated_records(20))}
    sources["10,000 dialogues"] = write_lines(folder / "large.jsonl", generated_records(10_000))
    if shared := os.environ.get("RECWIZ_TEST_DATA"):
        sources["ReDial's test set"] = Path(shared, "redial/test_data.jsonl")
    script = "import sys, plain_scripts as p, recwiz_tok as rw; t = rw.BaseTokenizer.from_pretrained(sys.argv[2]);"
    script += "list(p.unicrs(t, list(rw.read_corpus(sys.argv[1], catalog=t.catalog)), 'rec'))"
    os.chdir(Path(__file__).parent)
    for label, source in sources.items():
        first = run("prepare", source, "--recipe", "unicrs-rec", "-o", folder / "first", "--overwrite")
        again = run("prepare", source, "--tokenizer", folder / "first", "-o", folder / "again", "--overwrite")
        peer = run(source, folder / "first", program=[sys.executable, "-c", script])
        table.compare(f"prepare --recipe, {label}", first, peer, None)
        table.compare(f"prepare --tokenizer, {label}", again, peer)
        if "ReDial" in label:
            table.at_most("  as a whole process", again, 1, "s")
        rw.read_corpus(source).catalog.save(folder / "catalog.json")
        table.at_most(f"stats, {label}", run("stats", source), None, "s")
        table.at_most(f"inspect, {label}", run("inspect", folder / "first"), None, "s")
        table.at_most(
            f"link, {label}",
            run("link", source, "--catalog", folder / "catalog.json", "-o", folder / "linked.jsonl", "--overwrite"),
            None,
            "s",
        )


PARTS = {part.__name__: part for part in (encoding, batching, saving, reading, linking, command)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    results = Table()
    for part in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](results, Path(scratch))
    results.finish()
