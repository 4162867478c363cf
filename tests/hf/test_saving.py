"""Saving, loading and AutoTokenizer."""

import copy
import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import transformers
from support import BERT, ENTITIES, GPT2, ROBERTA, T5, pretrained, run_python
from tokenizers import normalizers

import recwiz_tok as rw
from recwiz_tok.pipeline import saved

TEXTS = ["User: I LIKED <entity>Up (2009)</entity> zorblax<sep>System: " + "so " * 20, "hi"]
CALL = {"padding": True, "truncation": True}
CONFIGS = ["gpt2", "bert", "llama", "qwen2", "mistral", None]


@pytest.fixture(scope="module")
def tok():
    catalog = rw.Catalog(
        ["Up (2009)", "Twin", "Twin"], [4, 9, 2], aliases={4: ["Up"]}, items=[4], outside_ids={"imdb": {"tt1": 4}}
    )
    tok = rw.BaseTokenizer(
        catalog=catalog, tokenizers={"a": pretrained(ROBERTA), "b": pretrained(BERT)}, max_entities=5
    )
    first = tok.tokenizers[0]
    first.add_tokens(["zorblax"])
    first.backend_tokenizer.normalizer = normalizers.Lowercase()
    first.padding_side, first.truncation_side, first.model_max_length = "left", "left", 32
    first.chat_template = {"default": "{{ messages }}", "other": "x"}
    return tok


