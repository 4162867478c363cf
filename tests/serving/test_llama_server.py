"""A real llama-server, with an untrained model, answers only with items."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from http.client import HTTPConnection

import gguf
import numpy as np
import pytest
from serving_support import GEMMA, IRON, IRON_2, ITEMS, chat_tok, tagged, written
from support import with_template
from transformers import AutoTokenizer

import recwiz_tok as rw
from recwiz_tok.cli import main

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
WIDTH = 32
CHAT = [{"role": "user", "content": "A film, please"}]


def write_model(exported, path, favourite):
    """Its vocabulary is read from the exported files in the way of llama.cpp's converter. It likes one token best."""
    stock, writer = AutoTokenizer.from_pretrained(exported), gguf.GGUFWriter(path, "llama")
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(stock.convert_ids_to_tokens(list(range(len(stock)))))
    kinds = [gguf.TokenType.NORMAL] * len(stock)
    for number, token in stock.added_tokens_decoder.items():
        kinds[number] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    writer.add_token_types(kinds)
    gguf.SpecialVocab(exported, load_merges=True).add_to_gguf(writer, quiet=True)
    scores = np.random.default_rng(0).normal(0, 0.1, (len(stock), WIDTH))
    scores[favourite] = 0.4
    tensors = {"token_embd": np.ones((len(stock), WIDTH)), "output": scores, "output_norm": np.ones(WIDTH)}
    tensors |= {f"blk.0.{name}_norm": np.ones(WIDTH) for name in ("attn", "ffn")}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = np.zeros((WIDTH, WIDTH))
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def base():
    tokenizer = with_template(GEMMA.replace("{{ bos_token }}", "").replace("_of_turn", "_of_speech"))
    # Under a name that llama.cpp does not know by heart, so that only the export can tell it where to stop.
    tokenizer.add_tokens(["<start_of_speech>", "<end_of_speech>"], special_tokens=True)
    return tokenizer


@pytest.fixture(scope="module")
def marked(base):
    return chat_tok("marked", base=base, system_prompt='Sell "well": {{ 1 }}\n😀')


@pytest.fixture(scope="module")
def ask(marked, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    marked.export(folder)
    write_model(folder, folder / "tiny.gguf", marked.convert_tokens_to_ids("<item>"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def request(path, **body):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
        reply = json.load(connection.getresponse())
        connection.close()
        return reply

    options = ["--host", "127.0.0.1", "--port", str(port), "--threads", "1", "--parallel", "1", "--jinja", "--offline"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(["llama-server", "-m", folder / "tiny.gguf", *options], stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert server.poll() is None, (folder / "log").read_text()[-3000:]
            with suppress(ConnectionError):
                if request("/health").get("status") == "ok":
                    break
            time.sleep(0.1)
        yield request
    finally:
        server.kill()
        server.wait()


def responses(ask, gbnf, count, max_tokens=200):
    sampling = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "max_tokens": max_tokens}
    return [ask("/v1/chat/completions", messages=CHAT, grammar=gbnf, seed=seed, **sampling) for seed in range(count)]


def texts(replies):
    return [reply["choices"][0]["message"]["content"] for reply in replies]


def test_its_prompt_is_that_of_training(ask, marked):
    prompt = ask("/apply-template", messages=CHAT)["prompt"]
    assert ask("/tokenize", content=prompt)["tokens"] == marked.encode_dialogue(CHAT)["input_ids"][0]


def test_one_item(ask, marked):
    replies = responses(ask, rw.grammar(marked), 12)
    assert len(set(texts(replies))) > 2 and set(texts(replies)) <= {written(marked, tagged(item)) for item in ITEMS}
    assert {reply["choices"][0]["finish_reason"] for reply in replies} == {"stop"}
    assert not any(marked.decode_turn(text).mentions for text in texts(responses(ask, "", 2, max_tokens=10)))


def test_free_text(ask, marked):
    for text in texts(responses(ask, rw.grammar(marked, [IRON, IRON_2], free_text=True), 3, max_tokens=40)):
        ids = [mention.entity_id for mention in marked.decode_turn(text).mentions]
        assert len(ids) == text.count("</item>") > 0 and set(ids) <= {IRON, IRON_2}


def test_lists_from_a_real_catalogue_are_scored(ask, base, data, tmp_path, capsys):
    movies = data / "movielens/movies.csv"
    tok = chat_tok(catalog=rw.Catalog.from_file(movies), base=base)
    lines = [json.dumps({"response": reply, "targets": [1]}) for reply in responses(ask, rw.grammar(tok, k=3), 3)]
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))
    assert main(["score", str(tmp_path / "answers.jsonl"), "--catalog", str(movies), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["listed"], report["out_of_catalogue"], report["notes"]) == (9, 0, {})
