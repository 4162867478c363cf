"""reward, recommend, grammar and score, each beside a plain script that gives the same result.

Usage: python benchmarks/serving.py [--sizes]   With --sizes, it finds how large a catalogue each grammar engine takes.
"""

import json
import math
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import llguidance
import llguidance.hf
import torch
import wordfreq
import xgrammar
from harness import COMMAND, SMOL, Table, seconds, stock, write_lines
from transformers import AutoModelForCausalLM

import recwiz_tok as rw

PLAIN_SCORE = """
import json, re, sys
ids = {name: n for n, name in enumerate(open(sys.argv[2], encoding="utf-8").read().splitlines())}
rows = [json.loads(line) for line in open(sys.argv[1], encoding="utf-8")]
lists = [[ids.get(re.sub(r"^\\d+\\. ", "", line)) for line in row["answer"].splitlines()] for row in rows]
hits = [ids[target] in ranked[:10] for row, ranked in zip(rows, lists) for target in row["targets"]]
print(json.dumps({"recall@10": sum(hits) / len(hits)}))
"""


def titles(count: int) -> list[str]:
    """Of one to five words and a year, as films' are."""
    choose, words, found = random.Random(0), wordfreq.top_n_list("en", 20_000), dict[str, None]()
    while len(found) < count:
        found[f"{' '.join(choose.choices(words, k=choose.randint(1, 5))).title()} ({choose.randint(1930, 2020)})"] = (
            None
        )
    return list(found)


def tokenizer_of(names: list[str], **options: Any) -> Any:
    return rw.BaseTokenizer.from_recipe("chat-prompt", catalog=rw.Catalog(names), tokenizers=stock(SMOL), **options)


def same(ours: Any, theirs: Any) -> None:
    if ours != theirs:
        sys.exit(f"the results differ: {ours!r:.200} and {theirs!r:.200}")


def answers(table: Table, names: list[str]) -> None:
    """The plain script reads only exact titles in one layout, so these answers have no others."""
    choose, ids = random.Random(0), {name: number for number, name in enumerate(names)}
    lists = [choose.sample(range(len(names)), 20) for _ in range(5000)]
    texts = ["\n".join(f"{n}. {names[item]}" for n, item in enumerate(row, 1)) for row in lists]
    targets, reward = [[choose.choice(row)] for row in lists], rw.reward(tokenizer_of(names), "ndcg@10")

    def plain() -> list[float]:
        tops = ([ids.get(line.partition(". ")[2]) for line in text.splitlines()[:10]] for text in texts)
        return [1 / math.log2(top.index(t) + 2) if t in top else 0.0 for top, (t,) in zip(tops, targets, strict=True)]

    same(*([round(value, 9) for value in values] for values in (reward(texts, targets), plain())))
    table.compare("reward, 5,000 lists of 20", seconds(lambda: reward(texts, targets)), seconds(plain), None)
    with tempfile.TemporaryDirectory() as folder:
        lines = ({"answer": text, "targets": [names[t]]} for text, (t,) in zip(texts, targets, strict=True))
        path, catalog = write_lines(Path(folder, "answers.jsonl"), lines), Path(folder, "titles.txt")
        catalog.write_text("\n".join(names), "utf-8")
        commands = (
            [*COMMAND, "score", path, "--catalog", catalog, "--json"],
            [sys.executable, "-c", PLAIN_SCORE, path, catalog],
        )
        same(*(json.loads(subprocess.check_output(command))["recall@10"] for command in commands))
        table.compare("score, the same", *(seconds(lambda c=c: subprocess.check_output(c)) for c in commands), None)


def recommending(table: Table, names: list[str]) -> None:
    tok, model = tokenizer_of(names), AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    batch = tok.encode_dialogue([f"User: I liked {', '.join(names[:20])}. What next?"], return_tensors="pt")
    end, width = tok.eos_token_id, batch["input_ids"].shape[1]
    forms = {(*form, end): item for item, form in enumerate(stock(SMOL)(names)["input_ids"])}
    following: dict[tuple[int, ...], set[int]] = {}
    for form in forms:
        for length, token in enumerate(form):
            following.setdefault(form[:length], set()).add(token)

    def plain() -> list[list[int]]:
        rows = model.generate(
            **tok.model_inputs(batch),
            prefix_allowed_tokens_fn=lambda _, ids: list(following.get(tuple(ids[width:].tolist()), [end])),
            max_new_tokens=max(map(len, forms)),
            num_beams=10,
            num_return_sequences=10,
            length_penalty=0.0,
        )
        return [[forms[tuple(row[: row.index(end) + 1])] for row in rows[:, width:].tolist()]]

    same(rw.recommend(model, tok, batch), plain())
    table.compare(
        f"recommend, a prompt of {width} tokens", seconds(lambda: rw.recommend(model, tok, batch)), seconds(plain)
    )


def flat_grammar(names: list[str]) -> str:
    return "root ::= " + " | ".join(json.dumps(name, ensure_ascii=False) for name in names)


def xgrammar_accepts(gbnf: str, answers: list[list[int]]) -> bool:
    compiled = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(stock(SMOL))).compile_grammar(gbnf)
    matchers = [xgrammar.GrammarMatcher(compiled) for _ in answers]
    return all(all(map(matcher.accept_token, ids)) for matcher, ids in zip(matchers, answers, strict=True))


def llguidance_accepts(gbnf: str, answers: list[list[int]]) -> bool:
    """With a mask at each step, as a server asks for, since that has limits of its own."""
    tokens = llguidance.hf.from_tokenizer(stock(SMOL))
    start = llguidance.LLMatcher(tokens, llguidance.grammar_from("grammar", gbnf), log_level=0)
    matchers = [start.deep_copy() for _ in answers]
    steps = ((matcher, token) for matcher, ids in zip(matchers, answers, strict=True) for token in ids)
    return all(matcher.compute_bitmask() and matcher.consume_token(token) for matcher, token in steps)


def some_answers(names: list[str]) -> list[list[int]]:
    return stock(SMOL)([name + stock(SMOL).eos_token for name in names[:: len(names) // 20]])["input_ids"]


def grammars(table: Table, names: list[str]) -> None:
    tok, answers = tokenizer_of(names), some_answers(names)
    makers = (lambda: rw.grammar(tok), lambda: flat_grammar(names))
    times = [seconds(lambda make=make: same(xgrammar_accepts(make(), answers), True)) for make in makers]
    table.compare(f"grammar of {len(names):,}, written and compiled by xgrammar", *times)


def sizes() -> None:
    for count in (1000, 3000, 10_000, 20_000, 30_000, 50_000, 100_000, 200_000):
        names = titles(count)
        gbnf, answers = rw.grammar(tokenizer_of(names)), some_answers(names)
        print(
            f"{count:7,} titles, {len(gbnf):9,} characters: llguidance {llguidance_accepts(gbnf, answers)}"
            f" (as a flat list {llguidance_accepts(flat_grammar(names), answers)}),"
            f" xgrammar {xgrammar_accepts(gbnf, answers) if count <= 100_000 else 'not tried'}",
            flush=True,
        )


if __name__ == "__main__":
    if "--sizes" in sys.argv:
        sys.exit(sizes())
    results, catalogue = Table(), titles(10_000)
    answers(results, catalogue)
    recommending(results, catalogue)
    grammars(results, catalogue[:3000])
    results.finish()
