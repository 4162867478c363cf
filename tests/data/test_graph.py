import json

import pytest
from dialogue_samples import PIXAR, UP, chat, delimited, write

from recwiz_tok import Catalog, Graph, InputError, read_corpus

CATALOG = Catalog(["Up", "Pixar", "Coco", "1917", "Mexico"], [10, 11, 12, 13, 14], items=[10, 12, 13])
TRIPLES = [
    ("Up", "made by", "Pixar"),
    ("Coco", "made by", "Pixar"),
    ("Coco", "set in", "Mexico"),
    ("1917", "like", "1917"),
]
NUMBERED = [[10, 1, 11], [12, 1, 11], [12, 2, 14], [13, 0, 13]]
FORMS = {
    "names.tsv": delimited(TRIPLES * 2, "\t"),
    "bars.txt": delimited(TRIPLES[::-1], "|"),
    "header.csv": delimited([["Graph"], ["Tail", "Head", "Relation"], *((t, h, r) for h, r, t in TRIPLES)], ";"),
    "ids.txt": "\ufeff" + delimited(NUMBERED, " "),
    "list.json": json.dumps(TRIPLES),
    "edges.json": json.dumps({12: [[2, 14], [1, 11], [1, 11]], 10: [[1, 11]], 13: [[0, 13]]}),
    "named.json": json.dumps({head: [[r, t] for h, r, t in TRIPLES if h == head] for head, _, _ in TRIPLES}),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_triples(tmp_path, name):
    assert Graph.from_file(write(tmp_path, name, FORMS[name]), CATALOG).triples.tolist() == NUMBERED


def test_n_triples_meet_a_dbpedia_catalogue(tmp_path):
    catalog = Catalog.from_file(write(tmp_path, "entity2id.json", json.dumps({UP: 4, PIXAR: 2})))
    path = write(tmp_path, "kg.nt", f'# films\n{UP} <by> {PIXAR} .\n{UP} <label> "Up . <x>"@en .\n')
    assert Graph.from_file(path, catalog).triples.tolist() == [[4, 0, 2]]


def test_derived_ids_do_not_depend_on_order():
    one, other = Graph.from_triples(TRIPLES), Graph.from_triples(TRIPLES[::-1])
    assert (one.catalog, one.relations, one.triples.tolist()) == (
        other.catalog,
        other.relations,
        other.triples.tolist(),
    )
    assert one.catalog.names == sorted(CATALOG.names)


def test_what_the_catalogue_lacks_is_named_skipped_or_added(tmp_path):
    with pytest.raises(InputError, match=r"kg\.json: the catalogue lacks 1 of the graph's ids: '99'"):
        Graph.from_file(write(tmp_path, "kg.json", '{"10": [[0, 99]]}'), CATALOG)
    triples = [*TRIPLES, ("Up", "set in", "Venezuela")]
    with pytest.raises(InputError, match="'Venezuela'"):
        Graph.from_triples(triples, CATALOG)
    skipped = Graph.from_triples(triples, CATALOG, on_unknown="skip")
    assert (skipped.triples.tolist(), skipped.skipped) == (NUMBERED, 1)
    extended = Graph.from_triples(triples, CATALOG, on_unknown="extend")
    assert extended.triples.tolist() == sorted([*NUMBERED, [10, 2, 16]])
    assert (extended.catalog.name(16), extended.catalog.item_ids.tolist()) == ("Venezuela", [10, 12, 13])


def test_a_short_row_gives_its_line(tmp_path):
    with pytest.raises(InputError, match=r"kg\.tsv, line 3: expected a head"):
        Graph.from_file(write(tmp_path, "kg.tsv", "a\tb\tc\n\na\tb\n"))


@pytest.mark.parametrize(("hops", "kept"), [(0, 0), (1, 1), (2, 2), (3, 3), (10**9, 3)])
def test_the_subgraph_around_a_corpus(hops, kept):
    graph = Graph.from_triples(TRIPLES, CATALOG)
    corpus = read_corpus([chat({"content": "Up or Jaws", "items": ["Up", "Jaws"]})])
    assert (
        graph.subgraph(corpus, hops).triples.tolist() == graph.subgraph([10], hops).triples.tolist() == NUMBERED[:kept]
    )


def test_tensors_hold_each_edge_once_in_each_direction():
    def edges(arrays):
        return sorted(zip(*arrays["edge_index"].tolist(), arrays["edge_type"].tolist(), strict=True))

    graph = Graph.from_triples([(10, 1, 11), (11, 1, 10), (12, 0, 11)], CATALOG)
    tensors = graph.tensors("pt")
    assert edges(tensors) == edges(graph.tensors()) == [(10, 11, 1), (11, 10, 1), (11, 12, 0), (12, 11, 0)]
    assert tensors["item_ids"].tolist() == [10, 12, 13]
    assert {str(tensor.dtype) for tensor in tensors.values()} == {"torch.int64"}
    assert (11, 12, 2) in edges(graph.tensors(inverse_relations=True))
    assert graph.subgraph([], 1).tensors()["edge_index"].shape == (2, 0)


def test_real_graph(data):
    folder = data / "redial"
    catalog = Catalog.from_file(folder / "ievalm_entity2id.json", items=folder / "ievalm_item_ids.json")
    graph = Graph.from_file(folder / "ievalm_kg.json", catalog)
    written = json.loads((folder / "ievalm_kg.json").read_bytes())
    triples = {(int(head), *edge) for head, edges in written.items() for edge in edges}
    assert set(map(tuple, graph.triples.tolist())) == triples
    corpus = read_corpus(folder / "ievalm_valid.jsonl", catalog=catalog)
    seeds = set(corpus.entity_ids.tolist())
    assert len(graph.subgraph(corpus, 1)) == sum(head in seeds or tail in seeds for head, _, tail in triples)


def test_self_loops_and_rare_relations():
    catalog = Catalog("abc")
    graph = Graph.from_triples([(0, 7, 1), (1, 7, 2), (0, 3, 2), (1, 3, 1), (2, 9, 2)], catalog)
    assert graph.pruned().relations == ["3", "7", "9"]
    kept = graph.with_self_loops(rows=4).pruned(2)
    assert (kept.relations, kept.skipped) == (["7", "self loop"], 1)
    assert kept.triples.tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 2], [1, 1, 1], [2, 1, 2], [3, 1, 3]]
    assert kept.tensors()["edge_index"].shape == (2, 8)
    assert graph.with_self_loops().with_self_loops().pruned(99).triples.tolist() == [[n, 0, n] for n in range(3)]
    with pytest.raises(InputError, match="rows must be a whole number, 3 or more"):
        graph.with_self_loops(2)
