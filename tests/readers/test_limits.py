"""The limits, each in a process whose memory and processor time are capped; and seeded fuzzing."""

import contextlib
import gzip
import io
import json
import os
import random
import subprocess
import sys
import zipfile

import pytest
from dialogue_samples import ROWS, SAMPLES, chat, delimited, jsonl, redial, write

from recwiz_tok import Catalog, Corpus, Graph, InputError, read_corpus
from recwiz_tok.files import limits
from recwiz_tok.readers import ReadOptions, expand_sources, iter_blocks, merge_catalogs

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
import recwiz_tok as rw
try:
    print(rw.read_corpus(sys.argv[1], skip_bad="skip" in sys.argv[1].rpartition("/")[2]))
except rw.InputError as error:
    print(error)
"""
MANY, MEGABYTE = 100_000, 2**20


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", content)
    return packed.getvalue()


def nested(depth):
    return jsonl(chat("hi")) + '{"messages": [], "ignored": %s}\n' % ("[" * (depth - 1) + "]" * (depth - 1))


def table(*rows):
    return delimited([["chat", "role", "text"], *rows])


def spanned(count):
    return {"content": "Up " * count, "mentions": [{"start": 3 * i, "end": 3 * i + 2, "id": i} for i in range(count)]}


CASES = {
    "long-record.jsonl": (lambda: jsonl(chat("hi"), chat("a" * limits.MAX_RECORD_BYTES)), "line 2: the record is over"),
    "long-cell.csv": (lambda: table() + '1,user,"' + ("a" * 1023 + "\n") * 66_000, "line 2: the record is over"),
    "many-turns.jsonl": (lambda: jsonl(chat(*"a" * (limits.MAX_TURNS + 1))), "line 1: a dialogue has 100,001 turns"),
    "many-turns.txt": (lambda: "a<sep>" * 5_000_000, "line 1: a dialogue has 5,000,001 turns"),
    "too-deep.jsonl": (lambda: nested(limits.MAX_JSON_DEPTH + 1), "line 2: JSON is nested deeper"),
    "far-too-deep.json": (lambda: "[" * 10 * MEGABYTE, "nested deeper"),
    "bomb.jsonl.gz": (lambda: gzip.compress(b" " * MEGABYTE + b"\n") * 5_000, "unpacks to over 200 times"),
    "bomb.xlsx": (lambda: zipped(b" " * 70 * MEGABYTE), "unpacks to over 200 times"),
    "many-labels.jsonl": (lambda: jsonl(chat({"content": "a", "items": ["b"] * MANY})), "100,000 labels"),
    "unclosed-tags.txt": (lambda: "User: " + "<entity>a " * MANY, "inside another"),
    "deep.jsonl": (lambda: nested(limits.MAX_JSON_DEPTH), "2 dialogues"),
    "brackets-in-text.jsonl": (lambda: jsonl(chat('\\"[{' * MANY)), "1 turns"),
    "tags.txt": (lambda: "User: " + "<entity>Up</entity> " * MANY, "100,000 mentions"),
    "ids.jsonl": (lambda: jsonl(redial({"1": "Up"}, (1, "@1  &amp;" * MANY))), "100,000 mentions"),
    "spans.jsonl": (lambda: jsonl(chat(spanned(MANY))), "100,000 mentions"),
    "turns.jsonl": (lambda: jsonl(chat(*"a" * 10_000)), "10,000 turns"),
    "turns.csv": (lambda: table(*([1, ("user", "agent")[i % 2], "a"] for i in range(10_000))), "10,000 turns"),
    "one-speaker.jsonl": (lambda: jsonl({"messages": [{"role": "user"} | spanned(1)] * MANY}), "1 turns, 100,000"),
    "message.jsonl": (lambda: jsonl(chat({"content": "a" * 10 * MEGABYTE, "items": ["a (b)"]})), "1 turns"),
    "spaces.jsonl": (lambda: jsonl(redial({}, (1, "a" + " " * 10 * MEGABYTE + "b"))), "1 turns"),
    "message.csv": (lambda: table([1, "user", "a,\n" * 3 * MEGABYTE]), "1 turns"),
    "stray-quotes.csv": (lambda: table() + '1,user,a","b\n' * MANY, "a quoted cell is not closed"),
    "skip-most.jsonl": (lambda: jsonl(chat("hi")) + "{\n" * MANY, "1 dialogues"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux resource limits")
@pytest.mark.parametrize("name", CASES)
def test_past_a_limit_is_refused_and_below_it_is_read_under_a_cap(tmp_path, name):
    make, outcome = CASES[name]
    path = write(tmp_path, name, make())
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True, env=environment)
    path.unlink()
    assert (done.returncode, done.stderr) == (0, "")
    assert outcome in done.stdout


def test_a_document_too_large_to_hold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", 1_000)
    chats = [chat("hi")] * 100
    assert len(read_corpus(write(tmp_path, "a.jsonl", jsonl(*chats)))) == 100
    with pytest.raises(InputError, match="save it as JSON lines"):
        read_corpus(write(tmp_path, "a.json.gz", gzip.compress(json.dumps(chats).encode())))
    for read in (Catalog.from_file, Graph.from_file):
        with pytest.raises(InputError, match="held whole"):
            read(write(tmp_path, "a.txt.gz", gzip.compress(b"a\tb\tc\n" * 1_000)))


ROUNDS = int(os.environ.get("RECWIZ_FUZZ_ROUNDS", "80"))
SCRAPS = [b'"', b"\n", b"\r", b",", b"\t", b"[", b"]", b"{", b"}", b"\0", b"\xff", b"\\", b"\\ud800", b"null", b"-1"]
SCRAPS += [b"9" * 30, b"9" * 5_000, b"1e999", b"&#", b"@", b"<entity>", b"</entity>", b"<sep>", "²٣".encode(), b"['"]
VALUES = [None, True, 0, -1, 1.5, 2**63, 2**70, "", " ", "\0", "[{", "9" * 5_000, [], {}, [None], [[]], [""], {"": {}}]


def swapped(value, chance):
    if isinstance(value, list | dict) and value and chance.random() < 0.85:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = swapped(value[key], chance)
        if chance.random() < 0.2:
            del value[key]
        return value
    return chance.choice(VALUES)


def mutated(content, chance):
    """Either well-formed JSON with a wrong value somewhere, or damaged bytes."""
    if chance.random() < 0.5:
        with contextlib.suppress(ValueError):
            return json.dumps(swapped(json.loads(content), chance)).encode() + b"\n"
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(content) + 1)
        end = start + chance.choice([0, 0, 1, 3, 20, len(content)])
        content = content[:start] + chance.choice([b"", content[start:end] * 2, *SCRAPS]) + content[end:]
    return content


def binary_table(name):
    content = io.BytesIO()
    if name.endswith(".xlsx"):
        import openpyxl

        book = openpyxl.Workbook()
        for row in ROWS:
            book.active.append(row)
        book.save(content)
    elif name.endswith(".parquet"):
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.table({c[0]: c[1:] for c in zip(*ROWS, strict=True)}), content)
    return content.getvalue() or gzip.compress(delimited(ROWS).encode(), mtime=0)


@pytest.mark.parametrize("name", [*SAMPLES, "table.xlsx", "table.parquet", "table.csv.gz"])
def test_fuzzed_dialogues_give_a_sound_corpus_or_an_input_error(tmp_path, name):
    chance, refused = random.Random(name), 0
    clean = SAMPLES[name][1].encode() if name in SAMPLES else binary_table(name)
    for _ in range(ROUNDS):
        # A clean first line lets the damage reach the reader, past recognition.
        lead = clean * (name.endswith(".jsonl") and chance.random() < 0.5)
        path, skip_bad = write(tmp_path, f"in/{name}", lead + mutated(clean, chance)), chance.random() < 0.3
        with contextlib.suppress(InputError):
            expand_sources(path.parent)
        try:
            corpus = read_corpus(path, skip_bad=skip_bad)
        except InputError as error:
            refused += 1
            assert name in str(error)
            continue
        blocks = iter_blocks(path, ReadOptions(skip_bad=skip_bad), 50)
        assert merge_catalogs(block.catalog() for block in blocks) == corpus.catalog
        assert not corpus.unknown
        assert list(Corpus.from_dialogues(corpus, corpus.catalog)) == list(corpus)
    assert refused


SIDE_FILES = {
    "entity2id.json": json.dumps({"Up": 0, "<http://dbpedia.org/resource/Coco>": "1"}),
    "saved.json": json.dumps(Catalog(["Up", "Coco"], aliases={0: ["U"]}, popularity=[1, 2], items=[1]).to_dict()),
    "records.json": json.dumps([{"id": 1, "title": "Up", "aliases": ["U"], "popularity": 2, "is_item": True}]),
    "catalog.csv": "id,title,aliases,popularity,is_item\n1,Up,U|V,2,true\n2,Coco,['C'],3,false\n",
    "pairs.txt": "Up\t0\nCoco\t1\n",
    "kg.json": json.dumps({"0": [[0, 1], [1, 2]]}),
    "kg.tsv": "head\trelation\ttail\nUp\tby\tPixar\n",
    "kg.nt": "<a> <b> <c> .\n",
}


@pytest.mark.parametrize("name", SIDE_FILES)
def test_fuzzed_catalogues_and_graphs_give_only_input_errors(tmp_path, name):
    chance, outcomes = random.Random(name), set()
    for _ in range(ROUNDS):
        path = write(tmp_path, name, mutated(SIDE_FILES[name].encode(), chance))
        for read in (Catalog.from_file, Graph.from_file):
            try:
                outcomes.add(type(read(path)))
            except InputError as error:
                assert name in str(error)
                outcomes.add(InputError)
    assert InputError in outcomes
    assert len(outcomes) > 1
