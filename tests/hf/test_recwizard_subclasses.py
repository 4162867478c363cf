"""Each thing that RecWizard's own subclasses ask of the base class."""

import copy
import pickle
import re

import pytest
import transformers
from datasets.fingerprint import Hasher
from support import BERT, ENTITIES, PAD, T5, as_lists, pretrained
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

import recwiz_tok as rw

TEXT = "so-so <entity>It</entity><sep>so"


class AtHyphens:
    def pre_tokenize(self, text):
        text.split(lambda _, piece: piece.replace("-", " ") or piece.split(" ", "removed"))

    def decode_chain(self, tokens):
        return ["-".join(tokens)]


def python_words():
    """Its pre-tokenizer and decoder are written in Python, so `deepcopy` and `save_pretrained` refuse it."""
    backend = Tokenizer(models.WordLevel({"<unk>": 0, "<pad>": 1, "so": 2, "It": 3, "</s>": 4}, "<unk>"))
    words = transformers.TokenizersBackend(tokenizer_object=backend, pad_token="<pad>", eos_token="</s>")
    words.backend_tokenizer.pre_tokenizer = pre_tokenizers.PreTokenizer.custom(AtHyphens())
    words.backend_tokenizer.decoder = decoders.Decoder.custom(AtHyphens())
    return words


class ByTurn(rw.BaseTokenizer):
    """A row for each turn, by its own route through the hooks and the wrapped tokenizers."""

    def __init__(self, **kwargs):
        super().__init__(tokenizers=[pretrained(BERT), python_words()], **kwargs)
        self.eos_token_id = self.tokenizers[1].eos_token_id

    def encode_plus(self, text, **kwargs):
        turns = [self.entity_pattern.sub(r"\1", turn) for turn in self.pattern_sep_token.split(text)]
        functions = [tokenizer.batch_encode_plus for tokenizer in self.tokenizers]
        first, second = self.encodes(functions, [turns, turns], add_special_tokens=False, **kwargs)
        return {"input_ids": first["input_ids"], "words": second["input_ids"], "tokens": first.tokens(0)}

    def batch_encode_plus(self, texts, **kwargs):
        return {"dialogues": [self(text, **kwargs)["words"] for text in texts]}


def test_a_call_goes_through_encode_plus_or_batch_encode_plus():
    tok = ByTurn(entity2id=ENTITIES)
    assert tok(TEXT, padding=True)["words"] == [[2, 2, 3], [2, 1, 1]]
    assert tok([TEXT, "It"]) == {"dialogues": [[[2, 2, 3], [2]], [[3]]]}
    assert tok.encode(TEXT) == tok(TEXT)["input_ids"]
    with pytest.raises(rw.InputError, match="only a call can honour an override of batch_encode_plus"):
        tok.prepare([[TEXT]])


def test_escaped_text_stays_text_on_a_subclasss_own_route():
    assert ByTurn()(rw.escape("a [SEP] <sep>"))["tokens"] == ["a", "[", "sep", "]", "<", "sep", ">"]


def test_an_override_may_pass_on_to_the_base_class():
    class Shouting(rw.BaseTokenizer):
        def encode_plus(self, text, text_pair=None, **kwargs):
            return super().encode_plus(text + "!", text_pair, **kwargs)

    bert = pretrained(BERT)
    tok = Shouting(tokenizers=bert)
    fingerprint = Hasher.hash(tok)
    assert dict(tok("a", "b", text_target="c")) == {**bert("a!", "b", text_target="c!"), "entities": []}
    assert tok(["a"])["input_ids"] == bert(["a"])["input_ids"]
    assert tok.tokenizers[0].batch_encode_plus([("a", "b")]) == bert(["a"], ["b"])
    assert Hasher.hash(tok) == fingerprint


def test_another_streams_end_id_leaves_the_primary_alone():
    tok = ByTurn()
    assert (tok.eos_token_id, tok.tokenizers[0].eos_token) == (4, None)
    tok.eos_token = "[SEP]"
    assert tok.eos_token_id == 102


def test_patterns_of_ones_own_take_effect():
    class Wiki(rw.BaseTokenizer):
        entity_pattern = re.compile(r"\[\[(.*?)\]\]")

    tok = Wiki(ENTITIES, tokenizers=pretrained(T5))
    tok.pattern_sep_token = re.compile(r" \|+ ")
    usual = rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(T5))
    own_text, usual_text = (
        "[[It]] || <entity>a < b</entity><sep>",
        "<entity>It</entity><sep><entity>a < b</entity><sep>",
    )
    assert tok(own_text, return_entity_spans=True) == usual(usual_text, return_entity_spans=True)
    assert tok.prepare([[own_text]])[0]["entities"] == tok.process_entities(own_text)[1] == [2, 3]
    typed = "[[It]] | so"
    assert tok(rw.escape(typed)) == usual(typed)
    assert list(tok.prepare([rw.Dialogue([rw.Turn("user", typed)])])) == [dict(usual(f"User: {typed}"))]


