"""Properties over tokenizers whose configuration is drawn too: model, normaliser, splitting and added tokens."""

import json
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ENTITIES, plain_text
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import TokenizersBackend

import recwiz_tok as rw
from recwiz_tok.encoding.backends import by_word, giga

TRAINING = ["User: hi there, I liked Up (2009)  and It\n\nSystem: the END is 很好 é § <s> [S] |x|"] * 5
SPLITTERS = {
    "bytes": lambda: pre_tokenizers.ByteLevel(add_prefix_space=False),
    "llama": lambda: pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(giga.CHECKED_PATTERNS[0]), "isolated"),
            pre_tokenizers.ByteLevel(False, use_regex=False),
        ]
    ),
    "bert": pre_tokenizers.BertPreTokenizer,
    "metaspace": lambda: pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]),
}
NORMALIZERS = {None: lambda: None, "NFC": normalizers.NFC, "NFKC": normalizers.NFKC, "bert": normalizers.BertNormalizer}
TOKENS = ["[S]", "<s>", "END", "§§", "é!", "|x|", "hi<", "  ", "\n", " [S]", "[S] ", "\n\n"]


@cache
def trained(splitter):
    if splitter == "bert":
        model, trainer = models.WordPiece(unk_token="?"), trainers.WordPieceTrainer
    elif splitter == "metaspace":
        pieces = sorted({*"".join(TRAINING), *" ".join(TRAINING).split(), "▁", "▁hi"} - {" ", "\n"})
        model, trainer = models.Unigram([("?", 0), *((piece, -1.0) for piece in pieces)], 0), None
    else:
        model, trainer = models.BPE(), trainers.BpeTrainer
    backend = Tokenizer(model)
    backend.pre_tokenizer = SPLITTERS[splitter]()
    if trainer:
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        backend.train_from_iterator(TRAINING, trainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False))
    if trainer is trainers.BpeTrainer:
        backend.decoder = decoders.ByteLevel()
    return backend.to_str()


def build(splitter, normalizer, added):
    """The first added token is the separator."""
    backend = Tokenizer.from_str(trained(splitter))
    backend.normalizer = NORMALIZERS[normalizer]()
    tokens = [AddedToken(text, **flags) for text, flags in added.items()]
    backend.add_tokens(tokens)
    own = TokenizersBackend(tokenizer_object=backend)
    own.sep_token = tokens[0].content
    return own


def flags(**fixed):
    rare = st.sampled_from([False, False, True])
    drawn = {"lstrip": rare, "rstrip": rare, "normalized": st.booleans(), "special": st.booleans()}
    drawn["single_word"] = st.sampled_from([False] * 7 + [True])
    return st.fixed_dictionaries(drawn | {name: st.just(value) for name, value in fixed.items()})


def configurations(tokens, **fixed):
    added = st.dictionaries(st.sampled_from(tokens), flags(**fixed), min_size=1, max_size=3)
    return st.tuples(st.sampled_from(sorted(SPLITTERS)), st.sampled_from([None, *NORMALIZERS]), added)


PIECES = [" ", "  ", "\n", "hi", "é", "e\u0301", "很", "<entity>It</entity>", "<sep>", "<eos>"]


@given(configurations(TOKENS), st.data())
@settings(max_examples=400)
def test_ids_equal_the_wrapped_tokenizers(configuration, data):
    own = build(*configuration)
    turn = st.lists(st.sampled_from(PIECES) | st.sampled_from(list(configuration[2])), max_size=6).map("".join)
    turns = data.draw(st.lists(turn, min_size=1, max_size=4))
    texts = ["<sep>".join(turns[: end + 1]) for end in range(len(turns))]
    try:
        expected = own([plain_text(text, own)[0] for text in texts])["input_ids"]
    except BaseException as error:
        # tokenizers itself panics where two stripping tokens claim the same spaces.
        assert type(error).__name__ == "PanicException"
        return
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=own)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_word, "_WORTH_IT", 0)
        assert tok(texts)["input_ids"] == expected
        assert tok(texts[-1])["input_ids"] == expected[-1]
        assert tok(texts, return_entity_spans=True)["input_ids"] == expected
        assert [row["input_ids"] for row in tok.prepare([turns], examples="every-turn")] == expected


LOOK_ALIKES = ["［S］", "[s]", "＜s＞", "<\x01s>", "ＥＮＤ", "end", "𝐄ND", "e\u0301!", "E!", "｜x｜"]


@given(configurations(["[S]", "<s>", "END", "§§", "é!", "|x|", "\n\nEND"], special=True), st.data())
@settings(max_examples=300)
def test_escaped_text_never_gives_a_special_token(configuration, data):
    splitter, normalizer, added = configuration
    own = build(*configuration)
    pieces = st.sampled_from(list(added)) | st.sampled_from(LOOK_ALIKES) | st.sampled_from(PIECES)
    typed = "".join(data.draw(st.lists(pieces, min_size=1, max_size=5)))
    tok, specials = rw.BaseTokenizer(ENTITIES, tokenizers=own), set(own.convert_tokens_to_ids(list(added)))
    ids = tok(rw.escape(typed))["input_ids"]
    assert specials.isdisjoint(ids), json.dumps(typed)
    assert specials.isdisjoint(tok(rw.escape(typed), rw.escape(typed))["input_ids"])
    assert tok([rw.escape(typed)] * 2)["input_ids"] == [ids] * 2
    raw = rw.Recipe("raw", (), (rw.fields.Context(roles=("", "")),), "dialogue")
    as_corpus = rw.BaseTokenizer(ENTITIES, tokenizers=own, recipe=raw).prepare([rw.Dialogue([rw.Turn("user", typed)])])
    assert as_corpus[0]["input_ids"] == ids
    if splitter in ("bytes", "llama") and normalizer is None:
        assert own.decode(ids) == typed
