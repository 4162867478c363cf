"""Streaming: blocks, the catalogue that they derive, and files, folders and globs."""

import gzip
import json
import lzma
import pickle
import random
import tracemalloc
from dataclasses import asdict

import pytest
from dialogue_samples import SAMPLES, chat, delimited, jsonl, redial, write

from recwiz_tok import Catalog, Corpus, InputError, read_corpora, read_corpus
from recwiz_tok.readers import ReadOptions, expand_sources, iter_blocks, merge_catalogs


def contents(count):
    chats = [chat(f"hello {i}", {"content": f"Try Film {i % 7}", "items": [f"Film {i % 7}"]}) for i in range(count)]
    rows = [[i, t, ("user", "agent")[t % 2], f"Film {i % 7}", f"Film {i % 7}"] for i in range(count) for t in range(3)]
    random.Random(0).shuffle(rows)
    films = jsonl(*(redial({str(i % 9): f"Film {i % 9 % 7}"}, (1, "hi"), (2, f"@{i % 9}")) for i in range(count)))
    return {
        "redial.jsonl": films,
        "redial.jsonl.gz": gzip.compress(films.encode()),
        "chat.jsonl": jsonl(*chats).replace("\n", "\r\n"),
        "chat.json": json.dumps(chats, indent=1),
        "scattered.csv": delimited([["chat", "turn", "role", "text", "items"], *rows]),
        "tagged.txt": "".join(f"User: hi\nSystem: <entity>Film {i % 7}</entity>\n\n" for i in range(count)),
    }


CONTENTS = contents(40)


