"""What the benchmarks share: generated dialogues, timing, and a table that fails on a missed target."""

import gc
import json
import random
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import plain_scripts
import transformers
import wordfreq

import recwiz_tok as rw

GPT2, ROBERTA = "openai-community/gpt2", "FacebookAI/roberta-base"
BERT, T5, SMOL = "google-bert/bert-base-uncased", "google-t5/t5-small", "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMAND = [sys.executable, "-m", "recwiz_tok"]
TURNS_A_DIALOGUE = 12
CALL = {"padding": True, "truncation": True, "return_tensors": "pt"}
TAG = re.compile("<entity>(.*?)</entity>")


def generated_records(dialogues: int, language: str = "en") -> Iterator[dict[str, Any]]:
    """ReDial-format records with ReDial's proportions. Words are drawn by frequency, so no text repeats."""
    choose, words = random.Random(0), wordfreq.top_n_list(language, 30_000)
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    space = "" if language == "zh" else " "
    titles = [f"{space.join(choose.sample(words[300:], 2)).title()} ({1950 + n % 70})" for n in range(7000)]
    for number in range(dialogues):
        mentions, messages = {}, []
        for turn in range(TURNS_A_DIALOGUE):
            text = space.join(choose.choices(words, cum_weights=weights, k=choose.randrange(6, 20))).capitalize()
            if choose.random() < 0.5:
                item = int(len(titles) * choose.random() ** 3)
                mentions[str(100_000 + item)] = titles[item]
                text += f" @{100_000 + item}"
            messages.append({"senderWorkerId": turn % 2, "text": text + choose.choice(".?!")})
        people = {"initiatorWorkerId": 0, "respondentWorkerId": 1}
        yield {"conversationId": str(number), **people, "movieMentions": mentions, "messages": messages}


@cache
def corpus_of(dialogues: int, language: str = "en") -> rw.Corpus:
    return rw.read_corpus(list(generated_records(dialogues, language)))


@cache
def stock(name: str) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, truncation_side="left", model_max_length=200)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def tagged(corpus: rw.Corpus) -> list[list[str]]:
    def write(turn: rw.Turn) -> str:
        text = plain_scripts.rewritten(turn, lambda entity_id: f"<entity>{corpus.catalog.name(entity_id)}</entity>")
        return ("User: " if turn.role == "user" else "System: ") + text

    return [list(map(write, dialogue.turns)) for dialogue in corpus]


def contexts(dialogues: list[list[str]]) -> list[str]:
    return ["<sep>".join(turns[: end + 1]) for turns in dialogues for end in range(len(turns))]


def write_lines(path: Path, records: Iterable[Any]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    return path


def seconds(job: Callable[..., Any], setup: Callable[[], Any] | None = None, runs: int = 3) -> float:
    """The best of some runs, or one run if it is long. `setup` is not timed; the job gets its result."""
    times: list[float] = []
    while len(times) < runs and sum(times) < 4:
        # The last run's objects go before the set-up, or the allocator would tidy up after them in timed code.
        arguments = result = None
        gc.collect()
        arguments = () if setup is None else (setup(),)
        started = time.perf_counter()
        result = job(*arguments)
        if hasattr(result, "__next__"):
            for _ in result:
                pass
        times.append(time.perf_counter() - started)
    return min(times)


class Table:
    def __init__(self) -> None:
        self.missed: list[str] = []

    def _row(self, name: str, text: str, met: bool) -> None:
        print(f"{name:58}{text}{'' if met else '  MISSED'}", flush=True)
        self.missed += [name] * (not met)

    def compare(self, name: str, ours: float, peer: float, target: float | None = 1) -> None:
        goal = "" if target is None else f" (target {target:g})"
        text = f"{ours * 1e3:10.1f} ms | peer {peer * 1e3:10.1f} ms {peer / ours:7.2f}x{goal}"
        self._row(name, text, target is None or peer / ours >= target)

    def at_most(self, name: str, value: float, limit: float | None, unit: str) -> None:
        goal = "" if limit is None else f" (at most {limit:g})"
        self._row(name, f"{value:10.3f} {unit}{goal}", limit is None or value <= limit)

    def at_least(self, name: str, value: float, limit: float, unit: str) -> None:
        self._row(name, f"{value:10.3f} {unit} (at least {limit:g})", value >= limit)

    def finish(self) -> None:
        print(f"missed: {'; '.join(self.missed)}" if self.missed else "every target met")
        sys.exit(bool(self.missed))
