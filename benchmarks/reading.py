"""Time `read_corpus` beside a `json.loads` and regex loop that gives the same turns and mentions.

The dialogues are generated in ReDial's format, with its proportions; a ReDial file given as the argument is
repeated instead. Results are compared before anything is timed. Exits 1 if ReDial is read under 2x as fast.
"""

import argparse
import gc
import html
import json
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from recwiz_tok import Corpus
from recwiz_tok.readers import read_corpus, write_corpus

TARGET = 2.0
MENTION = re.compile(r"@(\d+)")
# For each turn: the role, the text, and each mention's start, end and title.
Turns = list[list[Any]]


def generated() -> Iterator[str]:
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(1, 7))) for _ in range(20_000)]
    words += ["&quot;so&quot;"] * 3 + ["it’s"] * 30 + [""] * 200
    titles = [f"{' '.join(chance.choices(words[:20_000], k=3)).title()}  ({1950 + i % 70})" for i in range(7_000)]
    for number in range(sys.maxsize):
        films = {str(75_000 + i): titles[i] for i in (int(7_000 * chance.random() ** 3) for _ in range(5))}
        messages, worker = [], chance.randrange(2)
        for place in range(chance.randint(10, 26)):
            said = chance.choices(words, k=chance.randint(1, 13))
            if chance.random() < 0.36:
                said.insert(chance.randrange(len(said) + 1), "@" + chance.choice(list(films)))
            worker ^= chance.random() < 0.64
            messages.append({"timeOffset": place, "text": " ".join(said), "senderWorkerId": worker, "messageId": place})
        answers = {key: {"suggested": 1, "seen": 0, "liked": 2} for key in films}
        workers = {"conversationId": str(number), "respondentWorkerId": 1, "initiatorWorkerId": 0}
        record = {"movieMentions": films, "respondentQuestions": answers, "messages": messages}
        yield json.dumps(record | workers | {"initiatorQuestions": answers})


def redial_loop(path: Path) -> list[Turns]:
    dialogues = []
    with path.open(encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            titles, turns = dict(record["movieMentions"]), []
            for message in record["messages"]:
                role = "user" if message["senderWorkerId"] == record["initiatorWorkerId"] else "assistant"
                if not turns or turns[-1][0] != role:
                    turns.append([role, "", []])
                _, text, mentions = turn = turns[-1]
                if not (said := " ".join(message["text"].split())):
                    continue
                text += " " if text else ""
                for place, piece in enumerate(MENTION.split(said)):
                    if place % 2 == 0:
                        text += html.unescape(piece)
                    elif title := titles.get(piece):
                        title = html.unescape(" ".join(title.split()))
                        mentions.append((len(text), len(text) + len(title), title))
                        text += title
                    else:
                        text += "@" + piece
                turn[1] = text
            dialogues.append(turns)
    return dialogues


def chat_loop(path: Path) -> list[Turns]:
    with path.open(encoding="utf-8") as lines:
        return [
            [
                [m["role"], m["content"], [(e["start"], e["end"], e["entity"]) for e in m.get("mentions", ())]]
                for m in record["messages"]
            ]
            for record in map(json.loads, lines)
        ]


def as_turns(corpus: Corpus) -> list[Turns]:
    name = corpus.catalog.name
    return [
        [[t.role, t.text, [(m.start, m.end, name(m.entity_id)) for m in t.mentions]] for t in d.turns] for d in corpus
    ]


def best_time(read: Callable[[Path], object], path: Path, runs: int) -> float:
    times = []
    for _ in range(runs):
        gc.collect()
        started = time.perf_counter()
        result = read(path)
        times.append(time.perf_counter() - started)
        del result
    return min(times)


def compare(name: str, path: Path, loop: Callable[[Path], list[Turns]], runs: int) -> float:
    corpus = read_corpus(path)
    step, turns = max(len(corpus) // 5_000, 1), corpus.num_turns
    if as_turns(corpus[::step]) != loop(path)[::step]:
        sys.exit(f"{name}: the two ways give different dialogues")
    del corpus
    ours, peer = best_time(read_corpus, path, runs), best_time(loop, path, runs)
    print(
        f"{name:7}{turns:>11,} turns | read_corpus {ours:6.2f} s | loop {peer:6.2f} s | {peer / ours:5.2f}x", flush=True
    )
    return peer / ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("redial", nargs="?", type=Path, help="a ReDial file to repeat")
    parser.add_argument("--dialogues", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    lines = cycle(args.redial.read_text(encoding="utf-8").strip().split("\n")) if args.redial else generated()
    with tempfile.TemporaryDirectory() as folder:
        redial, chat = Path(folder, "redial.jsonl"), Path(folder, "chat.jsonl")
        with redial.open("w", encoding="utf-8") as file:
            file.writelines(line + "\n" for line in islice(lines, args.dialogues))
        ratio = compare("ReDial", redial, redial_loop, args.runs)
        write_corpus(read_corpus(redial), chat)
        compare("chat", chat, chat_loop, args.runs)
    print(f"ReDial: {'met' if ratio >= TARGET else 'missed'} the target of {TARGET}x")
    return ratio < TARGET


if __name__ == "__main__":
    sys.exit(main())