class Early(rw.BaseTokenizer):
    def __init__(self, table, **kwargs):
        self.id2entity, self.pad_entity_id, self.padding_side = table, 0, "left"
        self.entity2id = {name: number for number, name in self.id2entity.items()}
        self.max_entities, self.pad_token_id = 1, 100
        self.seen = self.pad_entity_id, self.padding_side, len(self.entity2id)
        super().__init__(**kwargs)

    def get_init_kwargs(self):
        return {"table": self.id2entity}


def test_attributes_set_before_the_base_constructor(tmp_path):
    tok = Early({7: "It", 9: None}, tokenizers=pretrained(BERT))
    tok.save_pretrained(tmp_path)
    assert tok.seen == (0, "left", 2)
    for own in (tok, Early.from_pretrained(tmp_path)):
        assert own([TEXT * 2, ""], padding=True)["entities"] == [[7], [0]]
        assert (own.id2entity, own.pad_token) == ({7: "It"}, "[UNK]")
    assert rw.BaseTokenizer(id2entity={7: "It", 8: None}).pad_entity_id == 9


def test_an_entity_only_tokenizer_among_the_others(tmp_path):
    entities, bert = rw.BaseTokenizer(ENTITIES), pretrained(BERT)
    tok, usual = rw.BaseTokenizer(tokenizers=[bert, entities]), rw.BaseTokenizer(ENTITIES, tokenizers=bert)
    tok.save_pretrained(tmp_path)
    for own in (tok, rw.BaseTokenizer.from_pretrained(tmp_path), pickle.loads(pickle.dumps(tok))):
        batch = own([TEXT, "a"], padding=True, return_tensors="np", return_entity_spans=True)
        assert as_lists(batch) == usual([TEXT, "a"], padding=True, return_entity_spans=True)
        assert own.tokenizers[1].decode_entities(batch["entities"]) == [["It"], []] and own.is_fast
    assert tok.prepare([[TEXT]])[0] == usual.prepare([[TEXT]])[0]
    assert tok.pad([tok(TEXT), tok("a")])["entities"] == [[2], [PAD]]
    assert rw.BaseTokenizer(tokenizers=[entities, bert]).prepare([[TEXT]])[0]["entities"] == [2]
    with pytest.raises(rw.InputError, match="different catalogues"):
        rw.BaseTokenizer(tokenizers=[bert, entities, rw.BaseTokenizer({"Other": 2})])


class OnlyEntities(rw.BaseTokenizer):
    pass


def test_a_wrapped_subclass_finds_itself_in_the_outer_ones_folder(tmp_path):
    rw.BaseTokenizer(tokenizers=[transformers.ByT5Tokenizer(), OnlyEntities(ENTITIES)]).save_pretrained(tmp_path)
    assert OnlyEntities.from_pretrained(tmp_path)("<entity>It</entity>") == {"raw_text": "It", "entities": [2]}


def test_a_tokenizer_with_python_parts_is_still_copied():
    words = python_words()
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=words)
    tok.add_tokens(["new"])
    other = copy.deepcopy(tok)
    other.add_tokens(["newer"])
    assert (len(words), len(tok), len(other)) == (5, 6, 7)
    assert other.encode(TEXT + " new") == [2, 2, 3, 4, 2, 5] and other.decode([2, 3]) == "so-It"
    assert tok.prepare([[TEXT]])[0] == dict(tok(TEXT))
    assert rw.BaseTokenizer.from_recipe("kbrd-gen", entity2id=ENTITIES, tokenizers=words).encode("so-so") == [2, 2]


def test_python_parts_come_back_from_the_constructor_or_the_caller(tmp_path):
    tok = ByTurn(entity2id=ENTITIES)
    tok.tokenizers[1].add_tokens(["new"])
    tok.save_pretrained(tmp_path)
    assert rw.BaseTokenizer.from_pretrained(tmp_path)("so-so new")["words"] == [[2, 2, 5]]

    with pytest.warns(UserWarning, match="written in Python"):
        rw.BaseTokenizer(ENTITIES, tokenizers=python_words()).save_pretrained(tmp_path)
    with pytest.raises(rw.StoreError, match="pre_tokenizer of tokenizer0 is written in Python"):
        rw.BaseTokenizer.from_pretrained(tmp_path)
    assert rw.BaseTokenizer.from_pretrained(tmp_path, tokenizers=python_words()).encode("so-so") == [2, 2]
