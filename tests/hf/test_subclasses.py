"""Subclasses with settings, patterns and outputs of their own."""

import pickle
import re

from support import BERT, GPT2, pretrained

import recwiz_tok as rw

CATALOG = rw.Catalog(["Up (2009)", "[REC] (2007)", "It"])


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
