"""Legitimate but unusual uses, each with the value that is right for it."""

import copy
import pickle
import re

import datasets
import pandas
import pytest
import transformers
from support import BERT, ENTITIES, GPT2, SMOL, pretrained

import recwiz_tok as rw

CATALOG = rw.Catalog(["Up (2009)", "[REC] (2007)", "It"])
TURNS = ["User: I liked <entity>Up (2009)</entity>", "System: try <entity>It</entity>"]


def recipe(name, **options):
    return rw.BaseTokenizer.from_recipe(name, catalog=CATALOG, **options)


def with_template(template):
    tokenizer = copy.deepcopy(pretrained(SMOL))
    tokenizer.chat_template = template
    return tokenizer


def test_targets_never_come_from_a_turn_in_the_input():
    with pytest.raises(rw.InputError, match="would be in the input"):
        recipe("unicrs-rec").prepare([TURNS], examples="dialogue", one_row_per_target=True)
    assert (
        "targets" not in recipe("chat-prompt", tokenizers=pretrained(SMOL)).prepare([TURNS], examples="every-turn")[0]
    )


@pytest.mark.parametrize("path, rows", [("opendialkg/ievalm_books.jsonl", 3007), ("redial/ievalm_valid.jsonl", 3854)])
def test_a_bare_entity_table_does_not_make_people_and_genres_targets(data, path, rows):
    catalog = rw.Catalog.from_file((data / path).with_name("ievalm_entity2id.json"))
    corpus = rw.read_corpus(data / path, catalog=catalog)
    tok = rw.BaseTokenizer(catalog.entity2id, on_unknown="ignore")
    assert rows * 0.98 < len(tok.prepare(corpus, examples="recommend", one_row_per_target=True)) <= rows


def test_the_sources_item_marks_survive_linking_and_splitting():
    said = {"role": "assistant", "content": "Pixar made Up", "items": ["Up"], "entities": ["Pixar"]}
    corpus = rw.read_corpus(
        [{"messages": [{"role": "user", "content": "hi"}, said]}], catalog=rw.Catalog(["Pixar", "Up"])
    )
    for derived in (corpus, rw.Corpus.concat([corpus, corpus])[1:], rw.Linker(corpus.catalog).link(corpus)):
        assert rw.BaseTokenizer(catalog=corpus.catalog).prepare(derived, examples="recommend")[0]["targets"] == [1]


def test_role_prefixes_in_any_case():
    tok = recipe("unicrs-rec")
    assert tok.encode_dialogue(["assistant: hi", "USER: yes"]) == tok.encode_dialogue(["System: hi", "User: yes"])


def test_mentions_with_no_span_are_counted():
    dialogue = rw.Dialogue([rw.Turn("user", "a"), rw.Turn("assistant", "see up", [rw.Mention(None, None, 0)])])
    assert [n for note, n in recipe("unicrs-gen").prepare([dialogue]).summary.notes.items() if "no span" in note] == [1]


def test_a_grid_keeps_the_latest_turns_before_a_response():
    tok, turns = recipe("redial-rec"), ["<entity>It</entity>", *["a"] * 43, "<entity>Up (2009)</entity>"]
    live = tok.encode_dialogue(turns, return_tensors="np")
    assert live["entities"].tolist() == [[2, 0]] and live["senders"][0, -1] == 1
    assert list(map(list, zip(*live["movie_occurrences"][0].nonzero(), strict=True))) == [[1, 39, 1]]


def test_every_loop_over_batches_is_whole():
    batches = rw.BaseTokenizer().prepare([["a"]] * 5).batches(1)
    next(iter(batches))
    assert [len(list(zip(range(5), batches, strict=False))) for _ in range(3)] == [5, 5, 5]
    batches = rw.BaseTokenizer().prepare([["a"]] * 5).batches(1)
    next(batches)
    assert len(list(batches)) == 4


def test_saving_examples_never_deletes_a_tokenizer(tmp_path):
    tok = rw.BaseTokenizer(ENTITIES)
    tok.prepare([TURNS]).save(tmp_path)
    tok.save_pretrained(tmp_path)
    with pytest.raises(rw.StoreError, match="would delete"):
        tok.prepare([TURNS]).save(tmp_path, overwrite=True)


