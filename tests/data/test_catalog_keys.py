"""Keys are identities, and attributes are kept."""

import json
import pickle

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from dialogue_samples import delimited, jsonl, write

import recwiz_tok as rw
from recwiz_tok import Catalog, InputError
from recwiz_tok.data.unknown import AMBIGUOUS
from recwiz_tok.files import whole_columns


@pytest.fixture
def table(tmp_path):
    return lambda text, name="a.csv", **options: Catalog.from_file(write(tmp_path, name, text), **options)


def read(catalog, *mentions):
    said = {"role": "assistant", "content": "this", "mentions": [m | {"start": None} for m in mentions]}
    return rw.read_corpus([{"messages": [{"role": "user", "content": "hi"}, said]}], catalog=catalog)


def found(catalog, *mentions):
    return [next(iter(read(catalog, mention).entity_ids.tolist()), None) for mention in mentions]


def test_keys_and_attributes_are_read_saved_and_pickled(table, tmp_path):
    catalog = table("sku,title,brand,price,\nK-1,Mug,Acme, 3.50,\nK-2,Mug,NULL,4,x\n")
    assert (catalog.key(1), catalog.id_of_key("K-1"), catalog.id_of_key(0)) == ("K-2", 0, None)
    assert catalog.attributes(0) == {"brand": "Acme", "price": "3.50", "column 5": None}
    assert catalog.attribute_column("brand") == ["Acme", None]
    assert catalog.outside_ids["id"] == {"K-1": 0, "K-2": 1}
    catalog.save(tmp_path / "saved.json")
    copies = (
        Catalog.from_file(tmp_path / "saved.json"),
        pickle.loads(pickle.dumps(catalog)),
        Catalog(**catalog.to_dict()),
    )
    for copy in copies:
        assert copy == catalog and copy.attributes(1) == catalog.attributes(1) and copy.id_of("Mug") is None
    assert catalog != catalog.replace(attributes={"brand": ["Acme", "Other"]})
    with pytest.raises(InputError, match="no attribute 'colour'; it has: brand"):
        catalog.attribute_column("colour")


def test_json_attributes_keep_their_types_however_late_they_appear(table):
    records = [{"id": n, "title": f"T{n}"} for n in range(1500)] + [
        {"id": 1500, "title": "L", "tags": ["a"], "kg": 1.5}
    ]
    assert table(jsonl(*records), "a.jsonl").attributes(1500) == {"tags": ["a"], "kg": 1.5}


@pytest.mark.parametrize("column", ["id", "sku", "isbn", "ean"])
def test_numbers_too_large_for_an_embedding_are_keys(table, column):
    catalog = table(f"{column},title\n9780141036144,Emma\n9780060850524,Dune\n")
    assert (catalog.num_entities, catalog.key(1)) == (3, "9780060850524")
    assert found(catalog, {"id": 9780060850524}, {"id": 1}) == [1, None]


def test_large_numbers_in_a_mapping_or_in_dialogues_are_keys_too(table):
    assert table(json.dumps({"Emma": 9780141036144}), "entity2id.json").keys == ["9780141036144"]
    derived = read(None, {"id": 9780141036144, "entity": "Emma"}, {"id": 7, "entity": "Dune"}).catalog
    assert (derived.num_entities, derived.name(derived.id_of_key(9780141036144))) == (10, "Emma")
    assert found(derived, {"id": 7}) == [7]


def test_a_table_with_an_id_and_a_sku_keeps_both(table):
    catalog = table("id,sku,title\n5,K-1,Mug\n6,5,Cup\n7,,Pot\n")
    assert (catalog.ids.tolist(), catalog.keys) == ([5, 6, 7], ["K-1", "5", None])
    # A bare 5 could be either column's.
    assert found(catalog, {"id": "K-1"}, {"id": 7}, {"sku": 5}, {"id": 5}, {"id": 5, "name": "Mug"}) == [
        5,
        7,
        6,
        None,
        5,
    ]
    variants = table("product_id,sku,title\n1,S,Shirt\n1,M,Shirt\n")
    assert (variants.keys, variants.attributes(1)) == (["S", "M"], {"product_id": "1"})
    assert table("id,sku,title\n5,K-1,Mug\n", id_column="id").attributes(5) == {"sku": "K-1"}


