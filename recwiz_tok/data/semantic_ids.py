"""Semantic ids: a short code for each item, from its embedding, by residual k-means."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from recwiz_tok.checks import check_whole
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.item_codes import Codebooks
from recwiz_tok.errors import InputError, RecwizError
from recwiz_tok.ragged import Array

Numbers = tuple[int, ...]

_MAX_LEVELS = 26
_BEAM = 8
_ROUNDS = 3
# Rows that are scored at once, and the most that the centres are fitted to, for each centre.
_RUN, _ROWS_A_CENTRE = 1024, 256


class SemanticIds(dict[int, Numbers]):
    """Each item's code by entity id. A tokenizer that is made with it also keeps its `codebooks`."""

    def __init__(self, codes: Mapping[int, Numbers], codebooks: Codebooks) -> None:
        super().__init__(codes)
        self.codebooks = codebooks

    def reconstruct(self, ids: Any) -> Array:
        """The vectors that these items' codes stand for."""
        return _vectors_of(np.array([self[int(i)] for i in ids]), self.codebooks.centres)


def semantic_ids(
    catalog: Catalog,
    embeddings: Any,
    levels: int = 3,
    size: int = 256,
    seed: int = 0,
    *,
    earlier: SemanticIds | None = None,
) -> SemanticIds:
    """A distinct code of `levels` numbers under `size` for each item, for `from_recipe(codes=...)`.

    Args:
        embeddings: A row for each entity, in the order of `catalog.names`; or a dictionary by id or by key.
        earlier: The result for an earlier catalogue. Its codes and codebooks stay, and only new items get codes.
    """
    known: Mapping[int, Numbers] = earlier or {}
    ids = [entity_id for entity_id in catalog.ever_item_ids.tolist() if entity_id not in known]
    vectors = vectors_for(ids, embeddings, catalog)
    if earlier is not None:
        return with_more_items(earlier, ids, vectors)
    for name, value, least in (("levels", levels, 1), ("size", size, 2), ("seed", seed, 0)):
        check_whole(name, value, least)
    if levels > _MAX_LEVELS or not ids:
        raise InputError(f"semantic ids need a catalogue with items, and have at most {_MAX_LEVELS} levels")
    _check_room(len(ids), levels, size)
    return with_more_items(SemanticIds({}, Codebooks.of(_fitted(vectors, levels, size, seed))), ids, vectors)


def vectors_for(ids: list[int], embeddings: Any, catalog: Catalog) -> Array:
    """These entities' rows of a caller's embeddings."""
    if isinstance(embeddings, Mapping):
        by_id = dict(zip(catalog.ids_of(embeddings), embeddings.values(), strict=True))
        if missing := [entity_id for entity_id in ids if entity_id not in by_id]:
            raise InputError(f"embeddings= lacks {len(missing):,} items, the first being {catalog.name(missing[0])!r}")
        vectors = _as_matrix([_plain(by_id[entity_id]) for entity_id in ids] or [[0]])[: len(ids)]
    else:
        vectors = _as_matrix(_plain(embeddings))
        if len(vectors) != len(catalog):
            raise InputError(
                f"embeddings= has {len(vectors):,} rows, but the catalogue has {len(catalog):,} entities; give one "
                "for each, in the order of catalog.names, or a dictionary by key or id"
            )
        vectors = vectors[catalog.rows(np.array(ids, np.int64))]
    for place in np.flatnonzero(~np.isfinite(vectors).all(axis=1))[:1]:
        raise InputError(f"the embedding of {catalog.name(ids[place])!r} is not finite")
    return vectors


def _plain(values: Any) -> Any:
    return values.detach().float().cpu().numpy() if hasattr(values, "detach") else values


def _as_matrix(rows: Any) -> Array:
    try:
        matrix = np.asarray(rows, np.float32)
    except (TypeError, ValueError):
        matrix = np.zeros(0, np.float32)
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError("embeddings= must be rows of numbers, all of one length")
    return matrix


def _check_room(items: int, levels: int, size: int) -> None:
    if size**levels < items:
        raise InputError(f"{levels} levels of {size} give {size**levels:,} codes, too few for {items:,} items")


