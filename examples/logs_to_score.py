"""From a shop's logs to a score: fine-tune a chat model to choose among candidates, rank with it, and score that.

Usage: python examples/logs_to_score.py [LOGS CATALOG] [--model ID] [--steps N]
"""

import argparse
from itertools import islice

import torch
from transformers import AutoModelForCausalLM

import recwiz_tok as rw

shop = rw.sample_folder("shop")
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("logs", nargs="?", default=shop / "logs.jsonl")
parser.add_argument("catalog", nargs="?", default=shop / "catalog.csv")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=8)
args = parser.parse_args()

corpus = rw.read_corpus(args.logs, catalog=args.catalog)
train, test = corpus.split(0.8, 0.2, by="time")
tok = rw.BaseTokenizer.from_recipe(
    "chat-sft",
    catalog=corpus.catalog,
    tokenizers=args.model,
    items="marked",
    history=5,
    candidates=4,
    prompt_template="Bought before: {{ history | join(', ') or 'nothing' }}. In stock: {{ candidates | join(', ') }}.",
)
model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
rw.init_embeddings(model, tok)

optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
batches = tok.prepare(train, examples="recommend").batches(2, shuffle=True, seed=0, return_tensors="pt")
for batch in islice(batches, args.steps):
    model(**tok.model_inputs(batch)).loss.backward()
    optimizer.step()
    optimizer.zero_grad()

metrics = rw.RankingMetrics(corpus.catalog, ks=[1, 4])
for batch in tok.prepare(test, earlier=train, examples="recommend", for_generation=True).batches(4):
    metrics.update_ranked(rw.recommend(model, tok, batch, k=4, candidates=batch["candidates"]), batch["targets"])
for name, value in metrics.result().items():
    print(f"{name}: {value:.3f}")
