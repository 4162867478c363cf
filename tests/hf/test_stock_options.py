"""Loading and saving take what a stock tokenizer's do."""

import copy
import json

import pytest
import transformers
from support import BERT, ENTITIES, GPT2, SMOL, T5, pretrained, sample_corpus
from tokenizers import normalizers

import recwiz_tok as rw
from recwiz_tok.cli import main

TEXT = "Héllo World"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=[pretrained(GPT2), pretrained(BERT)], padding_side="left")
    tok.add_tokens(["zorblax"])
    tok.tokenizers[0].backend_tokenizer.normalizer = normalizers.Replace("teh", "the")
    tok.save_pretrained(folder := tmp_path_factory.mktemp("saved"))
    return folder


def test_a_classs_options_do_what_they_do_to_it_alone(folder, tmp_path):
    options = {"add_prefix_space": True, "do_lower_case": False, "legacy": False, "add_bos_token": True}
    tok = rw.BaseTokenizer.from_pretrained(folder, **options)
    alone = [transformers.AutoTokenizer.from_pretrained(name, **options).encode(TEXT) for name in (GPT2, BERT)]
    assert alone[0] != pretrained(GPT2).encode(TEXT) and alone[1] != pretrained(BERT).encode(TEXT)
    tok.save_pretrained(tmp_path)
    for loaded in (tok, rw.BaseTokenizer.from_pretrained(tmp_path)):
        assert [loaded(TEXT)[key] for key in ("input_ids", "tokenizer1_input_ids")] == alone
        assert loaded.add_prefix_space and loaded.padding_side == "left"
        assert loaded.tokenize("zorblax teh") == ["zorblax", "Ġthe"]


def test_an_option_that_would_undo_a_change_or_move_ids_is_refused(tmp_path):
    bert = copy.deepcopy(pretrained(BERT))
    bert.backend_tokenizer.normalizer = normalizers.NFKC()
    rw.BaseTokenizer(tokenizers=bert).save_pretrained(tmp_path)
    assert rw.BaseTokenizer.from_pretrained(tmp_path, add_eos_token=False).encode("a") == bert.encode("a")
    with pytest.raises(rw.InputError, match="its normalizer, which was changed by hand"):
        rw.BaseTokenizer.from_pretrained(tmp_path, do_lower_case=False)

    class Growing(transformers.ByT5Tokenizer):
        def __init__(self, grown=False, **kwargs):
            super().__init__(**kwargs)
            self.add_tokens(["new"] * grown)

    with pytest.raises(rw.InputError, match="other ids"):
        rw.BaseTokenizer.from_pretrained(tmp_path, tokenizers=Growing(), grown=True)


def test_a_models_options_pass_and_a_typo_does_not(tmp_path):
    rw.BaseTokenizer(ENTITIES, tokenizers=transformers.ByT5Tokenizer()).save_pretrained(
        tmp_path, max_shard_size="1GB", safe_serialization=True, legacy_format=False, token=None
    )
    load = rw.BaseTokenizer.from_pretrained
    tok = load(tmp_path, torch_dtype="auto", attn_implementation="sdpa", proxies={"https": "unused"}, max_len=7)
    assert tok.model_max_length == 7
    with pytest.raises(rw.InputError, match="max_entitys= is not an option"):
        load(tmp_path, max_entitys=3)
    with pytest.raises(AttributeError, match="name of a method"):
        load(tmp_path, add_special_tokens=True)
    with pytest.raises(rw.InputError, match="max_shard= is not an option"):
        tok.save_pretrained(tmp_path, max_shard=1)


def test_pipeline_may_forward_any_of_the_models_options(folder, tmp_path):
    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=4, vocab_size=50260)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    options = {"attn_implementation": "eager", "low_cpu_mem_usage": True, "resid_pdrop": 0.5}
    generator = transformers.pipeline("text-generation", str(tmp_path), tokenizer=str(folder), model_kwargs=options)
    assert generator("I liked <entity>It</entity>", max_new_tokens=1) and generator.tokenizer.entity2id == ENTITIES


def test_special_tokens_of_a_models_own_and_frames():
    tok = rw.BaseTokenizer(tokenizers=pretrained(GPT2), add_bos_token=True, bos_token="<B>", image_token="<img>")
    assert tok.convert_ids_to_tokens(tok.encode("<img>")) == ["<B>", tok.image_token] == ["<B>", "<img>"]
    assert len(rw.BaseTokenizer(tokenizers=pretrained(T5), split_special_tokens=True).stream().tokenize("<pad>")) > 1


@pytest.mark.parametrize("as_files", [True, False])
def test_templates_are_saved_where_transformers_puts_them_and_edits_count(tmp_path, as_files):
    templates = {"default": "a\r\n", "tool_use": "b"}
    tok = rw.BaseTokenizer(tokenizers=transformers.ByT5Tokenizer(), chat_template=templates)
    tok.save_pretrained(tmp_path, save_jinja_files=not as_files)
    tok.save_pretrained(tmp_path, save_jinja_files=as_files)
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    assert ("chat_template" in config) != as_files == (tmp_path / "additional_chat_templates").exists()
    assert rw.BaseTokenizer.from_pretrained(tmp_path).chat_template == templates
    config["chat_template"] = [{"name": "default", "template": "loses to the file"}, {"name": "x", "template": "c"}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "chat_template.jinja").write_text("edited")
    assert rw.BaseTokenizer.from_pretrained(tmp_path).chat_template == {"default": "edited", "tool_use": "b", "x": "c"}
    assert rw.BaseTokenizer.from_pretrained(tmp_path, chat_template="given").chat_template == "given"


def test_the_command_obeys_an_edited_template_and_can_replace_its_output(tmp_path):
    rw.BaseTokenizer.from_recipe("chat-sft", catalog=sample_corpus().catalog, tokenizers=SMOL).save_pretrained(
        tmp_path / "tok"
    )
    template = tmp_path / "tok/chat_template.jinja"
    template.write_text(template.read_text().replace("SmolLM", "Zorblax"))
    for _ in range(2):
        main(["prepare", "sample", "--tokenizer", str(tmp_path / "tok"), "--out", str(tmp_path / "out"), "--overwrite"])
    assert "Zorblax" in pretrained(SMOL).decode(rw.load_prepared(tmp_path / "out")[0]["input_ids"])


def test_a_templates_name_is_no_path(tmp_path):
    tok = rw.BaseTokenizer(tokenizers=transformers.ByT5Tokenizer(), chat_template={"../../out": "a"})
    with pytest.raises(rw.InputError, match="save_jinja_files=False"):
        tok.save_pretrained(tmp_path / "saved")
    assert not list(tmp_path.iterdir())
