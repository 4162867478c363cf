import json
import os
import subprocess
import sys

import pytest
from support import GPT2, ROBERTA, SMOL, pretrained
from tokenizers import Tokenizer, models, processors
from transformers import AutoTokenizer

from recwiz_tok import InputError, StoreError
from recwiz_tok.vocab import replace_last_token, word_tokenizer

TOKEN = "<|item|>"
VOCAB = ["a", "b", "c", "ab", "bc", "cc", "abc", "<0x0", "A>", "<0x0A>", "<spare>"]
MERGES = [("a", "b"), ("b", "c"), ("c", "c"), ("ab", "c"), ("a", "bc"), ("<0x0", "A>")]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def read(folder, name):
    return json.loads((folder / name).read_bytes())


def make_folder(folder, *, as_strings=False, added=(), rows=None):
    tokenizer = Tokenizer(models.BPE({token: id for id, token in enumerate(VOCAB)}, MERGES))
    tokenizer.add_special_tokens(list(added))
    if added:
        tokenizer.post_processor = processors.TemplateProcessing(f"$A {added[0]}", special_tokens=[(added[0], 11)])
        tokenizer.enable_padding(pad_id=11, pad_token=added[0])
    folder.mkdir()
    tokenizer.model.save(str(folder))
    saved = json.loads(tokenizer.to_str())
    if as_strings:
        saved["model"]["merges"] = [" ".join(pair) for pair in MERGES]
    decoder = {str(entry["id"]): {"content": entry["content"], "special": True} for entry in saved["added_tokens"]}
    files = {
        "tokenizer.json": saved,
        "tokenizer_config.json": {"tokenizer_class": "TokenizersBackend", "added_tokens_decoder": decoder},
        "config.json": {"vocab_size": rows or len(VOCAB), "bos_token_id": 0, "eos_token_id": 11 if added else None},
        "generation_config.json": {"eos_token_id": [0, 11] if added else 0},
        "added_tokens.json": {token: id for id, token in enumerate(added, 11)},
        "weights.json": [1],
    }
    for name, value in files.items():
        (folder / name).write_text(json.dumps(value))
    return folder


def assert_files_agree(folder, token, id):
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    vocab, merges = models.BPE.read_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    model = json.loads(backend.to_str())["model"]
    assert (vocab, [list(pair) for pair in merges]) == (model["vocab"], model["merges"])
    loaded = AutoTokenizer.from_pretrained(folder)
    assert loaded.get_vocab() == backend.get_vocab()
    assert len(loaded) == backend.get_vocab_size() == read(folder, "config.json")["vocab_size"]
    assert loaded.encode(token, add_special_tokens=False) == backend.encode(token, add_special_tokens=False).ids == [id]
    assert id in loaded.all_special_ids
    return loaded


@pytest.mark.parametrize(("name", "id"), [(GPT2, 50255), (ROBERTA, 50259), (SMOL, 49151)])
def test_published_tokenizers(name, id, sample_texts, tmp_path):
    result = replace_last_token(name, TOKEN, tmp_path)
    assert (result.id, result.changed) == (id, True)
    old, new = AutoTokenizer.from_pretrained(name), assert_files_agree(tmp_path, TOKEN, id)
    assert new.get_vocab() == {TOKEN if token == result.removed else token: n for token, n in old.get_vocab().items()}
    assert set(new.all_special_tokens) == {*old.all_special_tokens, TOKEN}
    assert new.chat_template == old.chat_template
    assert new(sample_texts) == old(sample_texts)
    word = old.decode([id])
    assert id in old.encode(word)
    assert id not in new.encode(word)
    assert new.decode(new.encode(word), skip_special_tokens=True) == word

    before = contents(tmp_path)
    for source in (name, tmp_path):
        again = replace_last_token(source, TOKEN, tmp_path)
        assert (again.id, again.changed) == (id, False)
    assert contents(tmp_path) == before


def test_a_folder_saved_by_transformers_with_a_pad_token_past_the_end(tmp_path):
    pretrained(GPT2).save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "gpt2", "vocab_size": 50257}')
    replace_last_token(tmp_path, "<pad>", tmp_path)
    loaded = AutoTokenizer.from_pretrained(tmp_path)
    assert (len(loaded), loaded.pad_token_id, loaded.eos_token_id) == (50257, 50255, 50256)


def test_a_folder_with_only_vocab_and_merges(tmp_path):
    pretrained(GPT2).backend_tokenizer.model.save(str(tmp_path))
    (tmp_path / "config.json").write_text('{"model_type": "gpt2", "vocab_size": 50257}')
    replace_last_token(tmp_path, TOKEN, tmp_path)
    assert_files_agree(tmp_path, TOKEN, 50255)


@pytest.mark.parametrize("as_strings", [False, True])
def test_every_merge_that_makes_the_token_goes(as_strings, tmp_path):
    folder = make_folder(tmp_path / "t", as_strings=as_strings)
    before = contents(folder)
    assert replace_last_token(folder, TOKEN, folder)[:4] == (TOKEN, 6, "abc", 2)
    assert assert_files_agree(folder, TOKEN, 6).tokenize("abc") == ["ab", "c"]
    assert read(folder, "tokenizer.json")["model"]["merges"][0] == ("a b" if as_strings else ["a", "b"])
    assert [contents(folder)[name] for name in ("config.json", "weights.json")] == [before["config.json"], b"[1]"]
    assert replace_last_token(folder, "<second>", folder)[:3] == ("<second>", 5, "cc")
    assert TOKEN in assert_files_agree(folder, "<second>", 5).all_special_tokens