def test_a_key_is_never_taken_for_a_row_number(table):
    for catalog in (
        table("id,title\n10,Up\n40,Coco\n41,Soul\n").renumbered(),
        table("id,title\nA,Up\n40,Coco\n41,Soul\n"),
    ):
        assert found(catalog, {"id": 2}, {"id": 40}, {"key": 1}) == [None, 1, None]


@pytest.mark.parametrize(("old", "other", "new"), [("A", "B", "Z"), ("1001", "1002", "1009")])
def test_the_key_decides_whatever_name_is_beside_it(table, old, other, new):
    catalog = table(f"sku,title\n{old},Cable\n{other},Speaker\n")
    cable = catalog.id_of("Cable")
    assert found(catalog, {"id": old, "name": "Speaker"}, {"id": old, "name": "a lead"}) == [cable, cable]
    assert read(catalog, {"id": new, "name": "Cable"}).unknown == {f"Cable ({new})": 1}


def test_a_small_number_under_id_may_be_another_catalogues(table):
    catalog = table("id,title\n1,Up\n2,Wool Rug\n")
    assert found(catalog, {"id": 2, "name": "Up"}, {"id": 2, "name": "Jaws"}, {"id": 2, "name": "rug"}) == [1, None, 2]


def test_a_shared_name_alone_is_counted_as_ambiguous(table):
    catalog = table("sku,title\nK-1,Dune\nK-2,Dune\nK-3,Up\n")
    corpus = read(catalog, {"name": "Dune"}, {"name": "Dune", "sku": "K-2"}, {"name": "K-1"}, {"name": "Heat"})
    assert (corpus.entity_ids.tolist(), corpus.notes[AMBIGUOUS]) == ([1, 0], 1)
    tok = rw.BaseTokenizer(catalog=catalog, on_unknown="ignore")
    tagged = "<entity>Dune</entity> <entity>K-2</entity> <entity>Up</entity>"
    assert tok(tagged)["entities"] == tok([tagged] * 2)["entities"][1] == [1, 2]
    assert tok.prepare([[tagged]]).summary.notes == {AMBIGUOUS: 1}
    assert tok.prepare(corpus).summary.notes == {AMBIGUOUS: 1, "mentions left as text: not in the catalogue": 1}
    with pytest.raises(InputError, match=r"'Dune' is ambiguous.*give its key"):
        rw.BaseTokenizer(catalog=catalog, on_unknown="error")(tagged)


def test_entity2id_says_what_a_shared_name_means():
    tok = rw.BaseTokenizer({"Dune": 4}, {3: "Dune", 4: "Dune"})
    assert tok("<entity>Dune</entity>")["entities"] == [4]


def test_a_title_that_is_a_number_is_not_taken_for_a_key(table):
    tok = rw.BaseTokenizer(catalog=table("id,title\n2012,Up\n"), on_unknown="ignore")
    assert tok("<entity>2012</entity>")["entities"] == []


def test_a_written_corpus_keeps_its_keys(table, tmp_path):
    catalog = table("sku,title\nK-1,Dune\nK-2,Dune\n")
    said = [{"role": "assistant", "content": "x", "mentions": [{"sku": "K-2"}], "shown": ["K-2", "K-1"]}]
    rw.write_corpus(rw.read_corpus([{"messages": said}], catalog=catalog), tmp_path / "out.jsonl")
    for other, ids in ((table("sku,title\nK-2,Sand\nK-1,Dune\n"), (0, 1)), (None, (1, 0))):
        corpus = rw.read_corpus(tmp_path / "out.jsonl", catalog=other)
        assert corpus[0].turns[0].shown == ids and corpus.catalog.key(corpus.entity_ids[0]) == "K-2"


