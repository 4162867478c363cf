"""An override takes effect in every entry point."""

import pytest
from support import ENTITIES, GPT2, PAD, ROBERTA, SMOL, as_lists, pretrained, sample_corpus
from transformers import BatchEncoding

import recwiz_tok as rw

DIALOGUES = [
    ["<bos>User: I liked <entity>Up (2009)</entity>", "System: try <entity>It</entity><eos>", "User: OK then"],
    ["User: hi"],
]
TEXTS = ["<sep>".join(turns[: end + 1]) for turns in DIALOGUES for end in range(len(turns))]


class Preprocess(rw.BaseTokenizer):
    def preprocess(self, text):
        return "<sep>".join(text.split("<sep>")[-2:]) + "<sep>System:"


class Entities(rw.BaseTokenizer):
    def process_entities(self, text):
        text, ids = super().process_entities(text)
        return text, [2 - entity_id for entity_id in ids]


class Specials(rw.BaseTokenizer):
    def replace_special_tokens(self, text):
        first, second = super().replace_special_tokens(text)
        return [first, second.upper()]


class Sep(rw.BaseTokenizer):
    def replace_sep_token(self, text, tokenizer):
        return text.replace("<sep>", " | ")


class Bos(rw.BaseTokenizer):
    def replace_bos_token(self, text, tokenizer):
        return text.replace("<bos>", tokenizer.bos_token * 2)


class Eos(rw.BaseTokenizer):
    def replace_eos_token(self, text, tokenizer):
        return text.replace("<eos>", " END")


class Encodes(rw.BaseTokenizer):
    def encodes(self, encode_funcs, texts, *args, **kwargs):
        return super().encodes(encode_funcs, texts, *args, **kwargs | {"truncation": True, "max_length": 5})


class Merge(rw.BaseTokenizer):
    @staticmethod
    def mergeEncoding(encodings):
        return BatchEncoding({"a": encodings[0]["input_ids"], "b": encodings[1]["input_ids"]})


class Unicrs(rw.BaseTokenizer):
    """Written as RecWizard's subclasses are: it builds its own tokenizers, and nests its results."""

    def __init__(self, context_length=6, weights=None, entity2id=None, **kwargs):
        super().__init__(entity2id=entity2id, tokenizers=[pretrained(GPT2), pretrained(ROBERTA)], **kwargs)
        self.context_length, self.weights = context_length, weights

    def encodes(self, encode_funcs, texts, *args, **kwargs):
        context = encode_funcs[0](texts[0], *args, **kwargs | {"max_length": self.context_length, "truncation": True})
        return [context, encode_funcs[1](texts[1], *args, **kwargs)]

    @staticmethod
    def mergeEncoding(encodings):
        merged = encodings[0].copy()
        merged.data = {"context": encodings[0], "prompt": encodings[1]}
        return merged

    def get_init_kwargs(self):
        return super().get_init_kwargs() | {"context_length": self.context_length, "weights": self.weights}


def build(kind):
    if kind is Unicrs:
        return Unicrs(entity2id=ENTITIES)
    return kind(ENTITIES, tokenizers=[pretrained(GPT2), pretrained(ROBERTA)])


def row_of(batch, row):
    return {key: row_of(value, row) if isinstance(value, dict) else value[row] for key, value in batch.items()}


CHECKS = {
    Preprocess: lambda tok, row: tok.decode(row["input_ids"]).startswith("System: try") and row["entities"] == [2],
    Entities: lambda tok, row: row["entities"] == [2, 0],
    Specials: lambda tok, row: "LIKED" in tok.tokenizers[1].decode(row["tokenizer1_input_ids"]),
    Sep: lambda tok, row: " | User" in tok.decode(row["input_ids"]),
    Bos: lambda tok, row: row["input_ids"][:2] == [50256] * 2,
    Eos: lambda tok, row: "It END" in tok.decode(row["input_ids"]),
    Encodes: lambda tok, row: len(row["input_ids"]) == len(row["tokenizer1_input_ids"]) == 5,
    Merge: lambda tok, row: set(row) == {"a", "b", "entities"},
    Unicrs: lambda tok, row: len(row["context"]["input_ids"]) == 6 < len(row["prompt"]["input_ids"]),
}