def test_the_id_is_below_the_embedding_table(tmp_path):
    assert replace_last_token(make_folder(tmp_path / "t", rows=6), TOKEN, tmp_path / "out").removed == "cc"


def test_a_token_just_past_the_end_moves(tmp_path):
    out = tmp_path / "out"
    replace_last_token(make_folder(tmp_path / "t", added=[TOKEN]), TOKEN, out)
    loaded = assert_files_agree(out, TOKEN, 6)
    assert (loaded.encode("a"), loaded.pad_token_id) == ([0, 6], 6)
    assert read(out, "tokenizer.json")["padding"]["pad_id"] == 6
    assert read(out, "config.json") == {"vocab_size": 11, "bos_token_id": 0, "eos_token_id": 6}
    assert read(out, "generation_config.json") == {"eos_token_id": [0, 6]}
    assert read(out, "added_tokens.json") == {}
    assert list(read(out, "tokenizer_config.json")["added_tokens_decoder"]) == ["6"]


def test_an_entry_that_text_never_reaches_becomes_special_where_it_is(tmp_path):
    folder = make_folder(tmp_path / "t")
    assert replace_last_token(folder, "<spare>", folder)[:4] == ("<spare>", 10, None, 0)
    assert_files_agree(folder, "<spare>", 10)


def test_a_dry_run_reports_the_same_and_writes_nothing(tmp_path):
    folder = make_folder(tmp_path / "t")
    planned = replace_last_token(folder, TOKEN, tmp_path / "out", dry_run=True)
    assert os.listdir(tmp_path) == ["t"]
    assert replace_last_token(folder, TOKEN, tmp_path / "out") == planned


def test_a_link_is_replaced_and_its_target_kept(tmp_path):
    folder, links = make_folder(tmp_path / "t"), tmp_path / "links"
    before = contents(folder)
    links.mkdir()
    for name in before:
        (links / name).symlink_to(folder / name)
    replace_last_token(links, TOKEN, links)
    assert_files_agree(links, TOKEN, 6)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("token", "options", "overwrite", "message"),
    [
        ("ab", {}, {}, "ordinary token"),
        ("", {}, {}, "printable"),
        (TOKEN, {"rows": 5}, {}, "no token below 5"),
        (TOKEN, {"added": [TOKEN, "<later>"]}, {}, "would renumber '<later>'"),
        (TOKEN, {}, {"config.json": "{"}, "config.json"),
        (TOKEN, {}, {"config.json": '{"vocab_size": "9"}'}, "not an integer"),
        (TOKEN, {}, {"tokenizer.json": "{}"}, "not a tokenizer"),
        (TOKEN, {}, {"tokenizer.model": "x"}, "would keep the old token"),
    ],
)
def test_a_refusal_leaves_the_files(token, options, overwrite, message, tmp_path):
    folder = make_folder(tmp_path / "t", **options)
    for name, text in overwrite.items():
        (folder / name).write_text(text)
    before = contents(folder)
    with pytest.raises(InputError, match=message):
        replace_last_token(folder, token, folder)
    assert contents(folder) == before


def test_other_tokenizers_are_refused_as_source_and_as_output(tmp_path):
    word_tokenizer(["a b"]).save_pretrained(tmp_path / "words")
    with pytest.raises(InputError, match="not a BPE"):
        replace_last_token(tmp_path / "words", TOKEN, tmp_path / "out")
    with pytest.raises(InputError, match="belongs to another tokenizer"):
        replace_last_token(make_folder(tmp_path / "t"), TOKEN, tmp_path / "words")


@pytest.mark.parametrize("name", ["tokenizer_config.json", "merges.txt", "vocab.json", "tokenizer.json"])
@pytest.mark.parametrize(("failure", "raised"), [(OSError, StoreError), (KeyboardInterrupt, KeyboardInterrupt)])
def test_a_failure_at_any_rename_leaves_the_files(name, failure, raised, monkeypatch, tmp_path):
    folder, replace = make_folder(tmp_path / "t"), os.replace
    before = contents(folder)

    def fail(source, target):
        if target == folder / name:
            raise failure
        replace(source, target)

    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises(raised):
        replace_last_token(folder, TOKEN, folder)
    assert contents(folder) == before


def test_a_run_killed_between_renames_is_finished_by_the_next(tmp_path):
    folder = make_folder(tmp_path / "t", added=[TOKEN])
    script = f"""
import os, pathlib
from recwiz_tok.vocab import replace_last_token
replace = os.replace
os.replace = lambda a, b: os._exit(9) if b == pathlib.Path("t/vocab.json") else replace(a, b)
replace_last_token("t", {TOKEN!r}, "t")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert replace_last_token(folder, TOKEN, folder).files == ("vocab.json", "tokenizer.json")
    assert_files_agree(folder, TOKEN, 6)
