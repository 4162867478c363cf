"""Updating, extending and translating catalogues."""

import pytest
from dialogue_samples import write

import recwiz_tok as rw
from recwiz_tok import Catalog, InputError


@pytest.fixture
def table(tmp_path):
    return lambda *rows: Catalog.from_file(write(tmp_path, "a.csv", "\n".join(rows)))


@pytest.mark.parametrize(("column", "keys"), [("sku", "ABCD"), ("sku", "1234"), ("id", ["101", "102", "103", "104"])])
def test_an_update_adds_renames_retires_and_brings_back(table, column, keys):
    a, b, c, d = keys
    header = f"{column},title,price"
    week1 = table(header, f"{a},Kettle,1", f"{b},Toaster,2", f"{c},Cable,3")
    kettle, toaster, cable = week1.ids.tolist()
    week2 = week1.update(table(header, f"{d},Cable,9", f"{b},Grill,5", f"{a},Kettle,1"))
    new = week2.id_of_key(d)
    assert (new, week2.pad_id) == (week1.num_entities, week1.pad_id)
    assert week1.changes(week2) == ([new], [toaster], [cable], [])
    assert (week2.name(toaster), week2.id_of("Toaster"), week2.id_of("Cable")) == ("Grill", toaster, None)
    assert week2.item_ids.tolist() == [kettle, toaster, new] and week2.attribute_column("price") == ["1", "5", "3", "9"]

    listed = table(header, f"{c},Cable,4", f"{b},Toaster,5")
    week3 = week2.update(listed)
    assert week2.changes(week3) == week2.changes(listed) == ([], [toaster], [kettle, new], [cable])
    assert week3.aliases == {toaster: ["Grill"]} and week3.update(listed) == week3 == week1.continued_by(week3)
    assert listed.translate(listed.ids, week3).tolist() == [cable, toaster]


def test_an_update_with_the_same_rows_forgets_nothing(table):
    renamed = table("sku,title", "A,Kettle").update(table("sku,title", "A,Boiler"))
    assert renamed.continued_by(table("sku,title", "A,Boiler")).id_of("Kettle") == 0


def test_extending_goes_by_key(table):
    both = table("sku,title", "1001,Kettle", "1002,Cable").extend(
        table("sku,title", "1003,Cable", "1004,Rug", "1001,Pot")
    )
    assert [both.name(both.id_of_key(key)) for key in range(1001, 1005)] == ["Kettle", "Cable", "Cable", "Rug"]
    assert (len(both), both.id_of("Pot"), both.extend(["Cable"])) == (4, 1001, both)


def test_with_no_keys_names_decide_and_attributes_tell_namesakes_apart(table):
    header = "title,year,price"
    old = table(header, "Dune,1984,1", "Dune,2021,1", "Up,2009,1", "Heat,1995,1")
    listed = table(header, "Up,2009,2", "Dune,2021,2", "Heat,1986,2", "Dune,1984,2")
    assert old.changes(listed) == ([5], [], [3], [])
    assert old.translate(old.ids, listed).tolist() == [3, 1, 0, -1]


def test_entities_with_no_key_take_that_of_their_only_namesake(table):
    updated = Catalog(["Mug", "Cup"]).update(table("sku,title", "A,Cup", "B,Mug", "C,Mug"))
    assert (updated.keys, updated.retired.tolist()) == ([None, "A", "B", "C"], [0])


def test_given_ids_serve_as_keys_in_a_catalogue_saved_without_any(table):
    old = Catalog(["Kettle", "Mug"], [1001, 1002])
    assert old.changes(table("sku,title", "1001,Boiler", "1002,Mug", "1003,Mug")) == ([1004], [1001], [], [])


def test_other_entities_are_not_retired(table):
    old = table("sku,title", "A,Up").extend(Catalog(["Pixar"], items=[]))
    assert old.changes(table("sku,title", "A,Up")) == ([], [], [], [])