def test_items_may_be_keys(table, tmp_path):
    text = "sku,title\nA,Up\n0,Pixar\nC,Coco\n"
    assert table(text, items=["A", "0"]).item_ids.tolist() == [0, 1]
    assert table(text, items=write(tmp_path, "items.json", "[0, 2]")).item_ids.tolist() == [0, 2]
    assert table(text).replace(items=["C"]).item_ids.tolist() == [2]
    with pytest.raises(InputError, match="items= has 'Z'"):
        table(text, items=["A", "Z"])


def test_rows_that_differ_in_an_attribute_are_different_entities(table):
    assert table(",title,year\n0,Dune,1984\n1,Dune,2021\n2,Dune,1984\n").attribute_column("year") == ["1984", "2021"]
    assert len(table("sku,title,size\nA,Hat,S\nA,Hat,S\n")) == 1
    with pytest.raises(InputError, match="line 3: the id A is given again with another 'size'"):
        table("sku,title,size\nA,Hat,S\nA,Hat,M\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("films.item", "item_id:token\tmovie_title:token_seq\tyear:token\n1\tUp\t2009\n2\tCoco\t2017\n"),
        ("films.dat", "year;title;id\n2009;Up;1.0\n2017;Coco;2.0\n"),
        ("films", "id|title|year\n1|Up|2009\n2|Coco|2017\n"),
    ],
)
def test_a_table_is_a_table_under_any_name(table, name, text):
    assert table(text, name) == Catalog(["Up", "Coco"], [1, 2], attributes={"year": ["2009", "2017"]})


def test_one_known_column_is_enough_for_a_table(table):
    assert table("title,year\nUp,2009\nCoco,2017\n", "a.txt").names == ["Up", "Coco"]
    assert table("Up\t1.0\nCoco\t2.0\n", "a.txt").id2entity == {1: "Up", 2: "Coco"}
    assert table('{"1.0": "Up", "2.0": "Coco"}', "a.json").id2entity == {1: "Up", 2: "Coco"}
    assert len(table("Movie, The\n20,000 Leagues\nFilm\nMatrix, The\n", "a.txt")) == 4


@pytest.mark.parametrize("text", ["<a_1>\tUp\t0\n<a_2>\tCoco\t1\n", "1,Up,2009\n2,Coco,2017\n", "nr|titel\n1|Oben\n"])
def test_a_table_with_no_known_header_is_refused(table, text):
    with pytest.raises(InputError, match=r"line 1: this looks like a table.*name_column="):
        table(text, "info.txt")


@pytest.mark.parametrize(
    "rows",
    [
        'K-1,"Mug, ""big""", Acme ,1\nK-2,5" Pot,,2.0\n',
        "1001.0,Two  spaces,NULL,1\n1002.0,\xa0Cup,N/A,\n",
        'K-1,"Two\nlines",a,1\nK-2, "Cup",b,2\n',
        "K-1,Mug,a,1\n,,,\n\nSKU,Title,Brand,Price\nK-1,Mug,a,1\nK-2,Cup,b,2\r\n",
        'K-1,"Mug,a,1\nK-2,Cup,b,2\n',
        "K-1,Mug,a,1\nK-2,Cup,b\nK-3,,b,2\n",
        "K-1,Mug,a,1\nK-1,Mug,a,2\n",
    ],
)
def test_arrow_reads_a_large_file_as_its_rows_would(table, monkeypatch, rows):
    def outcome():
        try:
            return table("sku,title,brand,price\n" + rows).to_dict()
        except InputError as error:
            return str(error)

    expected = outcome()
    monkeypatch.setattr(whole_columns, "_LARGE_BYTES", 0)
    assert outcome() == expected


