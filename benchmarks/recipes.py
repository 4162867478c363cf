"""Each recipe, prepared and run for one epoch, beside a plain script for the same tensors.

Usage: python benchmarks/recipes.py [REDIAL.jsonl] [--only RECIPE ...]   (by default, generated dialogues)
Outputs are compared first, except words from NLTK, which differ a little by design. Exits 1 on a missed target.
"""

import argparse
import copy
import sys

import numpy as np
import plain_scripts
from harness import SMOL, Table, generated_records, seconds

import recwiz_tok as rw
from recwiz_tok.recipes import RECIPES

TARGETS = {"unicrs": 20, "redial": 20, "chat": 10, "kbrd": 10, "kgsf": 10}
EXACT_WITH_NLTK = {"entities", "rec_labels", "entity_vector", "entity_multi_hot"}


def time_recipe(name: str, corpus: rw.Corpus, table: Table) -> None:
    family, task = name.split("-")
    script, dialogues = getattr(plain_scripts, family), list(corpus)
    tok = rw.BaseTokenizer.from_recipe(name, corpus=corpus, tokenizers=SMOL if family == "chat" else None)

    for ours, theirs in zip(tok.prepare(corpus[:200]).batches(64), script(tok, dialogues[:200], task), strict=True):
        keys = theirs.keys() & EXACT_WITH_NLTK if family in ("kbrd", "kgsf") else theirs.keys() - {"dialogue", "target"}
        for key in keys:
            if not np.array_equal(ours[key], theirs[key]):
                sys.exit(f"{name}: {key} differs from the plain script's")

    def fresh() -> rw.BaseTokenizer:
        new = copy.deepcopy(tok)
        new.prepare([["User: Warm up.", "System: Yes."]])
        return new

    ours = seconds(lambda new: new.prepare(corpus).batches(64), fresh, 5)
    table.compare(name, ours, seconds(lambda: script(tok, dialogues, task)), TARGETS[family])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("redial", nargs="?")
    parser.add_argument("--only", nargs="+", default=[name for name in RECIPES if name != "chat-messages"])
    args = parser.parse_args()
    results, source = Table(), rw.read_corpus(args.redial or list(generated_records(1500)))
    for recipe in args.only:
        time_recipe(recipe, source, results)
    results.finish()
