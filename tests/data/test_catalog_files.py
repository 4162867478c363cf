"""Catalogues from files, and growing and translating them."""

import json

import pytest
from dialogue_samples import UP, delimited, jsonl, write

from recwiz_tok import Catalog, InputError

NAMES = {4: "NA", 0: "None", 9: "null", 2: "1917", 7: "Amélie, Again"}
TABLE = [["id", "title"], *map(list, NAMES.items())]
FORMS = {
    "entity2id.json": json.dumps({name: i for i, name in NAMES.items()}),
    "strings.json": json.dumps({name: str(i) for i, name in NAMES.items()}),
    "id2entity.json": json.dumps(NAMES),
    "records.json": json.dumps([{"id": i, "name": name} for i, name in NAMES.items()]),
    "keyed.json": json.dumps({i: {"title": name} for i, name in NAMES.items()}),
    "records.jsonl": jsonl(*({"item_id": i, "title": name} for i, name in NAMES.items())),
    "plain.csv": delimited(TABLE),
    "windows.csv": "\ufeff"
    + delimited([["Films"], [], [" Movie ID", "TITLE "], *TABLE[1:], []], ";").replace("\n", "\r\n"),
    "zeros.tsv": delimited([TABLE[0], *([f"{i:03}", name] for i, name in NAMES.items())], "\t"),
    "entity2id.txt": "5\n" + "".join(f"{name}\t{i}\n" for i, name in NAMES.items()),
    "movies.dat": "".join(f"{i}::{name}::Drama\n" for i, name in NAMES.items()),
}


@pytest.mark.parametrize("name", FORMS)
def test_given_ids_are_kept(tmp_path, name):
    catalog = Catalog.from_file(write(tmp_path, name, FORMS[name]))
    assert (catalog.id2entity, catalog.pad_id) == (NAMES, 10)


def test_a_title_on_each_line(tmp_path):
    titles = ["[REC] (2007)", '"Crocodile" Dundee', "Matrix, The", "Title", "1917", "NA"]
    for start in (0, 1):
        path = write(tmp_path, "films.txt", "\r\n".join([*titles[start:], "", " NA "]))
        assert Catalog.from_file(path).names == titles[start:]
    assert Catalog.from_file(write(tmp_path, "films.json", json.dumps(titles))).names == titles


def test_dbpedia_uris_become_titles_and_stay_usable(tmp_path):
    catalog = Catalog.from_file(write(tmp_path, "entity2id.json", json.dumps({UP: 3, "Pixar": 1, "PIXAR": 1})))
    assert catalog.id2entity == {3: "Up (2009 film)", 1: "Pixar"}
    assert (catalog.entity2id[UP], catalog.entity2id["PIXAR"], catalog.outside_ids) == (3, 1, {"dbpedia": {UP: 3}})


def test_aliases_popularity_items_and_outside_ids(tmp_path):
    rows = [
        ["sku", "Product Name", "aka", "popularity", "is item", "imdbId"],
        ["A-1", "Up", "U|Oben; Là-haut", "1,200", "yes", "0114709"],
        ["007", "Pixar", '["a;b"]', "", "FALSE", ""],
    ]
    catalog = Catalog.from_file(write(tmp_path, "a.csv", delimited(rows)))
    assert catalog == Catalog(
        ["Up", "Pixar"],
        aliases={0: ["U", "Oben", "Là-haut"], 1: ["a;b"]},
        outside_ids={"imdb": {"0114709": 0}, "id": {"A-1": 0, "007": 1}},
        items=[0],
        popularity=[1200, 0],
    )
    catalog.save(tmp_path / "saved.json")
    assert Catalog.from_file(tmp_path / "saved.json") == catalog
    assert Catalog.from_file(write(tmp_path, "bare.json", json.dumps(catalog.to_dict()))) == catalog
    assert Catalog.from_file(tmp_path / "a.csv", items=write(tmp_path, "items.json", "[1]")).item_ids.tolist() == [1]


@pytest.mark.parametrize("written", [("1,200", "3.5"), ("1.200", "3,5"), ("1\xa0200", "3,50"), ("1.2e3", "3.500")])
def test_popularity_as_spreadsheets_write_it(tmp_path, written):
    path = write(
        tmp_path, "a.csv", delimited([["id", "title", "votes"], *zip(["1.0", "2.0"], "AB", written, strict=True)], ";")
    )
    assert Catalog.from_file(path) == Catalog("AB", [1, 2], popularity=[1200, 3.5])