@pytest.fixture(scope="module")
def original(tok, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    tok.save_pretrained(folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def test_everything_comes_back(tok, folder):
    loaded = rw.BaseTokenizer.from_pretrained(folder.parent, subfolder="copy")
    assert loaded(TEXTS, **CALL) == tok(TEXTS, **CALL) and loaded.catalog == tok.catalog
    assert (loaded.chat_template, loaded.max_entities, loaded.id2entity[2]) == (tok.chat_template, 5, "Twin")
    assert json.loads((folder / "tokenizer_kwargs.json").read_text()) == tok.get_init_kwargs()
    loaded.save_pretrained(folder)
    assert rw.BaseTokenizer.from_pretrained(folder)(TEXTS, **CALL) == tok(TEXTS, **CALL)
    assert not any(str(folder).encode() in path.read_bytes() for path in folder.rglob("*.json"))


def test_the_callers_arguments_win(folder):
    loaded = rw.BaseTokenizer.from_pretrained(folder, pad_entity_id=50, max_entities=1, padding_side="right")
    assert (loaded.pad_entity_id, loaded.max_entities, loaded.padding_side, loaded.catalog.aliases) == (
        50,
        1,
        "right",
        {4: ["Up"]},
    )
    loaded = rw.BaseTokenizer.from_pretrained(folder, entity2id={"X": 10}, tokenizers=pretrained(T5))
    assert (
        dict(loaded("<entity>X</entity>")) == {**pretrained(T5)("X"), "entities": [10]} and loaded.pad_entity_id == 11
    )


def test_an_edited_kwargs_file_is_obeyed(folder):
    (folder / "tokenizer_kwargs.json").write_text('{"entity2id": {"New": 1}}')
    assert rw.BaseTokenizer.from_pretrained(folder).entity2id == {"New": 1}


@pytest.mark.parametrize("kwargs", [{"entity2id": {"It": 2}, "pad_entity_id": 3}, {"id2entity": {"2": "It"}}])
def test_a_recwizard_folder(kwargs, tmp_path):
    (tmp_path / "tokenizer_kwargs.json").write_text(json.dumps(kwargs))
    loaded = rw.BaseTokenizer.from_pretrained(tmp_path, tokenizers=pretrained(GPT2))
    assert loaded(["<entity>It</entity>", "a"], padding=True)["entities"] == [[2], [3]] and loaded.id2entity == {
        2: "It"
    }


def test_slow_and_nested_tokenizers(tok, tmp_path):
    outer = rw.BaseTokenizer(ENTITIES, tokenizers=[transformers.ByT5Tokenizer(), tok])
    outer.save_pretrained(tmp_path)
    assert rw.BaseTokenizer.from_pretrained(tmp_path)(TEXTS, **CALL) == outer(TEXTS, **CALL)


def test_saving_leaves_a_model_alone_and_nothing_stale(tok, tmp_path):
    pretrained(GPT2).save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").write_text("weights")
    rw.BaseTokenizer(ENTITIES, tokenizers=[pretrained(T5)] * 3).save_pretrained(tmp_path)
    written = tok.save_pretrained(tmp_path)
    assert {str(path) for path in tmp_path.rglob("*") if path.is_file()} == {
        *written,
        str(tmp_path / "model.safetensors"),
    }
    rw.BaseTokenizer({"Other": 0}).save_pretrained(tmp_path, filename_prefix="x")
    assert rw.BaseTokenizer.from_pretrained(tmp_path, filename_prefix="x").entity2id == {"Other": 0}
    assert rw.BaseTokenizer.from_pretrained(tmp_path).catalog == tok.catalog
    assert tok.save_vocabulary(tmp_path, "y") == (str(tmp_path / "y-tokenizer_kwargs.json"),)


def test_a_save_cut_short_anywhere_leaves_the_old_or_the_new(tmp_path, monkeypatch):
    old = rw.BaseTokenizer({"Old": 0}, tokenizers=pretrained(BERT), chat_template="old")
    new = rw.BaseTokenizer({"New": 5}, tokenizers=transformers.ByT5Tokenizer(), max_entities=3, chat_template="new")
    replace, outcomes = os.replace, []
    for failing in range(6):
        old.save_pretrained(tmp_path)
        steps = iter(range(99))

        def until_the_disk_is_full(source, target, steps=steps, failing=failing):
            if next(steps) >= failing:
                raise OSError(28, "No space left on device")
            replace(source, target)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", until_the_disk_is_full)
            try:
                new.save_pretrained(tmp_path)
            except rw.StoreError as error:
                assert "No space left" in str(error)
        loaded = rw.BaseTokenizer.from_pretrained(tmp_path)
        outcomes.append((loaded.entity2id, loaded.max_entities, len(loaded), loaded.chat_template))
    assert outcomes == [({"Old": 0}, None, len(old), "old")] * 2 + [({"New": 5}, 3, len(new), "new")] * 4


def test_saves_and_loads_at_once_see_only_whole_tokenizers(tmp_path):
    tokenizers = [rw.BaseTokenizer({f"Film {n}": n}, max_entities=n) for n in range(4)]
    tokenizers[0].save_pretrained(tmp_path)

    def save_and_load(tokenizer):
        tokenizer.save_pretrained(tmp_path)
        loaded = rw.BaseTokenizer.from_pretrained(tmp_path)
        assert loaded.entity2id == {f"Film {loaded.max_entities}": loaded.max_entities}

    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            list(pool.map(save_and_load, tokenizers))
            assert len(list(tmp_path.iterdir())) == 4


def test_a_load_that_a_save_overtakes_starts_again(tmp_path, monkeypatch):
    rw.BaseTokenizer({"Old": 0}).save_pretrained(tmp_path)
    read_manifest, waiting = saved.read_manifest, [rw.BaseTokenizer({"New": 0})]

    def then_a_save(*args):
        manifest = read_manifest(*args)
        while waiting:
            waiting.pop().save_pretrained(tmp_path)
        return manifest

    monkeypatch.setattr(saved, "read_manifest", then_a_save)
    assert rw.BaseTokenizer.from_pretrained(tmp_path).entity2id == {"New": 0}


def test_a_save_clears_what_a_killed_one_left(tmp_path):
    (tmp_path / ".recwiz-abc.partial/parts").mkdir(parents=True)
    for name in (".tokenizer_config.json.0a1b2c3d.partial", ".recwiz.lock", ".mine.partial"):
        (tmp_path / name).touch()
    rw.BaseTokenizer().save_pretrained(tmp_path)
    assert [path.name for path in tmp_path.glob(".*")] == [".mine.partial"]


def test_a_missing_or_damaged_file_is_named(folder):
    for path in list(folder.rglob("*.json")):
        content = path.read_bytes()
        for damage in (path.unlink, lambda path=path, content=content: path.write_bytes(content[: len(content) // 2])):
            damage()
            with pytest.raises(rw.StoreError, match=path.name):
                rw.BaseTokenizer.from_pretrained(folder)
        path.write_bytes(content)
    with pytest.raises(rw.StoreError, match="is not a folder"):
        rw.BaseTokenizer.from_pretrained(folder / "absent")


def edit_manifest(folder, **changes):
    config = json.loads((folder / "tokenizer_config.json").read_text())
    config["recwiz_tok"] |= changes
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def test_a_newer_format_is_refused(folder):
    edit_manifest(folder, version=3)
    with pytest.raises(rw.StoreError, match=r"tokenizer_config\.json has format version 3"):
        rw.BaseTokenizer.from_pretrained(folder)


def test_a_fuzzed_config_gives_only_our_errors(tmp_path):
    rw.BaseTokenizer(ENTITIES, tokenizers=transformers.ByT5Tokenizer()).save_pretrained(tmp_path)
    path, choose, refused = tmp_path / "tokenizer_config.json", random.Random(0), 0
    content = path.read_bytes()
    for _ in range(150):
        changed = bytearray(content)
        changed[choose.randrange(len(changed))] = choose.choice(b'0a"[{,\xff/')
        path.write_bytes(changed)
        try:
            rw.BaseTokenizer.from_pretrained(tmp_path)
        except rw.RecwizError:
            refused += 1
    assert refused > 75


def test_a_named_class_is_imported_only_if_trusted(folder, tmp_path, monkeypatch):
    source = "import recwiz_tok\nopen(__file__ + '.ran', 'w').close()\nclass Mine(recwiz_tok.BaseTokenizer): pass"
    (tmp_path / "someones_module.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    edit_manifest(folder, tokenizer_class=["someones_module", "Mine"])
    for loader in (rw.BaseTokenizer, transformers.AutoTokenizer):
        with pytest.raises(rw.StoreError, match="import that class first"):
            loader.from_pretrained(folder)
    assert not (tmp_path / "someones_module.py.ran").exists()
    assert type(rw.BaseTokenizer.from_pretrained(folder, trust_remote_code=True)).__name__ == "Mine"


@pytest.fixture(scope="module")
def model_folders(original, tmp_path_factory):
    folders = []
    for kind in CONFIGS:
        folders.append(shutil.copytree(original, tmp_path_factory.mktemp("models") / "model"))
        if kind:
            transformers.AutoConfig.for_model(kind).save_pretrained(folders[-1])
        # As if another tool had put it there later.
        copy.copy(pretrained(GPT2).backend_tokenizer).save(str(folders[-1] / "tokenizer.json"))
    return folders


@pytest.mark.parametrize(
    "imports, options",
    [
        ("import recwiz_tok; assert 'numpy' not in sys.modules; from transformers import AutoTokenizer", {}),
        ("from transformers import AutoTokenizer; import recwiz_tok", {}),
        ("from transformers import AutoTokenizer", {"trust_remote_code": True}),
    ],
)
def test_auto_tokenizer_in_a_fresh_process(tok, model_folders, imports, options, tmp_path):
    printed = run_python(
        f"""
        import json, sys
        {imports}
        for folder in sys.argv[1:]:
            tok = AutoTokenizer.from_pretrained(folder, **{options})
            tok.save_pretrained({str(tmp_path / "again")!r})
            again = AutoTokenizer.from_pretrained({str(tmp_path / "again")!r})
            print(json.dumps([type(tok).__name__, dict(tok({TEXTS}, **{CALL})), dict(again({TEXTS}, **{CALL}))]))
        """,
        *model_folders,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_MODULES_CACHE": str(tmp_path / "modules")},
    )
    expected = ["BaseTokenizer", dict(tok(TEXTS, **CALL)), dict(tok(TEXTS, **CALL))]
    assert list(map(json.loads, printed.splitlines())) == [expected] * len(CONFIGS)


def test_without_the_import_or_trust_nothing_else_is_returned(model_folders):
    run_python(
        """
        import sys, pytest
        from transformers import AutoTokenizer
        for folder in sys.argv[1:]:
            with pytest.raises((ValueError, OSError)):
                AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        assert "recwiz_tok" not in sys.modules
        """,
        *model_folders,
    )


def test_load_from_dataset(tmp_path):
    assert len(rw.BaseTokenizer.load_from_dataset("sample").entity2id) == 60
    (tmp_path / "entity2id.json").write_text('\ufeff{"It": "4"}', "utf-8")
    assert rw.BaseTokenizer.load_from_dataset(tmp_path, tokenizers=pretrained(GPT2))("<entity>It</entity>")[
        "entities"
    ] == [4]


def test_torch_loads_only_when_tensors_are_asked_for(folder):
    run_python(
        """
        import sys, recwiz_tok as rw
        tok = rw.BaseTokenizer.from_pretrained(sys.argv[1])
        list(tok.prepare([["a"]]).batches(1)), tok("a", return_tensors="np"), rw.BaseTokenizer.from_recipe("unicrs-rec")
        assert "torch" not in sys.modules
        """,
        folder,
    )
