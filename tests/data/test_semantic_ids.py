"""Codes from embeddings."""

import numpy as np
import pytest

import recwiz_tok as rw
from recwiz_tok import Catalog, InputError


def things(count):
    return Catalog([f"Thing {n}" for n in range(count)], keys=[f"K{n}" for n in range(count)])


def clustered(count):
    random = np.random.default_rng(0)
    return (random.normal(size=(4, 8))[np.arange(count) % 4] * 10 + random.normal(size=(count, 8))).astype(np.float32)


def test_codes_are_seeded_and_begin_alike_for_items_that_are_alike():
    codes = rw.semantic_ids(things(200), clustered(200), levels=3, size=8)
    assert codes == rw.semantic_ids(things(200), {f"K{n}": row for n, row in enumerate(clustered(200))}, 3, 8)
    assert codes != rw.semantic_ids(things(200), clustered(200), 3, 8, seed=1)
    assert len(set(codes.values())) == 200
    assert ((codes.reconstruct(range(200)) - clustered(200)) ** 2).mean() < 0.1 * clustered(200).var()


@pytest.mark.parametrize(("count", "levels", "size"), [(27, 3, 3), (2, 3, 256), (5, 1, 5)])
def test_equal_embeddings_get_distinct_codes_until_none_is_left(count, levels, size):
    codes = set(rw.semantic_ids(things(count), np.ones((count, 4)), levels, size).values())
    assert len(codes) == count and all(len(code) == levels and max(code) < size for code in codes)


@pytest.mark.parametrize(
    ("embeddings", "size", "message"),
    [
        (np.ones((4, 2)), 8, "4 rows, but the catalogue has 5"),
        ({"K0": [1, 2]}, 8, "lacks 4 items, the first being 'Thing 1'"),
        ([[1], [1], [np.nan], [1], [1]], 8, "'Thing 2' is not finite"),
        (["a"] * 5, 8, "rows of numbers"),
        (np.ones((5, 2)), 2, "4 codes, too few for 5"),
    ],
)
def test_bad_embeddings_say_why(embeddings, size, message):
    with pytest.raises(InputError, match=message):
        rw.semantic_ids(things(5), embeddings, levels=2, size=size)


def test_later_items_change_no_code():
    first = rw.semantic_ids(things(180), clustered(200)[:180], 3, 8)
    later = rw.semantic_ids(
        things(180).update(things(200)), {f"K{n}": clustered(200)[n % 7] for n in range(180, 200)}, earlier=first
    )
    assert first.items() < later.items() and len(set(later.values())) == 200