def test_many_rows_are_held_in_arrow_through_an_update_and_a_save(table, tmp_path):
    def rows(numbers, price):
        return [["sku", "title", "brand", "price"], *([f"K{n}", f"Thing {n}", f"B{n}", price] for n in numbers)]

    old = table(delimited(rows(range(30_000), "1")))
    header, *body = rows(range(10, 30_010), 2.5)
    pyarrow.parquet.write_table(pyarrow.table(dict(zip(header, zip(*body, strict=True), strict=True))), tmp_path / "b")
    old.update(tmp_path / "b").save(tmp_path / "saved.json")
    new = Catalog.from_file(tmp_path / "saved.json")
    assert [new.attributes(i) for i in (9, 30_010)] == [
        {"brand": "B9", "price": "1"},
        {"brand": "B30009", "price": 2.5},
    ]
    assert isinstance(new.attribute_table.stored("brand"), pyarrow.Array) and np.array_equal(new.retired, range(10))


def test_a_wrong_catalogue_stops_reading_and_preparing(tmp_path, capsys):
    from recwiz_tok.cli import main

    shop = Catalog(["Mug", "Cup"], keys=["K-1", "K-2"])
    logs = write(
        tmp_path, "a.txt", "User: hi<sep>System: <entity>Heat</entity> <entity>Up</entity> <entity>Mug</entity>\n" * 30
    )
    cause = r"60 of 90 mentions of items get no id.*dialogues have 'Heat'.*catalogue has 'Mug' \(K-1\)"
    with pytest.raises(InputError, match=f"a.txt: {cause}.*allow_unknown=True"):
        rw.read_corpus(logs, catalog=shop)
    for source in (logs, rw.read_corpus(logs), rw.read_corpus(logs, catalog=shop, allow_unknown=True)):
        with pytest.raises(InputError, match=f"{cause}.*on_unknown='ignore'"):
            rw.BaseTokenizer(catalog=shop).prepare(source)
        assert rw.BaseTokenizer(catalog=shop, on_unknown="ignore").prepare(source).summary.mentions == 30

    shop.save(tmp_path / "shop.json")
    options = [str(logs), "--catalog", str(tmp_path / "shop.json")]
    prepare = ["prepare", *options, "--recipe", "chat-messages", "-o", str(tmp_path / "out")]
    assert main(prepare) == 1 and "60 of 90" in capsys.readouterr().err
    assert not (tmp_path / "out/prepared.json").exists()
    assert main([*prepare, "--on-unknown", "ignore"]) == main(["stats", *options]) == 0


def test_unknown_people_and_genres_do_not_stop_a_catalogue_of_items():
    said = {"role": "assistant", "content": "Up", "items": ["Up"], "entities": ["Pixar", "Comedy"]}
    corpus = rw.read_corpus([{"messages": [said]}] * 60, catalog=Catalog(["Up"]))
    assert (corpus.num_mentions, corpus.unknown.total()) == (60, 120)


def test_a_results_other_values_tell_namesakes_apart(table):
    catalog = table("sku,name,city,cuisine\nA,Roma,Davis,Pizza\nB,Roma,Napa,Pizza\n")
    results = [
        {"name": "Roma", "city": "napa", "cuisine": "Pizza"},
        {"name": "Roma", "city": "Reno", "cuisine": "Pizza"},
    ]
    said = [
        {"role": "user", "content": "hi"},
        {"role": "tool", "content": results},
        {"role": "assistant", "content": "x"},
    ]
    corpus = rw.read_corpus([said], catalog=catalog)
    assert corpus[0].turns[1].shown == (1,) and corpus.notes.total() == 1


def test_redials_numbers_are_the_keys_of_a_derived_catalogue():
    catalog = rw.read_corpus(rw.sample_folder() / "dialogues.jsonl").catalog
    assert catalog.name(catalog.id_of_key(1001)) == "Up (2009)"
