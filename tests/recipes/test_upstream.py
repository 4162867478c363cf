"""The recipes on the original models' own tables and files, against their counts and recorded rows."""

import gzip
import json
from collections import Counter

import pytest

import recwiz_tok as rw

pytestmark = pytest.mark.filterwarnings("ignore::recwiz_tok.UnknownEntityWarning")


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


@pytest.mark.parametrize("name, different", [("unicrs-rec", 0), ("unicrs-pretrain", 0), ("unicrs-gen", 5)])
def test_unicrs_rows(data, name, different):
    """UniCRS masks a title where a string search finds it. Here a label goes to its best occurrence."""
    recorded = load(data / "reference/unicrs.json.gz")
    catalog = rw.Catalog.from_file(data / "inspired/dbpedia_entity2id.json").replace(items=recorded["items"])
    prepared = rw.BaseTokenizer.from_recipe(name, catalog=catalog).prepare(data / "inspired/unicrs_dev.jsonl")
    theirs = Counter(
        repr((r["context"], r["prompt"], sorted(r["entities"]), r["label"])) for r in recorded["rows"][name]
    )
    ours = Counter(
        repr((r["context_input_ids"], r["prompt_input_ids"], sorted(r["entities"]), r.get("rec_labels")))
        for r in prepared
    )
    assert ours.total() == theirs.total() and (ours - theirs).total() == different


@pytest.fixture
def kgsf_catalog(data):
    table = load(data / "kgsf/entities.json.gz")
    return rw.Catalog(table["names"], outside_ids={"redial": table["redial"]}, items=table["items"])


def test_kgsf(data, kgsf_catalog):
    corpus = rw.read_corpus(data / "redial/test_data.jsonl", catalog=kgsf_catalog)
    tables = {"words": data / "kgsf/word2index.json", "concepts": data / "kgsf/concept2index.json"}

    def prepared(name, **options):
        tok = rw.BaseTokenizer.from_recipe(name, catalog=kgsf_catalog, **tables, **options)
        assert len(tok) == 23_929
        return tok.prepare(corpus)

    rec, gen = prepared("kgsf-rec", upstream=True), prepared("kgsf-gen", upstream=True)
    assert (len(prepared("kgsf-rec")), len(rec), len(gen)) == (4933, 4003, 7087)
    for batch in (next(rec.batches(64)), next(gen.batches(64))):
        widths = {key: batch[key].shape[1] for key in ("db_vec", "entity_multi_hot", "concept_multi_hot", "response")}
        assert widths == {"db_vec": 64_368, "entity_multi_hot": 64_368, "concept_multi_hot": 29_309, "response": 30}
        assert (batch["entity_vector"][:, -1] == 0).all() and ((batch["rec_labels"] > 0) == batch["rec"]).all()
        for vector, mask in zip(batch["db_vec"], batch["dbpedia_mask"], strict=True):
            assert set(vector.nonzero()[0]) == set(mask) - {64_362}
    ours = (batch for batch in gen.batches(1, return_tensors="np"))
    same = [
        (row["input_ids"][0].tolist(), row["concept_mask"][0].tolist()) == (want["context"], want["concept_mask"])
        for want, row in zip(load(data / "reference/kgsf.json.gz"), ours, strict=False)
    ]
    assert same.count(False) == 10, "those are the contexts in which KGSF leaves HTML escaped"


def test_kgsf_graph(data, kgsf_catalog):
    graph = rw.Graph.from_file(data / "kgsf/graph.json.gz", kgsf_catalog).with_self_loops(64_368).pruned(251)
    arrays = graph.tensors()
    assert arrays["edge_index"].shape == (2, 365_028) and set(arrays["edge_type"]) == set(range(46))


def test_kbrd(data):
    corpus = rw.read_corpus(data / "redial/test_data.jsonl")
    rec, gen = (rw.BaseTokenizer.from_recipe(name, corpus=corpus, upstream=True) for name in ("kbrd-rec", "kbrd-gen"))
    responses = gen.prepare(corpus)
    assert (len(rec.prepare(corpus)), len(responses)) == (4969, 7978)
    assert gen.decode(responses[0]["response"]) == "__start__ you should watch __unk__ __end__"


@pytest.mark.parametrize(
    "folder, dialogues, items, counts",
    [("opendialkg", "valid_data", "item_ids", (1167, 3329)), ("inspired", "test_data", "movie_ids", (303, 960))],
)
def test_crslab(data, folder, dialogues, items, counts):
    entities, items, words, dialogues = (
        data / f"crslab/{folder}/{name}.json.gz" for name in ("entity2id", items, "token2id", dialogues)
    )
    catalog, table = rw.Catalog.from_file(entities, items=items), load(words)
    rec, gen = (
        rw.BaseTokenizer.from_recipe(name, catalog=catalog, words=table).prepare(dialogues)
        for name in ("kbrd-rec", "kbrd-gen")
    )
    assert (len(rec), len(gen)) == counts
    said = [table.get(word, 3) for message in load(dialogues)[-1]["dialog"] for word in message["text"]]
    written = gen[-1]["input_ids"] + gen[-1]["response"][1:-1]
    assert written == said[: len(written)]


def test_crslab_pieces_spell_the_words(data):
    words = rw.read_corpus(data / "crslab/opendialkg/valid_data.json.gz")[:20]
    gpt2, bert = (rw.read_corpus(data / f"crslab/opendialkg/twenty_{name}.json") for name in ("gpt2", "bert"))
    assert gpt2.texts == words.texts and len(bert.texts) == 120
    assert [text.replace(" ", "") for text in bert.texts] == [text.lower().replace(" ", "") for text in words.texts]


def test_an_entity_that_is_an_item_elsewhere_is_no_target():
    catalog = rw.Catalog(["Up", "Heat", "Pixar"], items=[0, 1])
    answer = {"role": "assistant", "content": "Unlike Up, Heat is grim", "items": ["Heat"], "entities": ["Up"]}
    tok = rw.BaseTokenizer.from_recipe("unicrs-rec", catalog=catalog)
    assert [row["rec_labels"] for row in tok.prepare([[{"role": "user", "content": "Hi"}, answer]])] == [1]


def test_a_catalogue_that_outgrows_kgsfs_rows_is_refused():
    catalog, turns = rw.Catalog(["Up"], [70_000]), [["User: hi", "System: <entity>Up</entity>"]]
    options = {"catalog": catalog, "words": {"hi": 4}, "upstream": True}
    with pytest.raises(rw.InputError, match="64,368 rows, but the catalogue has ids up to 70,000"):
        rw.BaseTokenizer.from_recipe("kgsf-gen", **options).prepare(turns)
    data = rw.BaseTokenizer.from_recipe("kgsf-gen", entity_rows=70_005, **options).prepare(turns)
    assert len(data[0]["db_vec"]) == 70_005 and data[0]["rec"] == 0