def test_columns_can_be_given(tmp_path):
    path = write(tmp_path, "a.csv", "nr,titel,auch\n5,Oben,Up\n")
    catalog = Catalog.from_file(path, id_column="nr", name_column="Titel", aliases_column="auch")
    assert catalog.entity2id == {"Oben": 5, "Up": 5}
    with pytest.raises(InputError, match=r"'code'.*id_column="):
        Catalog.from_file(path, id_column="code", name_column="titel")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "nr,titel\n5,Oben\n", "'nr', 'titel'.*name_column="),
        ("a.csv", "id,title\n1,Up\n1,Coco\n", "line 3: the id 1 is already that of 'Up'"),
        ("a.csv", "id,title\n1,Up\n2,\n", "line 3: the name is empty"),
        ("a.csv", "id,title\n1,Matrix, The\n", "line 2: the row has 3 cells"),
        ("a.csv", "id,title,popularity\n1,Up,high\n", "line 2: the popularity 'high'"),
        ("a.csv", "id,title\n1,Amélie\n".encode("cp1252"), "line 2: the text is not UTF-8.*encoding="),
        ("a.txt", "\n", "lists no entities"),
        ("a.json", '{"Up": 0,\n"Coco" 1}', "line 2: JSON is malformed"),
        ("a.json", '{"Up": 0, "Coco": -1}', "'-1' is not"),
        ("a.json", '{"version": 3, "names": []}', "version 3"),
        ("a.pkl", b"\x80\x04K\x01.", "pickle"),
    ],
)
def test_a_bad_catalogue_says_why(tmp_path, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        Catalog.from_file(write(tmp_path, name, content))


def test_extending_moves_no_id():
    old = Catalog(["Up", "Heat"], [5, 2], outside_ids={"imdb": {"tt1": 5}}, popularity=[3, 4])
    more = Catalog(
        ["Oben", "Coco", "Pixar"], outside_ids={"imdb": {"tt1": 0, "tt2": 1}}, items=[0, 1], aliases={1: ["C"]}
    )
    new = old.extend(more)
    assert (new.id2entity, new.pad_id) == ({5: "Up", 2: "Heat", 7: "Coco", 8: "Pixar"}, old.pad_id)
    assert (new.item_ids.tolist(), new.popularity.tolist()) == ([2, 5, 7], [3, 4, 0, 0])
    assert (new.outside_ids, new.entity2id["C"]) == ({"imdb": {"tt1": 5, "tt2": 7}}, 7)
    assert new.extend(more) == new
    assert old.extend(["Heat", "Jaws", "Jaws"]).names == ["Up", "Heat", "Jaws"]
    assert len(old) == 2


def test_translating_goes_by_outside_id_then_by_name():
    ours = Catalog(["Heat", "Heat", "Up (2009)", "Jaws"], outside_ids={"redial": {"8": 0, "9": 1}, "id": {"7": 3}})
    theirs = Catalog(["Up  (2009)", "Heat", "Heat"], outside_ids={"redial": {"8": 2, "9": 1}, "id": {"7": 0}})
    assert ours.translate([0, 1, 2, 3], theirs).tolist() == [2, 1, 0, -1]


def test_renumbering_keeps_all_but_the_ids():
    sparse = Catalog(["Up", "Pixar"], [900, 70], aliases={70: ["P"]}, items=[900], outside_ids={"redial": {"900": 900}})
    dense = sparse.renumbered()
    assert (dense.entity2id, dense.item_ids.tolist(), dense.num_entities) == ({"Up": 0, "Pixar": 1, "P": 1}, [0], 3)
    assert dense.outside_ids == {"id": {"900": 0, "70": 1}, "redial": {"900": 0}}


def test_real_catalogues(data):
    films = Catalog.from_file(data / "redial/movies_with_mentions.csv")
    assert len(films) == len(films.outside_ids["redial"]) == 6_924
    assert films.popularity[films.names.index("Toy Story 2 (1999)")] == 26
    assert films.name(films.entity2id["Why Him? (2016)"]) == "Why Him%3F (2016)"
    sizes = {
        "movielens/movies.csv": 9_742,
        "redial/dbpedia_entity2id.json": 31_161,
        "inspired/dbpedia_entity2id.json": 17_320,
        "redial/ievalm_entity2id.json": 24_630,
        "linking/films.txt": 11_847,
    }
    assert {name: len(Catalog.from_file(data / name)) for name in sizes} == sizes
