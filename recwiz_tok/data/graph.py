"""A knowledge graph over a catalogue's entities, and the arrays that graph networks take."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from recwiz_tok.checks import check_choice, check_whole
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.derived_catalog import DerivedCatalog, merge_catalogs
from recwiz_tok.data.entity_refs import Entity, look_up
from recwiz_tok.data.graph_files import not_a_triple, read_triples
from recwiz_tok.errors import InputError
from recwiz_tok.files.cells import cell_id, cell_text
from recwiz_tok.files.header import is_number
from recwiz_tok.ragged import Array, converter

# Relation numbers size an embedding, so one far beyond any real graph is a wrong column.
_MAX_RELATION = 2**20
_SELF_LOOP = "self loop"


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A knowledge graph over a catalogue's entities. Make one with `from_file` or `from_triples`.

    `triples` is an array of shape [n, 3] that holds head id, relation number and tail id, sorted and without repeats.
    """

    catalog: Catalog
    triples: Array
    relations: list[str]
    # Triples that `on_unknown="skip"` or `pruned` left out.
    skipped: int = 0

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        catalog: Catalog | None = None,
        *,
        on_unknown: str = "error",
        encoding: str = "utf-8",
        sheet: str | None = None,
    ) -> Graph:
        """Read a table of triples, N-Triples, or JSON: `{head: [[relation, tail]]}` or a list of triples."""
        triples = read_triples(Path(path), encoding, sheet)
        if not triples:
            raise InputError(f"{path} holds no triples")
        try:
            return cls.from_triples(triples, catalog, on_unknown=on_unknown)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_triples(
        cls, triples: Iterable[Sequence[int | str]], catalog: Catalog | None = None, *, on_unknown: str = "error"
    ) -> Graph:
        """Heads and tails are ids if all are whole numbers, else keys, names or DBpedia URIs. So are relations.

        Args:
            catalog: By default derived from the triples.
            on_unknown: For entities that the catalogue lacks: "error", "skip" their triples, or "extend" a copy
                of the catalogue with them, as entities that are not items.
        """
        check_choice("on_unknown", on_unknown, ("error", "skip", "extend"))
        rows = _as_texts(triples)
        nodes = sorted({node for head, _, tail in rows for node in (head, tail)})
        by_id = all(map(_is_id, nodes))
        if not by_id:
            _check_no_ids_among_names(rows, catalog)
        # A number among names, such as a year, is never taken for a key.
        keys = {node for node in nodes if catalog and not is_number(node) and catalog.id_of_key(node) is not None}
        entities = [Entity("", node) if by_id or node in keys else Entity.named(node) for node in nodes]
        if catalog is None:
            catalog = merge_catalogs([DerivedCatalog(entities)])
        ids = look_up(entities, catalog)
        missing = [entities[place] for place in np.flatnonzero(ids < 0).tolist()]
        if missing and (on_unknown == "error" or (by_id and on_unknown == "extend")):
            named = ", ".join(repr(entity.dbpedia or entity.label) for entity in missing[:5])
            fix = '"skip" leaves their triples out' + ("" if by_id else ', and "extend" adds them')
            raise InputError(
                f"the catalogue lacks {len(missing):,} of the graph's {'ids' if by_id else 'entities'}: "
                f"{named}{', ...' if missing[5:] else ''}; on_unknown={fix}"
            )
        if missing and on_unknown == "extend":
            catalog = catalog.extend(merge_catalogs([DerivedCatalog(e._replace(item=False) for e in missing)]))
            ids = look_up(entities, catalog)

        id_of = dict(zip(nodes, ids.tolist(), strict=True))
        number_of, relations = _number_relations({relation for _, relation, _ in rows})
        table = np.array([(id_of[h], number_of[r], id_of[t]) for h, r, t in rows], np.int64).reshape(-1, 3)
        known = (table >= 0).all(axis=1)
        return cls(catalog, _distinct_rows(table[known]), relations, int((~known).sum()))

    def __len__(self) -> int:
        return len(self.triples)

    def __repr__(self) -> str:
        return f"Graph({len(self):,} triples, {len(self.relations):,} relations, {len(self.catalog):,} entities)"

    def subgraph(self, around: Corpus | Iterable[int], hops: int = 2) -> Graph:
        """The triples within `hops` steps, in either direction, of some ids or of a corpus's entities. No id moves."""
        if hops < 0:
            raise InputError(f"hops must be 0 or more, not {hops}")
        if isinstance(around, Corpus):
            seeds = np.unique(around.entity_ids)
            if around.catalog is not self.catalog:
                seeds = around.catalog.translate(seeds, self.catalog)
                seeds = seeds[seeds >= 0]
        else:
            seeds = np.fromiter(around, np.int64)
        reached = np.zeros(len(self.catalog), bool)
        reached[self.catalog.rows(seeds)] = True
        heads, tails = self.catalog.rows(self.triples[:, 0]), self.catalog.rows(self.triples[:, 2])
        kept = np.zeros(len(self), bool)
        for _ in range(hops):
            before, kept = kept, reached[heads] | reached[tails]
            if np.array_equal(before, kept):
                break
            reached[heads[kept]] = reached[tails[kept]] = True
        return replace(self, triples=self.triples[kept])

    def with_self_loops(self, rows: int | None = None) -> Graph:
        """With an edge from each entity to itself, under one more relation, in place of any such edges that it had.

        Args:
            rows: For a model whose entity table is longer than the catalogue: every id below this gets a loop.
        """
        check_whole("rows", rows, int(self.catalog.ids.max(initial=-1)) + 1, optional=True)
        ids = self.catalog.ids if rows is None else np.arange(rows)
        relations = list(dict.fromkeys([*self.relations, _SELF_LOOP]))
        loops = np.column_stack([ids, np.full(len(ids), relations.index(_SELF_LOOP)), ids])
        edges = self.triples[self.triples[:, 0] != self.triples[:, 2]]
        return replace(self, triples=_distinct_rows(np.concatenate([edges, loops])), relations=relations)

    def pruned(self, min_count: int = 1) -> Graph:
        """Only the relations with at least this many triples, numbered from 0 with no gaps. Self-loops always stay."""
        check_whole("min_count", min_count, 1)
        counts = np.bincount(self.triples[:, 1], minlength=len(self.relations))
        kept = (counts >= min_count) | np.array([name == _SELF_LOOP for name in self.relations], bool)
        triples = self.triples[kept[self.triples[:, 1]]]
        triples[:, 1] = (np.cumsum(kept) - 1)[triples[:, 1]]
        relations, skipped = list(compress(self.relations, kept)), self.skipped + len(self) - len(triples)
        return replace(self, triples=triples, relations=relations, skipped=skipped)

    def tensors(self, return_tensors: str = "np", *, inverse_relations: bool = False) -> dict[str, Any]:
        """`edge_index` [2, n] with each edge in both directions, `edge_type` [n] and `item_ids`, all int64.

        With `inverse_relations`, the way back along relation r has the type `r + len(relations)`.
        """
        convert = converter(return_tensors)
        back = self.triples[:, ::-1] + [0, len(self.relations) * inverse_relations, 0]
        edges = _distinct_rows(np.concatenate([self.triples, back]))
        arrays = {"edge_index": edges.T[::2], "edge_type": edges[:, 1], "item_ids": self.catalog.item_ids}
        return {name: convert(np.array(values, np.int64, order="C")) for name, values in arrays.items()}