@pytest.mark.parametrize("kind", CHECKS)
def test_every_entry_point_gives_the_same_rows(kind, tmp_path):
    tok = build(kind)
    batch = as_lists(tok(TEXTS))
    rows = [row_of(batch, row) for row in range(len(TEXTS))]
    assert CHECKS[kind](tok, rows[2])
    assert [as_lists(tok(text)) for text in TEXTS] == [as_lists(tok.encode_plus(text)) for text in TEXTS] == rows
    assert as_lists(tok.batch_encode_plus(TEXTS)) == batch
    tok.prepare(DIALOGUES, examples="every-turn").save(tmp_path / "store")
    data = rw.load_prepared(tmp_path / "store")
    assert list(data) == rows
    padded = as_lists(tok(TEXTS, padding=True, return_tensors="pt"))
    assert as_lists(next(data.batches(9, return_tensors="pt"))) == as_lists(data.collator()(rows)) == padded
    assert padded["entities"][-1][0] == PAD


@pytest.mark.parametrize("kind", [Preprocess, Entities, Sep, Bos, Encodes])
def test_spans_follow_the_hooks(kind):
    tok = build(kind)
    got = tok(TEXTS[2], return_entity_spans=True)
    words = [tok.decode(got["input_ids"][a:b]).strip() for a, b in got["entity_spans"] if a >= 0]
    assert words == {Preprocess: ["It"], Encodes: []}.get(kind, ["Up (2009)", "It"])
    assert tok.prepare(DIALOGUES, examples="every-turn", return_entity_spans=True)[2] == dict(got)


def test_nested_results_pad_and_reach_a_model():
    tok = build(Unicrs)
    padded = tok.pad([tok(text) for text in TEXTS], return_tensors="np")
    assert as_lists(padded) == as_lists(tok(TEXTS, padding=True))
    assert tok.model_inputs(padded, 1)["input_ids"] is padded["prompt"]["input_ids"]


def test_an_override_that_pads_for_itself():
    class Padded(rw.BaseTokenizer):
        def encodes(self, encode_funcs, texts, *args, **kwargs):
            return super().encodes(encode_funcs, texts, **kwargs | {"padding": True, "return_tensors": "pt"})

    assert list(build(Padded).prepare(DIALOGUES)) == list(build(rw.BaseTokenizer).prepare(DIALOGUES))


@pytest.mark.parametrize("recipe", ["unicrs-rec", "unicrs-gen", "chat-sft"])
def test_hooks_under_a_recipe(recipe):
    class Same(rw.BaseTokenizer):
        def preprocess(self, text):
            return text

    class Loud(rw.BaseTokenizer):
        def preprocess(self, text):
            return text.replace(" you", " YOU")

    corpus = sample_corpus()
    options = {"catalog": corpus.catalog, "tokenizers": pretrained(SMOL)}
    expected = list(rw.BaseTokenizer.from_recipe(recipe, **options).prepare(corpus))
    assert list(Same.from_recipe(recipe, **options).prepare(corpus)) == expected
    loud = Loud.from_recipe(recipe, **options)
    assert any(" YOU" in loud.decode(loud.model_inputs(row)["input_ids"]) for row in loud.prepare(corpus))
    if recipe != "unicrs-rec":
        with pytest.raises(rw.InputError, match="cannot honour an override of replace_sep_token"):
            Sep.from_recipe(recipe, **options).prepare(corpus)


def test_a_shared_name_keeps_its_id_through_hooks():
    tok = Sep(catalog=rw.Catalog(["It", "It"]), tokenizers=pretrained(GPT2))
    row = tok.prepare([rw.Dialogue([rw.Turn("user", "It <sep>", [rw.Mention(0, 2, 1), rw.Mention(None, None, 0)])])])[0]
    assert row["entities"] == [1, 0] and tok.decode(row["input_ids"]) == "User: It <sep>"


def test_a_subclass_round_trips(tmp_path):
    tok = Unicrs(4, {3: {7: "a"}, 4: {"7": [{1: 2}]}}, ENTITIES)
    tok.add_tokens(["liked"])
    tok.save_pretrained(tmp_path)
    for loader in (Unicrs, rw.BaseTokenizer):
        loaded = loader.from_pretrained(tmp_path)
        assert type(loaded) is Unicrs and loaded.weights == tok.weights
        assert as_lists(loaded(TEXTS)) == as_lists(tok(TEXTS))
    assert Unicrs.from_pretrained(tmp_path, context_length=3).context_length == 3
