"""Each tool's result, saved alone or inside `BaseTokenizer`, and loaded by `AutoTokenizer`."""

import json
import os
import subprocess
import sys

import pytest
from support import GPT2
from transformers import AutoTokenizer

import recwiz_tok as rw
from recwiz_tok import StoreError, vocab

KINDS = ["words", "pieces", "fast pieces", "commands", "commands on gpt2", "replaced"]
OWN_CLASSES = ["pieces", "commands"]
TEXT = "I like <movie> [MASK] <|item|> a lot."


@pytest.fixture(scope="module")
def made(small_model, sample_texts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replaced")
    vocab.replace_last_token(GPT2, "<|item|>", folder)
    tokenizers = [
        vocab.word_tokenizer(sample_texts),
        vocab.from_sentencepiece(small_model()),
        vocab.from_sentencepiece(small_model(), fast=True),
        vocab.with_command_tokens(small_model(), add_block_symbols=True),
        vocab.with_command_tokens(GPT2),
        AutoTokenizer.from_pretrained(folder, pad_token="<|endoftext|>"),
    ]
    return dict(zip(KINDS, tokenizers, strict=True))


@pytest.mark.parametrize("kind", KINDS)
def test_auto_tokenizer_loads_it(kind, made, tmp_path):
    made[kind].save_pretrained(tmp_path)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    assert type(loaded) is type(made[kind])
    assert loaded(TEXT) == made[kind](TEXT)
    assert loaded.get_vocab() == made[kind].get_vocab()


@pytest.mark.parametrize("kind", KINDS)
def test_base_tokenizer_wraps_saves_and_loads_it(kind, made, tmp_path):
    inner = made[kind]
    wrapped = rw.BaseTokenizer(entity2id={"Up": 0}, tokenizers=inner)
    wrapped.save_pretrained(tmp_path)
    for tokenizer in (wrapped, AutoTokenizer.from_pretrained(tmp_path)):
        encoded = tokenizer("I like <entity>Up</entity> a lot", return_entity_spans=True)
        assert (encoded["input_ids"], encoded["entities"]) == (inner.encode("I like Up a lot"), [0])
        assert inner.decode(encoded["input_ids"][slice(*encoded["entity_spans"][0])]).strip() in ("Up", "__unk__")
        separator = inner.eos_token_id if inner.sep_token is None else inner.sep_token_id
        assert tokenizer("a<sep>b")["input_ids"].count(separator) == 1
        assert separator not in tokenizer(rw.escape(inner.decode([separator])))["input_ids"]


@pytest.mark.parametrize("kind", KINDS)
def test_prepared_rows_equal_string_calls(kind, made):
    tokenizer = rw.BaseTokenizer(entity2id={"Up": 0}, tokenizers=made[kind])
    turns = ["User: I don't know.", "System: try <entity>Up</entity>!"]
    row = tokenizer.prepare([turns], examples="dialogue")[0]
    assert list(row["input_ids"]) == tokenizer("<sep>".join(turns))["input_ids"]


FRESH_PROCESS = """
import json, sys
from transformers import AutoTokenizer

def attempt(folder, trust):
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust)
    except (ValueError, OSError):
        return None
    tokenizer.save_pretrained(folder + "-again")
    return tokenizer.encode(sys.argv[1])

print(json.dumps([[attempt(folder, trust) for folder in sys.argv[2:]] for trust in (False, True)]))
"""


def test_a_process_without_the_library_imported_gets_the_right_class_or_an_error(made, tmp_path):
    expected = {}
    for kind in OWN_CLASSES:
        for model_type in (None, "qwen2", "gpt2", "t5", "llama"):
            made[kind].save_pretrained(folder := tmp_path / f"{kind}_{model_type}")
            expected[folder.name] = made[kind].encode(TEXT)
            if model_type:
                (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    command = [sys.executable, "-c", FRESH_PROCESS, TEXT, *expected]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout) == [[None] * len(expected), list(expected.values())]
    for name in expected:
        files = (sorted(os.listdir(tmp_path / folder)) for folder in (f"{name}-again", name))
        assert next(files) == [file for file in next(files) if file != "config.json"]


@pytest.mark.parametrize("kind", OWN_CLASSES)
def test_saving_beside_a_plain_tokenizer_is_refused(kind, made, tmp_path):
    made["words"].save_pretrained(tmp_path)
    with pytest.raises(StoreError, match="would load in place"):
        made[kind].save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path).get_vocab() == made["words"].get_vocab()


def test_the_classes_are_listed_by_their_saved_names(made):
    assert dict(vocab.TOKENIZER_CLASSES) == {type(made[kind]).__name__: type(made[kind]) for kind in OWN_CLASSES}
