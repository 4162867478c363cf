"""Graph files with other headers, other orders of columns, and ids that went through a float."""

import io
import json

import numpy as np
import pandas
import pytest
from dialogue_samples import delimited, write

from recwiz_tok import Catalog, Graph, InputError

TRIPLES = [(film, "studio", studio) for film, studio in (("Up", "Pixar"), ("Coco", "Pixar"), ("Shrek", "DreamWorks"))]
TRIPLES += [("2.0", "studio", "Lyca"), ("Pixar", "owner", "Disney"), ("Up", "type", "Film")]
IDS = [(1001, 0, 7), (1002, 0, 7), (1003, 0, 8), (7, 1, 9)]
NUMBERED = Catalog("abcdef", [7, 8, 9, 1001, 1002, 1003])


def named(graph):
    name = graph.catalog.name
    return sorted(
        (name(head), graph.relations[relation], name(tail)) for head, relation, tail in graph.triples.tolist()
    )


@pytest.mark.parametrize(
    "header",
    [
        "entity1 entity2 relation",
        "head_id:token tail_id:token relation_id:token",
        ":START_ID(Film) :END_ID :TYPE",
        "h t r",
        "From To Relationship",
        "source target type",
    ],
)
def test_a_header_gives_the_order_of_the_columns(tmp_path, header):
    rows = [header.split(), *((head, tail, relation) for head, relation, tail in TRIPLES)]
    for name, content in (("a.csv", delimited(rows)), ("a.kg", delimited(rows, "\t")), ("a.json", json.dumps(rows))):
        assert named(Graph.from_file(write(tmp_path, name, content))) == sorted(TRIPLES)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("Kopf", "Art", "Ziel"), *TRIPLES], "first row.*may be a header"),
        ([("film", "relation", "value"), TRIPLES[0]], "first row.*may be a header"),
        ([("a", "b", "c"), IDS[0]], "first row.*may be a header"),
        ([("head", "link", "tail"), *TRIPLES], "must be called head, relation and tail"),
        ([(h, t, r) for h, r, t in TRIPLES], "relation may be the last"),
        ([(h, t, r) for h, r, t in IDS], "relation may be the last"),
        ([(r, h, t) for h, r, t in TRIPLES], "relation may be the first"),
        ([(n % 2, n, n + 1) for n in range(30)], "relation may be the first"),
        ([*TRIPLES, ("Soul", "studio", "NULL")], "line 7: 'NULL' stands for no value"),
        ([*IDS, (7, 1, -1)], "'-1' is no id"),
        ([*IDS, (7, 1, "about 9")], "'about 9' is no id"),
        ([("1 001", 0, 7), ("1 002", 0, 7)], "'1 001' is no id"),
        ([("head", "relation", "tail")], "holds no triples"),
        ([*IDS, (7, 1, "9.78014E+12")], "lost digits"),
    ],
)
def test_a_doubtful_graph_is_refused(tmp_path, rows, message):
    with pytest.raises(InputError, match=f"a.csv.*{message}"):
        Graph.from_file(write(tmp_path, "a.csv", delimited(rows)))


def test_json_with_the_relation_last_is_refused(tmp_path):
    with pytest.raises(InputError, match="relation may be the last"):
        Graph.from_file(write(tmp_path, "a.json", json.dumps({h: [[t, r]] for h, r, t in IDS})), NUMBERED)


def test_ids_that_went_through_a_float(tmp_path):
    floats, saved = np.array(IDS, float), io.StringIO()
    np.savetxt(saved, floats)
    frame = pandas.DataFrame(floats, columns=["head", "relation", "tail"])
    frame.to_parquet(tmp_path / "a.parquet")
    for name, content in {"a.txt": saved.getvalue(), "a.csv": frame.to_csv(), "a.json": str(floats.tolist())}.items():
        write(tmp_path, name, content)
    graphs = [Graph.from_file(path, NUMBERED) for path in tmp_path.iterdir()] + [Graph.from_triples(floats)]
    assert [graph.triples.tolist() for graph in graphs] == [sorted(map(list, IDS))] * 5
    for hole in (None, float("nan")):
        with pytest.raises(InputError, match="expected a head"):
            Graph.from_triples([("Up", "studio", hole)])


def test_keys_and_ids_never_become_names(tmp_path):
    catalog = Catalog.from_file(write(tmp_path, "a.csv", "sku,title\nK-1,Up\n2009,Coco\n"))
    graph = Graph.from_triples([("K-1", "year", "2009")], catalog, on_unknown="extend")
    assert named(graph) == [("Up", "year", "2009")]
    with pytest.raises(InputError, match="look like ids, but 'Comedy'"):
        Graph.from_triples([(1001.0, "genre", "Comedy")], NUMBERED, on_unknown="extend")


def test_quotes_in_names_and_a_chosen_sheet(tmp_path):
    triples = [('"Weird', "like", "Up"), ("Up", "like", 'TV 55"'), ("Up", "like", '"Heroes"')]
    assert named(Graph.from_file(write(tmp_path, "a.tsv", "\n".join(map("\t".join, triples))))) == sorted(triples)
    with pandas.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name, rows in (("one", TRIPLES), ("other", triples)):
            pandas.DataFrame(rows, columns=["head", "relation", "tail"]).to_excel(book, sheet_name=name)
    assert named(Graph.from_file(tmp_path / "a.xlsx", sheet="other")) == sorted(triples)
