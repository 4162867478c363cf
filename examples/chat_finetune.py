"""Fine-tune a chat model for a few steps, with the loss on the assistant's words alone.

Usage: python examples/chat_finetune.py [DIALOGUES] [--model ID] [--steps N] [--out FOLDER]
"""

import argparse

import torch
from transformers import AutoModelForCausalLM

import recwiz_tok as rw

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("dialogues", nargs="?", default=rw.sample_folder())
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--steps", type=int, default=6)
parser.add_argument("--out", help="where to save the model and its tokenizer")
args = parser.parse_args()

train, held_out = rw.read_corpus(args.dialogues).split(0.9, 0.1)
tok = rw.BaseTokenizer.from_recipe("chat-sft", catalog=train.catalog, tokenizers=args.model, model_max_length=192)
model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
check = next(tok.prepare(held_out).batches(4, return_tensors="pt"))


@torch.no_grad()
def report(when: str) -> None:
    print(f"held-out loss {when}: {model(**check).loss.item():.4f}")


report("before")
for _, batch in zip(
    range(args.steps), tok.prepare(train).batches(2, shuffle=True, seed=0, return_tensors="pt"), strict=False
):
    model(**batch).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
report("after")

if args.out:
    model.save_pretrained(args.out)
    tok.save_pretrained(args.out)
