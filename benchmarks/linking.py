#!/usr/bin/env python3
"""The linker's accuracy, speed and size, against their targets. Exits 1 on a miss.

Usage: linking.py DATA [PART ...], where DATA is the folder of public data sets and the parts are
films, books, domains, movielens, speed and million (all by default).
"""

import csv
import json
import random
import re
import resource
import sys
import time
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import wordfreq
from linker_data import DOMAINS, PRODUCTS, read_domain

from recwiz_tok import Catalog, Linker


class Figure(NamedTuple):
    name: str
    value: float
    least: float | None = None
    most: float | None = None


def read_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_verdicts(name: str) -> list[dict[str, str]]:
    lines = Path(__file__).with_name(name).read_text("utf-8").splitlines()
    return list(csv.DictReader(line for line in lines if not line.startswith("#")))


def share_right(rows: list[dict[str, str]]) -> float:
    return sum(row["verdict"] == "right" for row in rows) / len(rows)


def scores(name: str, right: int, found: int, labelled: int, least_f1: float | None = None) -> Iterator[Figure]:
    yield Figure(f"{name}: precision", right / found)
    yield Figure(f"{name}: recall", right / labelled)
    yield Figure(f"{name}: F1", 2 * right / (found + labelled), least_f1)


def films(data: Path) -> Iterator[Figure]:
    """A mention is right if it overlaps a label with the same title, whatever the year. Null labels do not count."""
    linker = Linker(Catalog.from_file(data / "linking/films.txt"))
    dialogues = read_lines(data / "linking/dev.jsonl")

    def title(name: str) -> str:
        return re.sub(r"\s*\(\d{4}\)\s*$", "", name).casefold()

    parts = ("films, even half", dialogues[::2], None), ("films, odd half", dialogues[1::2], None)
    for name, part, target in (*parts, ("films", dialogues, 0.90)):
        right = found = labelled = 0
        for dialogue in part:
            for turn, mentions in zip(dialogue, linker.find([turn["text"] for turn in dialogue]), strict=True):
                labelled += sum(bool(label["title"]) for label in turn["mentions"])
                hits = set()
                for start, end, entity_id, _ in mentions:
                    near = [label for label in turn["mentions"] if label["start"] < end and start < label["end"]]
                    named = [label for label in near if label["title"]]
                    found += bool(named) or not near
                    same = [label for label in named if title(label["title"]) == title(linker.catalog.name(entity_id))]
                    hits.update(label["start"] for label in same[:1])
                right += len(hits)
        yield from scores(name, right, found, labelled, target)


def books(data: Path) -> Iterator[Figure]:
    """The labels have no offsets, so each turn's set of names is compared, ignoring case."""
    dialogues = read_lines(data / "opendialkg/ievalm_books.jsonl")
    table = json.loads((data / "opendialkg/ievalm_entity2id.json").read_bytes())
    items = set(map(int, json.loads((data / "opendialkg/ievalm_kg.json").read_bytes())))
    items |= {table[name] for dialogue in dialogues for turn in dialogue for name in turn["item"] if name in table}
    catalog = Catalog.from_tables(table).replace(items=items)
    linker = Linker(catalog)
    results = [linker.find([turn["text"] for turn in dialogue]) for dialogue in dialogues]
    for name, wanted in (("books, items", items), ("books, all entities", set(table.values()))):
        right = found = labelled = 0
        for dialogue, result in zip(dialogues, results, strict=True):
            for turn, mentions in zip(dialogue, result, strict=True):
                labels = {label.casefold() for label in turn["entity"] + turn["item"] if table.get(label) in wanted}
                names = {catalog.name(m.entity_id).casefold() for m in mentions if m.entity_id in wanted}
                right, found, labelled = right + len(names & labels), found + len(names), labelled + len(labels)
        yield from scores(name, right, found, labelled)
    judged = read_verdicts("linking_book_verdicts.csv")
    yield Figure("books: unlabelled item mentions that a model judged right", share_right(judged))


