"""What many test files share."""

import copy
import json
import random
import re
import subprocess
import sys
import textwrap
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

GPT2, ROBERTA = "openai-community/gpt2", "FacebookAI/roberta-base"
BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
XLMR, SMOL = "FacebookAI/xlm-roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def pretrained(name):
    """A hub tokenizer that can pad. It is shared: copy it before changing it."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    if tokenizer.pad_token is None:
        tokenizer.add_special_tokens({"pad_token": "<pad>"})
    return tokenizer


SIX = [GPT2, ROBERTA, BERT, T5, XLMR, SMOL]
ENTITIES = {"Up (2009)": 0, "Amélie (2001)": 1, "It": 2, "a < b": 3, "two\nlines": 4, "千与千寻": 7}
PAD = 8


def plain_text(text, tokenizer):
    """The reference: what a tagged string becomes for one tokenizer, and its entity ids."""
    ids = []

    def untag(match):
        name = match[1].strip(" ")
        ids.extend([ENTITIES[name]] if name in ENTITIES else [])
        return name

    text = re.sub("<entity>(.*?)</entity>", untag, text, flags=re.DOTALL)
    text = text.replace("<bos>", tokenizer.cls_token or "")
    text = text.replace("<sep>", tokenizer.sep_token or tokenizer.eos_token or "\n")
    return text.replace("<eos>", tokenizer.eos_token or " "), ids


def sample_corpus():
    import recwiz_tok as rw

    return rw.read_corpus(rw.sample_folder() / "dialogues.jsonl")


def as_lists(batch):
    return {
        key: as_lists(value) if hasattr(value, "items") else value.tolist() if hasattr(value, "tolist") else value
        for key, value in batch.items()
    }


def run_python(code, *args, **options):
    """Run code in a fresh interpreter, and give what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, args)], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def write_dialogues(path, count):
    """Chat JSON lines over the sample's titles, no two alike."""
    choose, titles = random.Random(0), sample_corpus().catalog.names

    def message(turn):
        words, title = f"maybe {choose.random()} ", choose.choice(titles)
        mention = {"start": len(words), "end": len(words + title), "name": title}
        return {"role": ["user", "assistant"][turn % 2], "content": words + title, "mentions": [mention]}

    path.write_text("".join(json.dumps({"messages": list(map(message, range(4)))}) + "\n" for _ in range(count)))
    return path


def with_template(template, name=SMOL):
    tokenizer = copy.deepcopy(pretrained(name))
    tokenizer.chat_template = template
    return tokenizer


def shop_corpus():
    import recwiz_tok as rw

    shop = rw.sample_folder("shop")
    return rw.read_corpus(shop / "logs.jsonl", catalog=shop / "catalog.csv")


def stock_template(name):
    """One of the templates that TRL ships."""
    return (Path(find_spec("trl").origin).parent / f"chat_templates/{name}.jinja").read_text("utf-8")


def with_stock_template(name):
    """A small byte-level tokenizer that has the template's markers as tokens."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import TokenizersBackend

    template = stock_template(name)
    backend = Tokenizer(models.BPE({byte: n for n, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens(sorted(set(re.findall(r"<[|｜/]?[\w▁/]{2,}[|｜]?>|\[/?[A-Z_]{3,}\]", template))))
    return TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template)


def learnt_runs(tok, row):
    return [tok.decode(list(run)) for learnt, run in groupby(row["labels"], lambda label: label >= 0) if learnt]
