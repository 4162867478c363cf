"""`export`, read by transformers alone and by the library behind llama.cpp's converter."""

import json

import gguf
import pytest
from serving_support import GEMMA, UP, chat_tok, small_tokenizer, tagged, tiny_model
from support import T5, pretrained, run_python, with_stock_template
from transformers import AutoTokenizer, GenerationConfig

import recwiz_tok as rw

SYSTEM = 'Sell "well": {{ 1 + 1 }} {% raw %} \\n\n😀'
CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}, {"role": "user", "content": "Go"}]


def test_it_loads_without_this_library_and_keeps_items_in_a_servers_text(tmp_path):
    tok = chat_tok("marked")
    tok.export(tmp_path / "serve")
    code = """
        import sys; sys.modules["recwiz_tok"] = sys.modules["torch"] = None
        from transformers import AutoTokenizer
        stock = AutoTokenizer.from_pretrained(sys.argv[1])
        ids = stock.encode("Try <item>Up (2009)</item>.<end_of_turn>")
        print((len(stock), ids, stock.decode(ids, skip_special_tokens=True)))
    """
    expected = len(tok), tok.encode(f"Try {tagged(UP)}.<end_of_turn>"), "Try <item>Up (2009)</item>."
    assert run_python(code, tmp_path / "serve").strip() == repr(expected)


@pytest.mark.parametrize("template", [None, "qwen3", "llama3", "phi3", "gemma", "smollm2"])
def test_a_servers_prompt_is_that_of_training(template, tmp_path):
    base = with_stock_template(template) if template else small_tokenizer()
    tok = chat_tok(base=base, system_prompt=SYSTEM, template_options={"enable_thinking": False})
    tok.export(tmp_path)
    stock = AutoTokenizer.from_pretrained(tmp_path)
    for chat in (CHAT, [{"role": "system", "content": "Be brief."}, *CHAT]):
        served = stock.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        assert served == tok.encode_dialogue(chat)["input_ids"][0]
    if template == "qwen3":
        thinking = stock.apply_chat_template(CHAT, add_generation_prompt=True, tokenize=False, enable_thinking=True)
        assert thinking.endswith("assistant\n")


def test_a_template_that_takes_only_parts_gets_its_system_prompt_so(tmp_path):
    tok = chat_tok(base=with_stock_template("smolvlm"), system_prompt=SYSTEM)
    tok.export(tmp_path)
    parts = [message | {"content": [{"type": "text", "text": message["content"]}]} for message in CHAT]
    served = AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(parts, add_generation_prompt=True)
    assert served["input_ids"] == tok.encode_dialogue(CHAT)["input_ids"][0]


def test_the_end_of_turn_stops_a_server_and_the_models_settings_stay(tmp_path):
    tok = chat_tok("token")
    model = tiny_model(tok)
    model.generation_config.update(eos_token_id=[7], do_sample=True, temperature=0.5)
    model.save_pretrained(tmp_path)
    small_tokenizer("An earlier template").save_pretrained(tmp_path)
    tok.export(tmp_path)
    end, stock = tok.convert_tokens_to_ids("<end_of_turn>"), AutoTokenizer.from_pretrained(tmp_path)
    settings = GenerationConfig.from_pretrained(tmp_path)
    assert (settings.eos_token_id, settings.temperature) == ([end, tok.eos_token_id, 7], 0.5)
    assert stock.eos_token_id == end and stock.get_vocab() == tok.get_vocab()
    assert stock.apply_chat_template(CHAT, tokenize=False).endswith("<end_of_turn>\n</s>")
    converted = gguf.SpecialVocab(tmp_path)
    assert converted.special_token_ids["eos"] == end and converted.chat_template.endswith(GEMMA)


def test_a_sentencepiece_tokenizer_with_no_template(tmp_path):
    tok = chat_tok("marked", base=pretrained(T5))
    tok.export(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path).encode("Try <item>Up (2009)</item>") == tok.encode(
        f"Try {tagged(UP)}"
    )
    assert json.loads((tmp_path / "generation_config.json").read_text()) == {"eos_token_id": [1]}


def test_refusals_leave_the_folder_as_it_was(tmp_path):
    tok = chat_tok("token")
    tok.save_pretrained(tmp_path / "saved")
    tiny_model(chat_tok()).save_pretrained(tmp_path / "small")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for own, name, message in [
        (tok, "saved", "holds a saved BaseTokenizer"),
        (tok, "small", "resize and save it again"),
        (tok, "small/config.json", "is a file"),
        (rw.BaseTokenizer.from_recipe("chat-messages", catalog=tok.catalog), "new", "tokenizers="),
    ]:
        with pytest.raises(rw.RecwizError, match=message):
            own.export(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