def shipped(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("name", CONTENTS)
@pytest.mark.parametrize("block_bytes", [1, 333, 10**6])
def test_blocks_add_up_to_the_whole_file(tmp_path, monkeypatch, name, block_bytes):
    path = write(tmp_path, name, CONTENTS[name])
    whole, blocks = read_corpus(path), list(map(shipped, iter_blocks(path, ReadOptions(), block_bytes)))
    assert blocks == list(iter_blocks(path, ReadOptions(), block_bytes))
    monkeypatch.setattr("recwiz_tok.readers.blocks.BLOCK_BYTES", 700)
    assert len(whole) == 40
    assert len(blocks) == 1 if block_bytes == 10**6 else len(blocks) > 4
    assert sum(block.size for block in blocks) == path.stat().st_size
    assert min(block.size for block in blocks) >= 0
    catalog = merge_catalogs(shipped(block.catalog()) for block in reversed(blocks))
    assert catalog == whole.catalog
    assert list(Corpus.concat([shipped(block.read(catalog)).with_catalog(catalog) for block in blocks])) == list(whole)
    assert blocks[-1].read(None).catalog == blocks[-1].catalog()


def test_derived_ids_are_dense_whatever_the_order_of_files(tmp_path):
    paths = [write(tmp_path, name, SAMPLES[name][1]) for name in SAMPLES]
    corpora = read_corpora(paths)
    catalog = corpora[0].catalog
    assert all(corpus.catalog is catalog and not corpus.unknown for corpus in corpora)
    assert catalog.ids.tolist() == list(range(len(catalog)))
    assert catalog.names.count("Up (2009)") == 1
    assert json.dumps(read_corpus(paths[::-1]).catalog.to_dict()) == json.dumps(catalog.to_dict())


@pytest.mark.parametrize("block_bytes", [500, 10**6])
def test_an_error_in_a_late_block_gives_the_true_line(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr("recwiz_tok.readers.blocks.BLOCK_BYTES", 700)
    lines = CONTENTS["chat.jsonl"].split("\n")
    lines[30:30] = ["\r", '{"messages": 5}\r']
    blocks = list(iter_blocks(write(tmp_path, "a.jsonl", "\n".join(lines)), ReadOptions(), block_bytes))
    with pytest.raises(InputError, match=r"a\.jsonl, line 32: "):
        for block in blocks:
            block.read(None)


def test_a_skipped_dialogue_adds_nothing_to_the_catalogue(tmp_path):
    path = write(tmp_path, "a.jsonl", jsonl(redial({"1": "Up"}, (1, "@1")), redial({"2": "Jaws"}, (1, None))))
    catalog = merge_catalogs(block.catalog() for block in iter_blocks(path, ReadOptions(skip_bad=True)))
    assert catalog.names == read_corpus(path, skip_bad=True).catalog.names == ["Up"]


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_cutting_blocks_holds_a_small_part_of_the_file(tmp_path, name):
    text = "word " * 1_000
    rows = [["chat", "role", "text"], *([i % 2_000, "user", text] for i in range(6_000))]
    path = write(tmp_path, name, delimited(rows) if name == "a.csv" else jsonl(chat(text)) * 6_000)
    assert peak_bytes(lambda: sum(b.size for b in iter_blocks(path, ReadOptions(), 2**17))) < path.stat().st_size / 4


def test_reading_a_block_allocates_nothing_like_the_catalogue(tmp_path):
    catalog = Catalog((f"Film {i}" for i in range(3, 300_000)), outside_ids={"redial": {"0": 5}})
    first, second, *_ = iter_blocks(write(tmp_path, "a.jsonl", CONTENTS["redial.jsonl"]), ReadOptions(), 2_000)
    assert first.read(catalog).unknown
    assert peak_bytes(lambda: second.read(catalog)) < len(catalog) / 2


def test_options_are_plain_json():
    options = ReadOptions("chat", user_roles=("Buyer",), text_column="body")
    assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options


BESIDE = {
    "README.md": "User: an example",
    "README.txt": "User: an example",
    ".hidden.jsonl": "broken",
    "~$open.xlsx": "lock",
    "catalog.csv": "id,title,aliases\n1,Up,\n",
    "products.csv": "id,name,author,text\n1,Dune,Herbert,A book\n",
    "links.csv": "movieId,imdbId\n1,0114709\n",
    "entity2id.json": '{"Up": 0, "text": 1, "role": 2, "messages": 3}',
    "id2entity.json": '{"0": "Up"}',
    "saved.json": json.dumps(Catalog(["Up"]).to_dict()),
    "items.json": "[0, 1]",
    "records.json": '[{"id": 0, "title": "Up"}]',
    "kg.json": '{"0": [[0, 1]]}',
    "kg.tsv": "Up\tmade_by\tPixar\n",
    "titles.txt": "Up\nCoco\n",
    "photo.png": b"\x89PNG",
}


def test_a_folder_gives_its_dialogue_files_and_passes_over_the_rest(tmp_path):
    for name, content in BESIDE.items():
        write(tmp_path, name, content)
    with pytest.raises(InputError, match="holds no dialogue files"):
        expand_sources(tmp_path)
    paths = sorted(write(tmp_path, f"part [1]/{name}", content) for name, (_, content, _) in SAMPLES.items())
    assert expand_sources(tmp_path) == expand_sources(tmp_path / "part [1]") == paths
    assert expand_sources([tmp_path / "*[!g]", paths[0]]) == paths
    assert expand_sources(f"{tmp_path}/**/*.jsonl") == [path for path in paths if path.suffix == ".jsonl"]
    assert expand_sources([paths[1], tmp_path / "catalog.csv"]) == [paths[1], tmp_path / "catalog.csv"]
    assert len(read_corpus(tmp_path)) == len(SAMPLES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.jsonl", "not json\n"),
        ("b.jsonl.xz", lzma.compress(b"{}")),
        ("b.json", '{"messages": ['),
        ("b.csv", "chat,party,said\n1,A,hi\n"),
        ("b.csv", "id,name,message\n1,user,hi\n"),
        ("b.csv", "chat,role,said,movie\n1,user,hi,Up\n"),
        ("b.csv", "chat,role,text\n1,user,hé\n".encode("cp1252")),
    ],
)
def test_a_doubtful_file_in_a_folder_is_reported(tmp_path, name, content):
    write(tmp_path, "a.jsonl", jsonl(chat("hi")))
    write(tmp_path, name, content)
    with pytest.raises(InputError, match=name):
        read_corpus(tmp_path)


@pytest.mark.parametrize("name", ["missing.jsonl", "*.jsonl"])
def test_a_source_that_matches_nothing_is_an_error(tmp_path, name):
    with pytest.raises(InputError, match=r"does not exist|no dialogue files"):
        read_corpus(tmp_path / name)
