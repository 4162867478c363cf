"""A million entities with five attributes; and, with the public data, semantic ids beside faiss's own quantiser.

Usage: python benchmarks/catalog.py [DATA]   DATA is the folder that has amazon/office_items.json.gz.
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv
import transformers
from harness import GPT2, Table, seconds, stock

import recwiz_tok as rw

ENTITIES = 1_000_000


def write_week(path: Path, week: int, numbered: bool) -> Path:
    """Each week retires, adds and renames a hundredth of the rows, changes every price, and lists them shuffled."""
    choose = random.Random(week)
    numbers = list(range(week * ENTITIES // 100, ENTITIES + week * ENTITIES // 100))
    choose.shuffle(numbers)
    with path.open("w") as file:
        file.write("sku,title,brand,category,colour,price,description\n")
        for n in numbers:
            key, title = 1000 + n if numbered else f"K-{n:07}", f"Product {n}" + f" v{week}" * (n % 100 == 0)
            price = choose.randrange(100, 99_999) / 100
            file.write(f'{key},{title},Brand {n % 997},Kind {n % 53},Colour {n % 11},{price},"Light, strong and {n}"\n')
    return path


def by_hand(path: Path) -> dict[str, int]:
    keys = pyarrow.csv.read_csv(path)["sku"].to_pylist()
    return dict(zip(keys, range(len(keys)), strict=True))


def updating(table: Table, folder: Path) -> None:
    for kind in ("numbers", "text"):
        first, second = (write_week(folder / f"{week}.csv", week, kind == "numbers") for week in (0, 1))
        old = rw.Catalog.from_file(first)
        ours = seconds(lambda old=old, second=second: old.update(rw.Catalog.from_file(second)))
        peer = seconds(lambda second=second: by_hand(second))
        table.compare(f"read and update, beside pyarrow and a dict: keys are {kind}", ours, peer, 1 / 5)

    updated = old.update(second)
    stock(GPT2).save_pretrained(folder / "stock")
    alone = seconds(lambda: transformers.AutoTokenizer.from_pretrained(folder / "stock")("a"))
    tok = rw.BaseTokenizer(catalog=updated, tokenizers=stock(GPT2))
    table.at_most("save the tokenizer", seconds(lambda: tok.save_pretrained(folder / "tok")), None, "s")
    ours = seconds(lambda: rw.BaseTokenizer.from_pretrained(folder / "tok")("<entity>Product 7</entity>"))
    table.at_most("load it and call it, beyond the wrapped tokenizer's time", ours - alone, 2, "s")
    size = sum(updated.attribute_table.stored(name).nbytes for name in updated.attribute_names)
    table.at_most("the five attributes in memory", size / 1e6, None, "MB")


def semantic(table: Table, data: Path) -> None:
    import faiss
    from sentence_transformers import SentenceTransformer

    catalog = rw.Catalog.from_file(data / "amazon/office_items.json.gz")
    vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(catalog.names)

    def with_faiss() -> np.ndarray:
        quantiser = faiss.ResidualQuantizer(vectors.shape[1], 3, 8)
        quantiser.cp.min_points_per_centroid = 1
        quantiser.train(vectors)
        return quantiser.decode(quantiser.compute_codes(vectors))

    codes = rw.semantic_ids(catalog, vectors)
    ours, theirs = (((guess - vectors) ** 2).sum(1).mean() for guess in (codes.reconstruct(catalog.ids), with_faiss()))
    table.at_most("semantic ids: squared error, over faiss's", ours / theirs, 1.05, "x")
    table.at_most("  codes that repeat", len(codes) - len(set(codes.values())), 0, "")
    table.compare("  time, beside faiss", seconds(lambda: rw.semantic_ids(catalog, vectors)), seconds(with_faiss), None)

    known = len(catalog) * 10 // 11
    first = rw.semantic_ids(catalog.replace(items=catalog.ids[:known]), vectors)
    later = rw.semantic_ids(catalog, vectors, earlier=first)
    table.at_most("  codes changed by a tenth more items", sum(later[i] != code for i, code in first.items()), 0, "")
    table.at_most("  codes that repeat then", len(catalog) - len(set(later.values())), 0, "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    args, results = parser.parse_args(), Table()
    with tempfile.TemporaryDirectory() as scratch:
        updating(results, Path(scratch))
    if args.data:
        semantic(results, args.data)
    results.finish()