def test_examples_are_not_shown_through_another_tokenizer():
    data = rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(GPT2)).prepare([TURNS])
    for table, name in ((ENTITIES, BERT), ({"Other": 0}, GPT2)):
        with pytest.raises(rw.InputError, match="another catalogue or vocabulary"):
            rw.BaseTokenizer(table, tokenizers=pretrained(name)).inspect(data)
    assert data[[0, 0]] == [data[0]] * 2


def test_codes_may_be_numbers_but_not_words():
    tok = recipe("unicrs-rec", codes={0: [1, 2], 1: ["1", "3"], 2: [2, 3]})
    assert tok.tokenize("2012<entity>It</entity>") == ["2012", "<a_2>", "<b_3>"]
    with pytest.raises(rw.InputError, match="tokens like <a_1>"):
        recipe("unicrs-rec", codes={0: ["a"], 1: ["b"], 2: ["c"]})


def test_what_a_template_adds_after_the_prompt_is_learnt():
    thinking = with_template(
        "{% for m in messages %}<|im_start|>{{ m.role }}:{{ ' hm' if loop.last and m.role == 'assistant' }} "
        "{{ m.content }}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant:{{ ' hm' if quick }}{% endif %}"
    )
    for options, learnt in (({}, " hm try It<|im_end|>"), ({"quick": True}, " try It<|im_end|>")):
        tok = recipe("chat-sft", tokenizers=thinking, template_options=options)
        assert tok.decode([label for label in tok.prepare([TURNS])[0]["labels"] if label >= 0]) == learnt


def test_a_system_prompt_goes_where_the_template_puts_it():
    last = with_template(
        "{% for m in messages if m.role != 'system' %}"
        "{{ messages[0].content + '|' if loop.last and m.role == 'user' and messages[0].role == 'system' }}"
        "{{ m.content }}<|im_end|>{% endfor %}"
    )
    tok = recipe("chat-prompt", tokenizers=last, system_prompt="S")
    assert tok.decode(tok.encode_dialogue(["a", "b", "c"])["input_ids"][0]) == "a<|im_end|>b<|im_end|>S|c<|im_end|>"


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: recipe("chat-messages").prepare([TURNS], max_length=5),
        lambda: recipe("chat-sft", tokenizers=pretrained(SMOL)).prepare([TURNS], max_entities=1),
        lambda: recipe("chat-sft", tokenizers=with_template("{{ messages[0].content + 1 }}")).prepare([TURNS]),
        lambda: recipe("kgsf-rec", corpus=[TURNS], concepts=["a"]),
        lambda: rw.BaseTokenizer().prepare([["a"]], examples=3),
        lambda: rw.BaseTokenizer().prepare([["a"]])["entities"],
        lambda: rw.BaseTokenizer(ENTITIES).entity2id.update(New=8),
        lambda: rw.BaseTokenizer(tokenizers=rw.BaseTokenizer()),
        lambda: rw.BaseTokenizer(tokenizers=pretrained(GPT2), split_special_tokens=True),
    ],
)
def test_refusals(attempt):
    with pytest.raises(rw.InputError):
        attempt()


class OwnPattern(rw.BaseTokenizer):
    padding_side = "left"

    def __init__(self, **kwargs):
        self.truncation_side = "left"
        super().__init__(model_max_length=5, **kwargs)
        self.first = self.tokenizers[0]

    def preprocess(self, text):
        return text.replace("#1", "one")

    def process_entities(self, text):
        names = re.findall("<entity>(.*?)</entity>", text)
        return re.sub("</?entity>", "", text), [self.entity2id[name] for name in names if name in self.entity2id]

    def get_init_kwargs(self):
        return {}


def test_hooks_see_a_corpus_as_it_was_typed():
    tok = OwnPattern(catalog=CATALOG, tokenizers=pretrained(GPT2))
    turn = rw.Turn(
        "user", "it and [REC] (2007) #1", [rw.Mention(0, 2, 2), rw.Mention(7, 19, 1), rw.Mention(None, None, 0)]
    )
    row = tok.prepare([rw.Dialogue([turn])])[0]
    assert row["entities"] == [2, 1, 0] and tok.decode(row["input_ids"]) == "User: it and [REC] (2007) one"