@pytest.mark.parametrize("names", ["XABCDE", "ABXCDE", "UVWXYZ"])
def test_row_numbers_that_shifted_are_refused_as_keys(table, names):
    old, new = (table("id,title", *(f"{n},{name}" for n, name in enumerate(own))) for own in ("ABCDE", names))
    with pytest.raises(InputError, match=r"ids name different things.*keys=None"):
        old.update(new)
    assert old.translate(old.ids, new).tolist() == [names.find(name) for name in "ABCDE"]
    assert old.changes(new.replace(keys=None)).renamed == [] != old.changes(new.replace(key_name="key")).renamed


def test_a_catalogue_whose_keys_all_changed_is_refused(table):
    old, new = (table("sku,title", *(f"{prefix}{n},Thing {n}" for n in range(30))) for prefix in "AB")
    with pytest.raises(InputError, match="no key in common"):
        old.update(new)


def test_renumbering_does_not_swap_namesakes(table):
    for catalog in (table("id,title", "1,Dune", "2,Dune", "3,Up"), Catalog(["Dune", "Dune", "Up"], [1, 2, 0])):
        dense = catalog.renumbered()
        assert catalog.translate(catalog.ids, dense).tolist() == [0, 1, 2]
        assert dense.translate([0, 1, 2], catalog).tolist() == catalog.ids.tolist()


def test_a_new_key_with_an_old_title_translates_to_nothing(table):
    for old, new in (("A", "Z"), ("11", "12")):
        ours = table("sku,title", f"{old},Cable")
        assert ours.translate(ours.ids, table("sku,title", f"{new},Cable")).tolist() == [-1]
    assert table("id,title", "11,Up").translate([11], table("id,title", "12,Up")).tolist() == [12]


PAGES = [
    *("It (2017 film)", "It (novel)", "I.T. (film)", "Deadpool", "Deadpool (film)", "The Matrix", "Heat (1986 film)"),
    *("Kidnap (2017 film)", "Heat (1972 film)", "Jumanji", "Amélie", "Home Alone (upcoming film)", "Carrie (novel)"),
]
JOINS = {
    "It (2017)": "It (2017 film)",
    "It (1990)": None,
    "Deadpool (2016)": "Deadpool (film)",
    "Matrix, The (1999)": "The Matrix",
    "Heat (1995)": None,
    "Heat": None,
    "Kidnap (2016)": "Kidnap (2017 film)",
    "Amelie (2001)": "Amélie",
    "Home Alone (1990)": None,
    "Carrie (1976)": None,
}


def test_titles_join_an_encyclopaedias_where_only_one_can_be_meant():
    pages, films = Catalog(PAGES), Catalog([*JOINS, "Jumanji (1995)", "Jumanji (2017)"])
    assert list(map(pages.id2entity.get, films.translate(films.ids, pages).tolist())) == [*JOINS.values(), None, None]
    assert pages.translate([0, 1, 3, 4], films).tolist() == [0, -1, -1, 2]
    corpus = rw.read_corpus([f"User: hi<sep>System: <entity>{title}</entity>" for title in films.names], catalog=pages)
    assert list(map(pages.name, corpus.entity_ids)) == list(filter(None, JOINS.values()))


def test_outside_an_encyclopaedia_a_title_needs_its_year():
    theirs = Catalog(["Dune", "Matrix, The (1999)"])
    assert Catalog(["Dune (2021)", "The Matrix (1999)"]).translate([0, 1], theirs).tolist() == [-1, 1]


def test_redial_joins_dbpedia_and_movielens(data):
    films = Catalog.from_file(data / "redial/movies_with_mentions.csv")
    pages = Catalog.from_file(data / "redial/dbpedia_entity2id.json")
    assert (films.translate(films.ids, pages) >= 0).sum() >= 6000
    assert rw.read_corpus(data / "redial/test_data.jsonl", catalog=pages).num_mentions > 0.9 * 8521
    # The two use some of the same numbers for other films.
    other = Catalog.from_file(data / "movielens/movies.csv")
    pairs = zip(films.names, films.translate(films.ids, other).tolist(), strict=True)
    years = [(name[-6:], other.name(i)[-6:]) for name, i in pairs if i >= 0]
    assert len(years) > 3000 and all(ours == theirs for ours, theirs in years)
    assert films.extend(other).keys[: len(films)] == films.keys
