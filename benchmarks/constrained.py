"""One step of constrained beam search: CatalogLogitsProcessor against a dict trie behind `prefix_allowed_tokens_fn`.

Usage: python benchmarks/constrained.py [CATALOG]   (by default ReDial's films, under $RECWIZ_TEST_DATA)
"""

import os
import random
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import torch
from transformers import AutoTokenizer, PrefixConstrainedLogitsProcessor

from recwiz_tok import Catalog
from recwiz_tok.generation import CatalogLogitsProcessor

BATCH, BEAMS, STEPS, ROUNDS, TARGET = 16, 20, 8, 5, 5.0
Processor = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def dict_trie_processor(forms: list[list[int]], prompt_length: int, end: int) -> Processor:
    root: dict[int, Any] = {}
    for form in forms:
        node = root
        for token in form:
            node = node.setdefault(token, {})

    def allowed(_: int, sequence: torch.Tensor) -> list[int]:
        node = root
        for token in sequence[prompt_length:].tolist():
            node = node.get(token, {})
        return list(node) or [end]

    return PrefixConstrainedLogitsProcessor(allowed, BEAMS)


def seconds_per_step(processor: Processor, steps: list[torch.Tensor], scores: torch.Tensor) -> float:
    start = time.perf_counter()
    for sequences in steps:
        processor(sequences, scores)
    return (time.perf_counter() - start) / len(steps)


def main() -> int:
    if len(sys.argv) < 2 and "RECWIZ_TEST_DATA" not in os.environ:
        sys.exit(__doc__)
    path = sys.argv[1] if len(sys.argv) > 1 else f"{os.environ['RECWIZ_TEST_DATA']}/redial/movies_with_mentions.csv"
    catalog, tokenizer = Catalog.from_file(path), AutoTokenizer.from_pretrained("openai-community/gpt2")
    end, prompt = tokenizer.eos_token_id, tokenizer.encode("User: I liked Alien. What next? System: You should watch")
    titles = [f" {catalog.name(item).strip()}" for item in catalog.item_ids]
    forms = [[*form, end] for form in tokenizer(titles)["input_ids"]]
    ours, peer = CatalogLogitsProcessor(tokenizer, catalog), dict_trie_processor(forms, len(prompt), end)
    scores = torch.randn(BATCH * BEAMS, len(tokenizer), generator=torch.Generator().manual_seed(0)).log_softmax(1)

    our_times, peer_times = [], []
    for seed in range(ROUNDS):
        # Each round's beams spell new titles, so most of the trie that they visit has not been built yet.
        beams = random.Random(seed).choices(forms, k=BATCH * BEAMS)
        sequences = torch.tensor([prompt + (form + [end] * STEPS)[:STEPS] for form in beams])
        steps = [sequences[:, : len(prompt) + step] for step in range(STEPS)]
        our_times.append(seconds_per_step(ours, steps, scores))
        peer_times.append(seconds_per_step(peer, steps, scores))
    if not all(torch.equal(ours(sequences, scores), peer(sequences, scores)) for sequences in steps):
        sys.exit("the two processors give different scores")

    many = Catalog(f"{titles[i % len(titles)]} {i}" for i in range(100_000))
    start = time.perf_counter()
    CatalogLogitsProcessor(tokenizer, many)
    building = time.perf_counter() - start

    ratio = median(peer_times) / median(our_times)
    print(f"{len(titles):,} items, a batch of {BATCH}, {BEAMS} beams, {len(tokenizer):,} tokens; equal scores")
    print(f"CatalogLogitsProcessor    {median(our_times) * 1e3:7.1f} ms a step")
    print(f"prefix_allowed_tokens_fn  {median(peer_times) * 1e3:7.1f} ms a step")
    print(f"ratio                     {ratio:7.1f}x (target {TARGET:g}x)")
    print(f"building for {len(many):,} titles: {building:.1f} s")
    return int(ratio < TARGET)


if __name__ == "__main__":
    sys.exit(main())
