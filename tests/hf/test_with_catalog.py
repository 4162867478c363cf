"""A tokenizer whose catalogue changes: no token id, and no entity id, changes its meaning."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from dialogue_samples import write
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import BERT, SMOL, T5, pretrained, sample_corpus, with_stock_template
from transformers import LlamaConfig, LlamaForCausalLM

import recwiz_tok as rw
from recwiz_tok import Catalog, InputError
from recwiz_tok.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures"


def shop(**titles):
    return Catalog(titles.values(), keys=titles)


WEEK1, WEEK2 = shop(A="Kettle", B="Toaster", C="Lamp"), shop(D="Wool Rug", C="Desk Lamp", B="Toaster")
CODES = {"A": [1, 2], "B": [1, 3], "C": [2, 2]}


def chat(catalog=WEEK1, base=None, **options):
    base = base or with_stock_template("qwen2_5")
    return rw.BaseTokenizer.from_recipe("chat-sft", catalog=catalog, tokenizers=base, **options)


def vector(key):
    # Some items get the same vector, so that their codes collide.
    return np.random.default_rng(ord(key) % 5).normal(size=4)


class Weeks(RuleBasedStateMachine):
    def __init__(self, style):
        super().__init__()
        self.style, self.meanings, self.vocabulary, self.answers, self.stores = style, {}, {}, [], []
        catalog = shop(A="Oak Table", B="Tin Mug")
        codes = {
            "codes": {key: [ord(key) % 2, 1] for key in "AB"},
            "semantic": rw.semantic_ids(catalog, list(map(vector, "AB")), 2, 4),
        }
        self.tok = chat(catalog, **({"codes": codes[style]} if style in codes else {"items": style}))
        self.renames = 0

    @rule(keys=st.lists(st.sampled_from("ABCDEFG"), min_size=1, unique=True), data=st.data(), by_loading=st.booleans())
    def update(self, keys, data, by_loading):
        old, titles = self.tok.catalog, {}
        for key in keys:
            self.renames += 1
            fresh, known = f"Zarvox Quill{'abcdefghij'[self.renames % 10]} {self.renames}", old.id_of_key(key)
            titles[key] = data.draw(st.sampled_from([fresh if known is None else old.name(known), fresh, "Tin Mug"]))
        listed = shop(**titles)
        options = {
            "codes": {
                "codes": {key: [ord(key) % 2, 1][: 1 + ord(key) % 3] for key in keys if old.id_of_key(key) is None}
            },
            "semantic": {"embeddings": list(map(vector, keys))},
        }.get(self.style, {})
        if by_loading:
            with tempfile.TemporaryDirectory() as folder:
                self.tok.save_pretrained(folder)
                self.tok = rw.BaseTokenizer.from_pretrained(folder, catalog=listed, **options)
        else:
            self.tok = self.tok.with_catalog(listed, **options)
        catalog = self.tok.catalog
        assert {catalog.key(i): catalog.name(i) for i in catalog.item_ids} == titles

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.tok.save_pretrained(folder)
            self.tok = rw.BaseTokenizer.from_pretrained(folder)

    def prepared(self, key):
        name = self.meanings[key][1]
        answer = {
            "role": "assistant",
            "content": f"Try {name}.",
            "mentions": [{"sku": key, "start": 4, "end": 4 + len(name)}],
        }
        return self.tok.prepare([{"messages": [{"role": "user", "content": "Hi"}, answer]}])

    @invariant()
    def nothing_has_moved(self):
        tok, catalog = self.tok, self.tok.catalog
        assert self.vocabulary.items() <= tok.get_vocab().items() and catalog.pad_id == 2
        self.vocabulary = tok.get_vocab()
        for key, entity_id in zip(catalog.keys, catalog.ids.tolist(), strict=True):
            if key not in self.meanings:
                self.meanings[key] = entity_id, catalog.name(entity_id)
                self.stores.append((key, self.prepared(key)))
        for key, data in self.stores:
            entity_id, first_name = self.meanings[key]
            assert catalog.id_of_key(key) == entity_id and self.prepared(key)[0] == data[0]
            tok.inspect(data)
            # Words cannot tell namesakes apart; tokens can.
            if self.style in ("token", "codes", "semantic") or first_name != "Tin Mug":
                answer = [label for label in data[0]["labels"] if label >= 0]
                assert [mention.entity_id for mention in tok.decode_turn(answer).mentions] == [entity_id]


@pytest.mark.parametrize("style", ["text", "title", "bare", "marked", "token", "codes", "semantic"])
def test_random_updates_saves_and_loads_move_no_id(style):
    run_state_machine_as_test(lambda: Weeks(style), settings=settings(max_examples=5, stateful_step_count=6))


def test_the_old_tokenizer_is_left_as_it_was():
    old = chat(items="token")
    size, new = len(old), old.with_catalog(WEEK1.update(WEEK2))
    assert (len(old), old.catalog, len(new), new.catalog) == (size, WEEK1, size + 1, WEEK1.update(WEEK2))
    assert new.encode("<entity>Wool Rug</entity>") == [size]
    assert new.get_vocab() == chat(new.catalog, items="token").get_vocab()


def test_a_token_does_not_depend_on_which_other_items_there_are():
    fewer = WEEK1.replace(items=["B", "C"]).extend(["Rug"])
    for options in ({"items": "token"}, {"codes": CODES}):
        more = {"codes": {0: [1, 2], 1: [1, 3], 2: [2, 2], 4: [1, 3]}} if "codes" in options else options
        assert chat(fewer, **more).encode("<entity>Toaster</entity>") == chat(**options).encode(
            "<entity>Toaster</entity>"
        )


def test_a_colliding_code_gets_one_more_token_and_the_old_one_stays():
    new = chat(codes=CODES).with_catalog(WEEK2, codes={"D": [1, 3], "B": [1, 3]})
    assert new.tokenize("<entity>Toaster</entity>") == ["<a_1>", "<b_3>"]
    assert new.tokenize("<entity>Wool Rug</entity>") == ["<a_1>", "<same_1>", "<b_3>"]


@pytest.mark.parametrize(
    ("made", "given", "message"),
    [
        ({"codes": CODES}, {}, "1 new items have no code, the first being 'Wool Rug'; give codes="),
        ({"codes": CODES}, {"codes": {"D": [5, 5], "B": [4, 4]}}, "gives 'Toaster' another code"),
        ({"codes": CODES}, {"embeddings": np.ones((3, 2))}, "made with semantic_ids"),
        ({"items": "token"}, {"codes": {"D": [1]}}, "apply only"),
    ],
)
def test_codes_that_cannot_serve_are_refused(made, given, message):
    with pytest.raises(InputError, match=message):
        chat(**made).with_catalog(WEEK2, **given)


def test_an_assigned_catalogue_must_continue_the_old_one(tmp_path):
    tok = chat(items="token")
    tok.catalog = tok.catalog.extend(["Rug"])
    assert len(tok.encode("<entity>Rug</entity>")) == 1
    tok.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="with_catalog"):
        tok.catalog = WEEK2
    assert len(tok.catalog) == 4
    with pytest.raises(InputError, match="with_catalog"):
        rw.BaseTokenizer.from_pretrained(tmp_path, entity2id={"Rug": 0})


@pytest.mark.parametrize("name", [SMOL, BERT, T5])
@pytest.mark.parametrize(("options", "written"), [({"items": "token"}, "<item_1>"), ({"codes": CODES}, "<a_1><b_3>")])
def test_items_survive_skipping_special_tokens_but_typed_ones_stay_text(name, options, written, tmp_path):
    recipe = rw.Recipe("own", (rw.Source(),), (rw.fields.Context(),), "dialogue")
    rw.BaseTokenizer.from_recipe(recipe, catalog=WEEK1, tokenizers=pretrained(name), **options).save_pretrained(
        tmp_path
    )
    tok = rw.BaseTokenizer.from_pretrained(tmp_path)
    assert written in tok.decode(tok.encode("Try <entity>Toaster</entity>"), skip_special_tokens=True).replace(" ", "")
    typed = tok.prepare([rw.Dialogue([rw.Turn("user", written)])])[0]["input_ids"] + tok.encode(rw.escape(written))
    assert max(typed) < len(pretrained(name))


def test_a_version_1_tokenizers_item_tokens_survive_too_and_its_store_outlives_an_update():
    tok = rw.BaseTokenizer.from_pretrained(FIXTURES / "v1/kgsf")
    name = tok.catalog.name(tok.catalog.item_ids[0])
    ids = tok.encode(f"<entity>{name}</entity>")
    assert tok.decode(ids, skip_special_tokens=True).startswith("@")
    new = tok.with_catalog(tok.catalog.extend(["A New Film"]))
    assert new.encode(f"<entity>{name}</entity>") == ids and new.encode("<entity>A New Film</entity>") == [len(tok)]
    data = rw.load_prepared(FIXTURES / "v1/kgsf")
    assert repr(new.inspect(data)) == repr(tok.inspect(data))


def test_redials_item_numbers_outlive_a_retirement():
    corpus = sample_corpus()
    old = rw.BaseTokenizer.from_recipe("redial-gen", corpus=corpus)
    new = old.with_catalog(Catalog([*corpus.catalog.names[1:], "A New Film"]))
    data = old.prepare(corpus)
    assert len(new.catalog.retired) == 1 and list(new.prepare(corpus)) == list(data)
    for turn in data[0]["target"]:
        assert new.decode_turn(turn) == old.decode_turn(turn)


def test_a_retired_item_decodes_but_is_never_ranked_or_generated():
    tok = chat(items="token").with_catalog(WEEK2)
    (kettle,) = tok.encode("<entity>Kettle</entity>")
    assert tok.decode_turn([kettle]).text == "Kettle"
    for options in ({}, {"free_text": False}):
        scores = tok.logits_processor(**options)(torch.tensor([[5]]), torch.zeros(1, len(tok)))
        assert scores[0, kettle] == -torch.inf and scores[0, kettle + 1] == 0
    metrics = rw.RankingMetrics(tok.catalog, ks=(1,))
    metrics.update(np.array([[9, 1, 0, 0, 0], [9, 1, 0, 0, 0]], float), [1, 0])
    assert (metrics.result()["recall@1"], metrics.count, metrics.retired_targets) == (1, 1, 1)


def tiny_model(rows, *, tied):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=rows, tie_word_embeddings=tied, **sizes))


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("padded", [True, False])
def test_new_tokens_start_from_their_items_words_and_learnt_ones_stay(tied, padded, tmp_path):
    base, tok = with_stock_template("qwen2_5"), chat(codes=CODES)
    model = tiny_model(320 if padded else len(base), tied=tied)
    assert rw.init_embeddings(model, tok) == range(len(base), len(tok))

    def tables(model):
        return model.get_input_embeddings().weight, model.get_output_embeddings().weight

    for table in tables(model):
        kettle, toaster = (table[base.encode(title)].mean(0) for title in (" Kettle", " Toaster"))
        assert torch.allclose(table[tok.convert_tokens_to_ids("<a_1>")], (kettle + toaster) / 2, atol=1e-6)
    for table in tables(model):
        table.data[len(base) : len(tok)] = 7
    model.save_pretrained(tmp_path)
    model, newer = LlamaForCausalLM.from_pretrained(tmp_path), tok.with_catalog(WEEK2, codes={"D": [1, 9]})
    assert rw.init_embeddings(model, newer) == range(len(tok), len(tok) + 1) and not rw.init_embeddings(model, newer)
    for table in tables(model):
        assert (table[len(base) : len(tok)] == 7).all() and len(table) == (320 if padded else len(newer))
        assert torch.allclose(table[len(tok)], table[base.encode(" Wool Rug")].mean(0), atol=1e-6)
    assert (tables(model)[0] is tables(model)[1]) == tied


def test_spare_rows_that_were_trained_without_init_embeddings_stay():
    tok, model = chat(items="token"), tiny_model(320, tied=True)
    model.get_input_embeddings().weight.data[len(tok) - 3 : len(tok)] = 7
    assert not rw.init_embeddings(model, tok) and (model.get_input_embeddings().weight[len(tok) - 1] == 7).all()
    newer = tok.with_catalog(WEEK2)
    assert rw.init_embeddings(model, newer) == range(len(tok), len(newer))


def test_the_command_updates_a_saved_tokenizer_and_prints_the_changes(tmp_path, capsys):
    folder = str(tmp_path / "tok")
    chat(codes=rw.semantic_ids(WEEK1, np.eye(3), 2, 4)).save_pretrained(folder)
    week2 = write(tmp_path, "week2.csv", "SKU;Title\nD;Wool\x1b Rug\nC;Desk Lamp\nB;Toaster\n")
    command = ["update", folder, str(week2)]
    assert main(command) == 1 and "--embeddings" in capsys.readouterr().err
    np.save(tmp_path / "e.npy", np.eye(3))
    command += ["--embeddings", str(tmp_path / "e.npy")]
    assert main([*command, "--dry-run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["renamed"] == [{"id": 2, "key": "C", "name": "Desk Lamp", "was": "Lamp"}]
    assert rw.BaseTokenizer.from_pretrained(folder).catalog == WEEK1
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "1 added\n  id 4 [D] Wool" in printed and "1 retired\n  id 0 [A] Kettle" in printed and "\x1b" not in printed
    assert rw.BaseTokenizer.from_pretrained(folder).catalog == WEEK1.update(week2)
    np.save(tmp_path / "e.npy", np.array([{}]))
    assert main(command) == 1 and "not an array of numbers" in capsys.readouterr().err
