"""The whole command on one and ten million generated turns, and on Chinese, beside a `datasets.map(num_proc=2)` script.

Usage: python benchmarks/scale.py [--turns N]   (it needs 10 GB of free disk and about a quarter of an hour)
Memory is the peak, over all the command's processes together, of what is not a mapped file. Linux only.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from harness import COMMAND, TURNS_A_DIALOGUE, Table, generated_records, seconds, write_lines

RULE = ["--examples", "every-turn"]


def run_peer(source: str, tokenizer: str, out: str) -> None:
    """The same examples by the usual script. It is given the catalogue, which the command has to derive."""
    import datasets

    import recwiz_tok as rw

    tok = rw.BaseTokenizer.from_pretrained(tokenizer)
    streams, ids = dict(zip(("context", "prompt"), tok.tokenizers, strict=True)), tok.catalog.outside_ids["redial"]

    def encode(batch: dict[str, list[str]]) -> dict[str, Any]:
        contexts, entities = [], []
        for record in map(json.loads, batch["text"]):
            turns, mentioned = [], []
            for message in record["messages"]:
                mentioned += [ids[key] for key in re.findall(r"@(\d+)", message["text"])]
                text = re.sub(
                    r"@(\d+)", lambda match, titles=record["movieMentions"]: titles[match[1]], message["text"]
                )
                turns.append(("System: " if message["senderWorkerId"] else "User: ") + text + "<sep>")
                contexts.append("".join(turns))
                entities.append(list(dict.fromkeys(mentioned))[-32:])
        out = {"entities": entities}
        for name, own in streams.items():
            texts = contexts if name == "context" else [text.removesuffix("<sep>") for text in contexts]
            encoded = own([text.replace("<sep>", own.eos_token) for text in texts], truncation=True)
            out |= {f"{name}_{key}": rows for key, rows in encoded.items()}
        return out

    datasets.disable_progress_bars()
    lines = datasets.Dataset.from_text(source, cache_dir=f"{out}-cache")
    lines.map(encode, batched=True, batch_size=100, num_proc=2, remove_columns="text").save_to_disk(out)


def measure(arguments: list[Any]) -> tuple[float, float]:
    """Seconds and peak GB."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error):
            sizes = [member.memory_info() for member in (process, *process.children(True))]
            peak = max(peak, sum(size.rss - size.shared for size in sizes))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.1):
                sys.exit(f"{arguments} failed")
            return time.perf_counter() - started, peak / 1e9


def bytes_in(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def main(turns: int) -> None:
    import datasets

    import recwiz_tok as rw

    table, times = Table(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, size in (("small", turns), ("large", 10 * turns)):
            source = write_lines(folder / f"{name}.jsonl", generated_records(size // TURNS_A_DIALOGUE))
            took, memory = measure([*COMMAND, "prepare", source, "--recipe", "unicrs-rec", *RULE, "-o", folder / name])
            table.at_most(f"{size:,} turns: time", took, None, "s")
            table.at_most(f"{size:,} turns: peak memory", memory, 1.5, "GB")
            table.at_most(f"{size:,} turns: the store", bytes_in(folder / name) / 1e9, None, "GB")
            times.append(took)
        # Chinese has no spaces, so nearly every "word" is new to the encoder's cache.
        source = write_lines(folder / "chinese.jsonl", generated_records(3 * turns // TURNS_A_DIALOGUE, "zh"))
        took, memory = measure([*COMMAND, "prepare", source, "--recipe", "unicrs-rec", *RULE, "-o", folder / "chinese"])
        table.at_most(f"{3 * turns:,} turns of Chinese: time", took, None, "s")
        table.at_most(f"{3 * turns:,} turns of Chinese: peak memory", memory, 1.5, "GB")
        table.at_most("growth in time for ten times the turns", times[1] / times[0], 11, "x")
        table.at_most(
            "opening the larger store, and one example",
            seconds(lambda: rw.load_prepared(folder / "large")[-1], runs=1),
            1,
            "s",
        )
        large = rw.load_prepared(folder / "large")
        table.at_most(
            "a shuffled epoch of the larger store", seconds(lambda: large.batches(64, shuffle=True), runs=1), None, "s"
        )

        peer = measure([sys.executable, __file__, "--peer", folder / "small.jsonl", folder / "small", folder / "peer"])[
            0
        ]
        ours, theirs = rw.load_prepared(folder / "small"), datasets.load_from_disk(folder / "peer")
        if len(ours) != len(theirs) or any(ours[row] != theirs[row] for row in range(0, len(ours), 997)):
            sys.exit("the two ways give different examples")
        table.compare(f"{turns:,} turns beside datasets.map", times[0], peer, 30)
        table.at_least("the store is smaller by", bytes_in(folder / "peer") / bytes_in(folder / "small"), 5, "x")
    table.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1_000_000, help="the smaller size")
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    run_peer(*args.peer) if args.peer else main(args.turns)