def test_a_subclasss_settings_count_and_survive(tmp_path):
    tok = OwnPattern(catalog=CATALOG, tokenizers={"a": pretrained(GPT2), "b": pretrained(BERT)}, max_entities=1)
    assert tok.stream("b").tokenize("#1") == ["one"]
    batch = tok(["a b c d e f g", "a"], truncation=True, padding=True)
    assert (tok.decode(batch["a_input_ids"][0]), batch["b_attention_mask"][1]) == (" c d e f g", [0, 0, 1, 1, 1])
    tok.model_max_length = 9
    tok.save_pretrained(tmp_path)
    loaded = pickle.loads(pickle.dumps(rw.BaseTokenizer.from_pretrained(tmp_path)))
    assert (loaded.model_max_length, loaded.max_entities, len(loaded.encode("zorblax"))) == (9, 1, 4)
    loaded.first.add_tokens(["zorblax"])
    assert len(loaded.encode("zorblax")) == 1


def test_an_override_of_encodes_may_have_its_own_options_and_outputs():
    class Weighted(rw.BaseTokenizer):
        def encodes(self, encode_funcs, texts, weight=0.5, **kwargs):
            encoding = encode_funcs[0](texts[0], texts[0], **kwargs)
            encoding["weights"] = [[0, weight]] * len(texts[0])
            return [encoding]

    tok = Weighted(tokenizers=pretrained(BERT))
    assert tok(["a"], weight=2)["weights"] == [[0, 2]]
    assert tok.prepare([["a"]])[0] == {**pretrained(BERT)("a", "a"), "weights": [0, 0.5], "entities": []}


def test_a_prefixed_save_is_what_auto_tokenizer_finds(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(GPT2)).save_pretrained(tmp_path, filename_prefix="p")
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).entity2id == ENTITIES


def test_collators_on_class_labels_and_named_streams():
    tok = rw.BaseTokenizer(ENTITIES, tokenizers={"a": pretrained(GPT2), "b": pretrained(BERT)}, max_entities=3)
    rows = [dict(tok(text), labels=[0, 1, 0]) for text in ("a", "a b")]
    assert transformers.DataCollatorWithPadding(tok, pad_to_multiple_of=8)(rows)["labels"].tolist() == [[0, 1, 0]] * 2
    batch = transformers.DataCollatorForLanguageModeling(tok, mlm=False)([tok("a"), tok("a b")])
    assert batch["labels"].tolist() == [[64, -100], [64, 275]]
    assert tok.pad([tok("a")], padding="max_length", max_length=4)["entities"] == [[8, 8, 8]]
    assert tok.pad(tok([]))["a_input_ids"] == []


def test_other_inputs():
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(BERT))
    assert tok(pandas.Series(TURNS)) == tok(TURNS)
    assert tok([""], is_split_into_words=True)["input_ids"] == [101, 102]
    outer = rw.BaseTokenizer(
        tokenizers=rw.BaseTokenizer(tokenizers=[pretrained(GPT2), pretrained(BERT)]), model_max_length=4
    )
    assert len(outer("a b c d e f", truncation=True)["tokenizer1_input_ids"]) == 4
    table = datasets.Dataset.from_dict({"text": ["a"] * 1001 + TURNS})
    assert table.map(tok, batched=True, fn_kwargs={"return_entity_spans": True})[-1]["entity_spans"] == [[4, 5]]


def test_chat_messages_in_parts_and_a_start_token_spelled_like_the_marker():
    parts = with_template("{{ bos_token }}{% for m in messages %}{{ m.content[0].text }}{% endfor %}")
    parts.add_special_tokens({"bos_token": "<bos>"})
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=parts)
    messages = [{"role": "user", "content": [{"type": "text", "text": "see <entity>It</entity>"}]}]
    got = tok.apply_chat_template(messages, None, None, None, True)
    assert (tok.decode(got["input_ids"]), got["entities"]) == ("<bos>see It", [2])
    assert tok(tok.apply_chat_template(messages, tokenize=False)) == got