def _fitted(vectors: Array, levels: int, size: int, seed: int) -> Array:
    """Each level's centres are k-means of what the levels before it leave over."""
    try:
        import faiss
    except ImportError:
        raise RecwizError("semantic_ids needs faiss: pip install 'recwiz-tok[faiss]'") from None

    vectors = vectors[np.random.default_rng(seed).permutation(len(vectors))[: _ROWS_A_CENTRE * size]]
    centres = np.zeros((levels, size, vectors.shape[1]), np.float32)
    used, rest = min(size, len(vectors)), vectors
    for level in range(levels):
        means = faiss.Kmeans(rest.shape[1], used, seed=seed + level, min_points_per_centroid=1)
        means.train(rest)
        centres[level, :used] = means.centroids
        rest = rest - means.centroids[means.assign(rest)[1]]
    # Each level was fitted before the later ones existed, so all of them gain from being fitted again.
    for _ in range(_ROUNDS):
        codes = _best_codes(vectors, centres)[:, 0]
        rest = vectors - _vectors_of(codes, centres)
        for level, own in enumerate(codes.T):
            shift = np.zeros_like(centres[level])
            np.add.at(shift, own, rest)
            shift /= np.bincount(own, minlength=size).clip(1)[:, None]
            centres[level] += shift
            rest -= shift[own]
    return centres


def _vectors_of(codes: Array, centres: Array) -> Array:
    return np.sum([centres[level][codes[:, level]] for level in range(len(centres))], axis=0)


def _distances(rest: Array, centres: Array) -> Array:
    return (rest**2).sum(-1, keepdims=True) - 2 * rest @ centres.T + (centres**2).sum(-1)


def _best_codes(vectors: Array, centres: Array) -> Array:
    """[vectors, a few, levels]: the codes that a beam search finds nearest, best first."""
    runs = []
    for start in range(0, len(vectors), _RUN):
        rest = vectors[start : start + _RUN, None]
        rows, codes = np.arange(len(rest))[:, None], np.zeros((len(rest), 1, 0), np.int64)
        for own in centres:
            scores = _distances(rest.reshape(-1, own.shape[1]), own).reshape(len(rest), -1)
            kept = np.argpartition(scores, min(_BEAM, scores.shape[1]) - 1)[:, :_BEAM]
            beams, numbers = np.divmod(kept[rows, np.argsort(scores[rows, kept], kind="stable")], len(own))
            rest, codes = rest[rows, beams] - own[numbers], np.dstack([codes[rows, beams], numbers])
        runs.append(codes)
    return np.concatenate(runs)


def with_more_items(earlier: SemanticIds, ids: list[int], vectors: Array) -> SemanticIds:
    """Each of these items takes the nearest code that is still free."""
    centres, codes = earlier.codebooks.centres, dict(earlier)
    levels, size, dimensions = centres.shape
    if ids and vectors.shape[1] != dimensions:
        raise InputError(f"these embeddings have {vectors.shape[1]} dimensions, but the codebooks have {dimensions}")
    _check_room(len(codes) + len(ids), levels, size)
    uses = Counter(code[:length] for code in codes.values() for length in range(1, levels + 1))

    def nearest_free(vector: Array, best: Numbers) -> Numbers:
        code: Numbers = ()
        for level, own in enumerate(centres):
            preferred = [best[level]] if code == best[:level] else []
            order = (*preferred, *np.argsort(_distances(vector, own), kind="stable").tolist())
            number = next(n for n in order if uses[*code, n] < size ** (levels - level - 1))
            code, vector = (*code, number), vector - own[number]
        return code

    for entity_id, vector, best in zip(ids, vectors, _best_codes(vectors, centres) if ids else (), strict=True):
        choices = list(map(tuple, best.tolist()))
        free = [code for code in choices if code not in uses]
        code = codes[entity_id] = free[0] if free else nearest_free(vector, choices[0])
        uses.update(code[:length] for length in range(1, levels + 1))
    return SemanticIds(codes, earlier.codebooks)
