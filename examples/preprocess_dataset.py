"""Split dialogues, and write each split as a store and as Parquet, beside the tokenizer that made them.

Usage: python examples/preprocess_dataset.py OUT [DIALOGUES]
"""

import sys
from pathlib import Path

import recwiz_tok as rw

out = Path(sys.argv[1])
corpus = rw.read_corpus(sys.argv[2] if sys.argv[2:] else rw.sample_folder())
splits = dict(zip(("train", "valid", "test"), corpus.split(0.8, 0.1, 0.1, seed=0), strict=True))
# The word list comes from the training split alone.
tok = rw.BaseTokenizer.from_recipe("kbrd-gen", corpus=splits["train"])
for name, split in splits.items():
    data = tok.prepare(split)
    data.save(out / name)
    data.to_parquet(out / f"{name}.parquet")
    print(f"{name}: {len(data)} examples from {len(split)} dialogues")
tok.save_pretrained(out)
