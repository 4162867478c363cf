"""What earlier releases stored opens whole. Never write these folders again: add others for a new version."""

import json
from pathlib import Path

import pytest
from support import as_lists

import recwiz_tok as rw

FIXTURES = Path(__file__).parents[1] / "fixtures"
each_of_version_1 = pytest.mark.parametrize("name", ["kgsf", "redial", "spans", "messages"])


def prepared_again(name):
    tok = rw.BaseTokenizer.from_pretrained(FIXTURES / "v1" / name)
    options = {"examples": "recommend", "return_entity_spans": True, "truncation": True} if name == "spans" else {}
    return tok, tok.prepare(FIXTURES / "v1/dialogues.jsonl", **options)


@each_of_version_1
def test_stores_of_every_version_and_their_tokenizer_give_the_recorded_batch(name):
    expected = json.loads((FIXTURES / "v1" / f"{name}.json").read_text())
    for data in (*(rw.load_prepared(FIXTURES / version / name) for version in ("v1", "v2")), prepared_again(name)[1]):
        assert as_lists(next(data.batches(99))) == as_lists(data.collator("np")(list(data))) == expected


@each_of_version_1
def test_a_version_1_store_learns_what_its_outputs_are_and_keeps_that_when_saved(name, tmp_path):
    tok, fresh = prepared_again(name)
    old = rw.load_prepared(FIXTURES / "v1" / name)
    old.save(tmp_path / "again")
    for data in (old, rw.load_prepared(tmp_path / "again")):
        assert data.to_arrow() == fresh.to_arrow() and data.summary == old.summary
        assert repr(tok.inspect(data, -1)) == repr(tok.inspect(fresh, -1))
    assert json.loads((tmp_path / "again/prepared.json").read_text())["version"] == 2
    with pytest.raises(rw.StoreError, match="before rows knew their origin"):
        old.origin(0)


def test_a_version_2_tokenizer_and_its_store():
    folder = FIXTURES / "v2/closed"
    tok, expected = rw.BaseTokenizer.from_pretrained(folder), json.loads((FIXTURES / "v2/closed.json").read_text())
    for data in (rw.load_prepared(folder), tok.prepare(FIXTURES / "v2/logs.jsonl")):
        assert (list(data), data.origin(0)) == ([expected], ("a", 3))


def test_a_version_1_catalogue_gets_its_keys_and_keeps_what_a_shared_name_meant():
    catalog = rw.Catalog.from_file(FIXTURES / "v1-catalog/catalog.json")
    assert (catalog.keys, catalog.id_of("Dune"), catalog.id_of("P")) == (["K-1", "K-2", "K-3"], 0, 2)
    assert catalog.outside_ids == {"id": {"K-1": 0, "K-2": 1, "K-3": 2}, "imdb": {"tt1": 1}}
    assert (catalog.item_ids.tolist(), catalog.popularity.tolist(), catalog.pad_id) == ([0, 1], [1, 2, 3], 3)


def test_a_version_2_catalogue_and_a_tokenizer_with_semantic_ids():
    catalog = rw.Catalog.from_file(FIXTURES / "v2/catalog.json")
    assert (catalog.id2entity, catalog.retired.tolist()) == ({0: "Kettle", 1: "Desk Lamp", 3: "Rug"}, [0])
    assert (catalog.attribute_column("price"), catalog.id_of("Lamp")) == (["20", 12, 8.5], 1)
    tok = rw.BaseTokenizer.from_pretrained(FIXTURES / "v2/updated")
    assert tok.catalog == catalog
    newer = tok.with_catalog(catalog.extend(["Mat"]), embeddings={4: [0, 1]})
    assert [newer.encode(f"<entity>{name}</entity>") for name in ("A", "B", "C", "Mat")] == [
        [6, 8],
        [7, 8],
        [6, 9],
        [7, 9],
    ]