def _is_id(node: str) -> bool:
    return node.isdecimal() and node.isascii()


def _check_no_ids_among_names(rows: list[tuple[str, ...]], catalog: Catalog | None) -> None:
    """For a graph that will be read as names, where an id would become an entity called "1001"."""
    heads, tails = ({row[at] for row in rows} for at in (0, 2))
    are_numbers = all(2 * sum(map(_is_like_an_id, side)) > len(side) for side in (heads, tails))
    are_unknown_numbers = catalog and all(map(_is_id, heads)) and all(catalog.id_of(head) is None for head in heads)
    if are_numbers or are_unknown_numbers:
        odd = min(node for node in heads | tails if not _is_id(node))
        raise InputError(
            f"the entities look like ids, but {odd[:40]!r} is no id; write all of them as whole numbers, 0 or more, "
            "or all as names"
        )


def _is_like_an_id(node: str) -> bool:
    return is_number("".join(node.split()))


def _as_texts(triples: Iterable[Sequence[Any]]) -> list[tuple[str, ...]]:
    """In a column of numbers, 1001.0 is the id 1001. Among names, "2.0" is a film."""
    rows = list(triples)
    for row in rows:
        if isinstance(row, str) or len(row) != 3:
            raise not_a_triple(row)
    columns = []
    for cells in zip(*rows, strict=True):
        texts = {cell: cell_text(cell) for cell in set(cells)}
        if not all(texts.values()):
            raise not_a_triple(next(row for row, cell in zip(rows, cells, strict=True) if not cell_text(cell)))
        if all(map(is_number, texts.values())):
            texts = {cell: cell_id(cell) for cell in texts}
        columns.append(map(texts.__getitem__, cells))
    return list(zip(*columns, strict=True))


def _distinct_rows(table: Array) -> Array:
    table = table[np.lexsort(table.T[::-1])]
    return table[np.diff(table, axis=0, prepend=-1).any(axis=1)]


def _number_relations(names: set[str]) -> tuple[dict[str, int], list[str]]:
    if all(name.isdecimal() and len(name) < 10 and int(name) < _MAX_RELATION for name in names):
        numbers = {name: int(name) for name in names}
        return numbers, list(map(str, range(max(numbers.values(), default=-1) + 1)))
    return {name: number for number, name in enumerate(sorted(names))}, sorted(names)