def domain_scores(data: Path, domain: str, least_f1: float | None = None) -> Iterator[Figure]:
    """On the dialogues that were not trained on. Sets of names are compared for each turn.

    In Chinese they are compared for each dialogue, since repeats have no label. A product has any one of its labels.
    """
    names, dialogues = read_domain(data, domain, held_out=True)
    linker = Linker(Catalog(names))
    right = found = labelled = 0
    for turns in dialogues:
        texts, labels = [turn["text"] for turn in turns], [set(turn["items"]) for turn in turns]
        if domain == PRODUCTS:
            ours = [{names[row] for row in [linker.resolve(text)] if row is not None} for text in texts]
        else:
            ours = [{names[mention.entity_id] for mention in mentions} for mentions in linker.find(texts)]
        if domain.endswith("_zh"):
            ours, labels = [set().union(*ours)], [set().union(*labels)]
        right += sum(len(own & true) for own, true in zip(ours, labels, strict=True))
        found += sum(map(len, ours))
        labelled += sum(map(bool if domain == PRODUCTS else len, labels))
    yield from scores(domain, right, found, labelled, least_f1)


def domains(data: Path) -> Iterator[Figure]:
    for domain, target in zip((*DOMAINS, PRODUCTS), (0.95, 0.93, 0.90, 0.98, 0.85, 0.85), strict=True):
        yield from domain_scores(data, domain, target)


def resolutions(data: Path) -> dict[int, int | None]:
    """Each ReDial film's MovieLens id."""
    redial = Catalog.from_file(data / "redial/movies_with_mentions.csv")
    linker = Linker(Catalog.from_file(data / "movielens/movies.csv"))
    return {entity_id: linker.resolve(name) for entity_id, name in redial.id2entity.items()}


def movielens(data: Path) -> Iterator[Figure]:
    resolved = resolutions(data)
    yield Figure("ReDial titles resolved into MovieLens", sum(i is not None for i in resolved.values()) / len(resolved))
    for sample, target in (("random", 0.99), ("inexact", None)):
        rows = [row for row in read_verdicts("linking_verdicts.csv") if row["sample"] == sample]
        current = [row for row in rows if resolved[int(row["redial_id"])] == int(row["movielens_id"])]
        yield Figure(f"{sample} sample: model-labelled pairs that still resolve so", len(current), 0.95 * len(rows))
        yield Figure(f"{sample} sample: precision", share_right(current), target)


def speed(data: Path) -> Iterator[Figure]:
    catalog = Catalog.from_file(data / "linking/films.txt")
    dialogues = [[turn["text"] for turn in dialogue] for dialogue in read_lines(data / "linking/dev.jsonl")]
    rates = []
    for _ in range(5):
        linker = Linker(catalog)
        linker.find([])  # Builds the index, and leaves every memo empty.
        started = time.perf_counter()
        for turns in dialogues:
            linker.find(turns)
        rates.append(sum(map(len, dialogues)) / (time.perf_counter() - started))
    yield Figure("turns a second from a cold linker, median of 5", sorted(rates)[2], 20_000)


def million(_: Path) -> Iterator[Figure]:
    """Names of one to five English words, drawn by rank; a fifth have a subtitle, and all a year."""
    rng = random.Random(0)
    words = [word.title() for word in wordfreq.top_n_list("en", 200_000)]
    weights = list(accumulate(1 / (rank + 50) for rank in range(len(words))))

    def phrase() -> str:
        return " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(1, 5)))

    names = [f"{phrase()}{f': {phrase()}' * (n % 5 == 0)} ({rng.randint(1920, 2025)})" for n in range(1_000_000)]
    started = time.perf_counter()
    linker = Linker(Catalog(names))
    linker.find(["Have you seen it?"])
    yield Figure("1,000,000 names: seconds to build", time.perf_counter() - started, most=30)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    yield Figure("1,000,000 names: the process's peak GB", peak / 1e9, most=2)


def main() -> int:
    parts = {part.__name__: part for part in (films, books, domains, movielens, speed, million)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= parts.keys():
        sys.exit(__doc__)
    missed = False
    for part in sys.argv[2:] or parts:
        for name, value, least, most in parts[part](Path(sys.argv[1])):
            miss = (least is not None and value < least) or (most is not None and value > most)
            target = f"at least {least:,}" if least else f"at most {most:,}" if most else ""
            print(f"{name:<62} {value:>10,.{3 if value < 100 else 0}f}  {target}{'  MISSED' * miss}")
            missed |= miss
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
