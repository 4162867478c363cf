"""`grammar` under the two engines that vLLM and SGLang use, on the exported tokenizer."""

import gzip
import json
import random

import llguidance
import llguidance.hf
import pytest
import xgrammar
from hypothesis import example, given
from hypothesis import strategies as st
from serving_support import (
    CATALOG,
    GENRE,
    IRON,
    IRON_2,
    ITEMS,
    RETIRED,
    STYLES,
    UP,
    chat_tok,
    like_llama_2,
    tagged,
)
from support import SMOL, pretrained
from transformers import AutoTokenizer

import recwiz_tok as rw


class Engines:
    def __init__(self, tok, folder):
        tok.export(folder)
        self.stock = AutoTokenizer.from_pretrained(folder)
        self._compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(self.stock), max_threads=1)
        self._tokens = llguidance.hf.from_tokenizer(self.stock, slices=[])

    def judge(self, gbnf, lark=None):
        """A function of an answer's ids or text: whether both engines let it be written and ended. They must agree."""
        first = xgrammar.GrammarMatcher(self._compiler.compile_grammar(gbnf))
        start = llguidance.LLMatcher(self._tokens, llguidance.grammar_from("grammar", lark or gbnf), log_level=0)
        assert not start.is_error(), start.get_error()

        def accepts(answer):
            ids = self.stock.encode(answer, add_special_tokens=False) if isinstance(answer, str) else answer
            first.reset()
            verdict = all(map(first.accept_token, [*ids, self.stock.eos_token_id]))
            assert (start.validate_tokens([*ids, self.stock.eos_token_id]) == len(ids) + 1) == verdict, answer
            return verdict

        return accepts


def judge(tok, folder, *ids, **options):
    accepts = Engines(tok, folder).judge(*(rw.grammar(tok, *ids, syntax=s, **options) for s in ("gbnf", "lark")))
    return lambda text: accepts(tok.encode(text, add_special_tokens=False))


@pytest.mark.parametrize("style", STYLES)
def test_one_item_and_a_list(style, tmp_path):
    tok = chat_tok(style)
    accepts = judge(tok, tmp_path)
    assert all(accepts(tagged(item)) for item in ITEMS)
    assert not any(map(accepts, ["", tagged(RETIRED), tagged(GENRE), " " + tagged(UP), tagged(UP) * 2, "Iron Man 3"]))
    accepts = judge(tok, tmp_path, [IRON_2, IRON, RETIRED, CATALOG.pad_id], k=2)
    assert accepts(f"1. {tagged(IRON)}\n2. {tagged(IRON_2)}")
    assert not any(accepts(f"1. {tagged(IRON)}{rest}") for rest in ("", f"\n2. {tagged(UP)}", f"\n3. {tagged(IRON)}"))


@pytest.mark.parametrize(
    "style, options, wrong",
    [
        ("marked", {}, ["<item>Iron Man 3</item>", "<item>Iron Man", "Up</item>"]),
        ("marked", {"items": rw.Items("marked", markers=("[[", "]]"))}, ["[[Iron]]", "[[[Iron Man]]"]),
        ("marked", {"items": rw.Items("marked", markers=("<b>", "^-"))}, ["<b>Iron^-", "a^-"]),
        ("token", {}, ["<item_99>", "<item_"]),
        ("token", {"items": rw.Items("token", token="@{}")}, ["@99", "@"]),
        ("codes", {}, ["<a_1>", "<b_0>", "<a_0><same_1>", "<a_1><b_7>"]),
    ],
)
def test_free_text(style, options, wrong, tmp_path):
    tok = chat_tok(style, **options)
    accepts = judge(tok, tmp_path, free_text=True)
    assert accepts("No idea.") and accepts(f"I <3 [it] <i>so</i>:\n{tagged(UP)}{tagged(IRON)} or {tagged(IRON_2)}. 好")
    assert not any(accepts(f"Try {text} now") for text in [tagged(RETIRED), *wrong])


@pytest.mark.parametrize("style", ["title", "marked"])
def test_the_spaces_that_sentencepiece_adds_are_allowed(style, tmp_path):
    base = like_llama_2()
    base.chat_template = base.chat_template.replace("} {{ m.content }} <", "}{{ m.content }}<")
    accepts = judge(chat_tok(style, base=base), tmp_path)
    assert accepts(tagged(IRON)) and not accepts("Iron")


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    return Engines(chat_tok(), tmp_path_factory.mktemp("exported"))


TITLES = st.text('ab1 "\\\n\t#|[]()*/\x01\x7f\x85é\u2028😀', min_size=1, max_size=5).filter(lambda t: t == t.strip())


@given(st.lists(TITLES, min_size=1, max_size=8), st.lists(TITLES, max_size=4))
@example(["a\nroot ::= [^a]*", "a\nstart: /.*/", "\x01a", "\x01", '" | "b', 'b"', 'b" "'], ["b"])
def test_titles_stay_text(engines, titles, others):
    tok = rw.BaseTokenizer(catalog=rw.Catalog(titles))
    for lark in (None, rw.grammar(tok, syntax="lark")):
        accepts = engines.judge(rw.grammar(tok), lark)
        for text in [*titles, *others, *(title[:-1] for title in titles), *(title + "a" for title in titles)]:
            assert accepts(text) == (text in titles)


@pytest.mark.parametrize("source", ["movielens", "amazon"])
def test_every_real_title_is_accepted_and_near_misses_are_not(source, data, tmp_path):
    if source == "movielens":
        catalog = rw.Catalog.from_file(data / "movielens/movies.csv")
    else:
        products = json.loads(gzip.decompress((data / "amazon/office_items.json.gz").read_bytes()))
        catalog = rw.Catalog(product["title"] for product in products.values())
    tok, titles = chat_tok(catalog=catalog, base=pretrained(SMOL)), [name.strip() for name in catalog.names]
    engines = Engines(tok, tmp_path)
    accepts, choose = engines.judge(rw.grammar(tok)), random.Random(0)
    assert all(map(accepts, engines.stock(titles)["input_ids"]))
    misses = set()
    for title in choose.sample(titles, 500):
        at = choose.randrange(len(title))
        misses |= {title[:-1], title + " 2", title[:at] + title[at + 1 :], title[:at] + "x" + title[at:], title.lower()}
    assert not any(map(accepts, misses - set(titles)))
    # What the grammar lets a model list is read back as those items.
    rows = [catalog.item_ids[at : at + 10].tolist() for at in range(0, len(titles), 10)]
    lists = ["\n".join(f"{n}. {catalog.name(item)}" for n, item in enumerate(row, 1)) for row in rows]
    assert set(rw.reward(tok, "recall@10")(lists, rows)) == {1.0}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"ids": [RETIRED, GENRE]}, "no item to put in"),
        ({"ids": [UP, 99]}, "99, which is no entity's id"),
        ({"ids": ["Up"]}, "integer entity ids"),
        ({"k": 0}, "k must be"),
        ({"k": 2, "free_text": True}, "one of the two"),
        ({"free_text": True}, "items='marked'"),
        ({"syntax": "ebnf"}, "gbnf, lark"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.grammar(chat_tok(), **options)
