"""Batches, and the store."""

import json
import os
import random
import subprocess
import sys
from itertools import islice

import numpy as np
import pytest
from support import BERT, GPT2, SMOL, as_lists, run_python

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.prepared import batches, store


def numbered(count):
    """Example `i` mentions entity `i`, between one and seven times."""
    tok = rw.BaseTokenizer(catalog=rw.Catalog(map(str, range(count))))
    return tok.prepare([[f"<entity>{n}</entity>" * (1 + n % 7)] for n in range(count)])


def numbers(epoch):
    return [batch["entities"][:, 0].tolist() for batch in epoch]


def flat(epoch):
    return [number for batch in numbers(epoch) for number in batch]


def test_indexing():
    data = numbered(5)
    assert data[-1] == data[np.int64(4)] == {"entities": [4] * 5} and data[1:3] == [data[1], data[2]]
    with pytest.raises(IndexError):
        data[5]


def test_order():
    data = numbered(100)
    assert flat(data.batches(8)) == list(range(100)) and len(flat(data.batches(8, drop_last=True))) == 96
    orders = [
        flat(data.batches(8, shuffle=True, **kwargs))
        for kwargs in ({"seed": 0}, {"seed": 0}, {"seed": 0, "epoch": 1}, {}, {})
    ]
    assert orders[0] == orders[1] and len(set(map(tuple, orders))) == 4
    assert all(sorted(order) == list(range(100)) != order for order in orders)
    epoch = data.batches(8)
    assert flat(epoch) == flat(epoch) and len(epoch) == 13


def test_grouping_by_length_saves_padding():
    data = numbered(700)
    plain, grouped = (data.batches(10, shuffle=True, seed=0, group_by_length=group) for group in (False, True))
    assert sorted(flat(grouped)) == list(range(700))
    assert sum(b["entities"].size for b in grouped) < 0.65 * sum(b["entities"].size for b in plain)


@pytest.mark.parametrize("count", [1, 2, 7, 12, 13, 25, 100])
@pytest.mark.parametrize("size, world", [(1, 2), (4, 3), (3, 4)])
def test_ranks_get_equally_many_batches_and_each_example_once(count, size, world):
    data = numbered(count)
    shares = [numbers(data.batches(size, shuffle=True, seed=1, rank=rank, world_size=world)) for rank in range(world)]
    assert len({len(share) for share in shares}) == 1
    assert all(1 <= len(batch) <= size for share in shares for batch in share)
    seen = [number for share in shares for batch in share for number in batch]
    assert set(seen) == set(range(count)) and len(seen) == max(count, world * len(shares[0]))


def test_resuming_in_mid_epoch():
    data = numbered(100)
    epoch = data.batches(8, shuffle=True)
    taken = flat(islice(epoch, 5))
    state = json.loads(json.dumps(epoch.state_dict()))
    resumed = data.batches(8, shuffle=True)
    resumed.load_state_dict(state)
    rest = flat(resumed)
    assert rest == flat(epoch)[40:] == flat(data.batches(8, shuffle=True, seed=state["seed"], start=5))
    assert sorted(taken + rest) == list(range(100))
    with pytest.raises(rw.InputError, match="batch_size=8"):
        data.batches(4, shuffle=True).load_state_dict(state)
    with pytest.raises(rw.InputError, match="same seed"):
        data.batches(4, shuffle=True, world_size=2)


@pytest.mark.parametrize(
    "recipe", ["unicrs-gen --entity-spans --for-generation", "redial-gen", "kgsf-rec", "chat-messages"]
)
def test_many_shards_give_the_batches_of_one(recipe, tmp_path, monkeypatch):
    for name, size in (("one", "4"), ("many", "0.003")):
        assert (
            main(
                [
                    "prepare",
                    "sample",
                    "--recipe",
                    *recipe.split(),
                    "-o",
                    str(tmp_path / name),
                    "--shard-mb",
                    size,
                    "--workers",
                    "1",
                ]
            )
            == 0
        )
    one, many = rw.load_prepared(tmp_path / "one"), rw.load_prepared(tmp_path / "many")
    assert len(many.shard_offsets) > 8 and many.summary == one.summary
    monkeypatch.setattr(store.StoredShards, "MOST_OPEN", 3)
    assert [as_lists(batch) for batch in many.batches(9)] == [as_lists(batch) for batch in one.batches(9)]
    rows = random.Random(0).sample(range(len(one)), 20)
    assert as_lists(many.collator()(many.__getitems__(rows))) == as_lists(one.collator()([one[row] for row in rows]))

    monkeypatch.setattr(batches, "_SHARDS_MIXED", 4)
    order = many.batches(9, shuffle=True, seed=0)._plan[0]
    assert sorted(order) == list(range(len(one)))
    assert len(set(np.searchsorted(many.shard_offsets, order[:9], "right"))) > 1


def test_two_gloo_ranks_see_each_example_once(tmp_path):
    numbered(101).save(tmp_path / "store")
    script = """
import sys, torch, torch.distributed as dist, recwiz_tok as rw
rank = int(sys.argv[1])
dist.init_process_group("gloo", "file://" + sys.argv[2] + "/meeting", rank=rank, world_size=2)
data = rw.load_prepared(sys.argv[2] + "/store")
epoch = data.batches(5, shuffle=True, seed=3, rank=rank, world_size=2, return_tensors="pt")
total = torch.zeros(101)
for batch in torch.utils.data.DataLoader(epoch, batch_size=None, num_workers=2):
    seen = torch.bincount(batch["entities"][:, 0], minlength=101).float()
    dist.all_reduce(seen)
    total += seen
assert total.tolist() == [1] * 101
dist.destroy_process_group()
"""
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    ranks = [
        subprocess.Popen([sys.executable, "-c", script, str(rank), str(tmp_path)], env=loopback) for rank in range(2)
    ]
    assert [rank.wait(120) for rank in ranks] == [0, 0]


def test_saving_never_replaces_unasked_nor_deletes_other_files(tmp_path):
    numbered(3).save(tmp_path / "store")
    with pytest.raises(rw.StoreError, match="already exists"):
        numbered(4).save(tmp_path / "store")
    numbered(4).save(tmp_path / "store", overwrite=True)
    assert len(rw.load_prepared(tmp_path / "store")) == 4 and os.listdir(tmp_path) == ["store"]
    (tmp_path / "store/notes.txt").write_text("mine")
    with pytest.raises(rw.StoreError, match=r"holds notes\.txt"):
        numbered(5).save(tmp_path / "store", overwrite=True)
    rw.BaseTokenizer().save_pretrained(tmp_path / "tokenizer")
    with pytest.raises(rw.StoreError, match="no prepared data"):
        numbered(5).save(tmp_path / "tokenizer", overwrite=True)


def test_a_store_is_memory_mapped(tmp_path):
    numbered(3).save(tmp_path / "store")
    values = rw.load_prepared(tmp_path / "store")._shards[0].columns[0].windows.values
    while isinstance(values, np.ndarray):
        values = values.base
    assert type(values.obj).__name__ == "mmap"


def test_an_fsspec_url():
    numbered(3).save("memory://bucket/store")
    with pytest.raises(rw.StoreError, match="already exists"):
        numbered(4).save("memory://bucket/store")
    numbered(4).save("memory://bucket/store", overwrite=True)
    assert list(rw.load_prepared("memory://bucket/store")) == list(numbered(4))


def test_a_shard_that_changes_after_opening_is_not_served(tmp_path):
    numbered(50).save(tmp_path / "store")
    data = rw.load_prepared(tmp_path / "store")
    assert data[0] == {"entities": [0]}
    (shard,) = (tmp_path / "store/shards").iterdir()
    os.truncate(shard, 10)
    with pytest.raises(rw.StoreError, match=f"{shard.name} is damaged"):
        data[0]


def test_fuzzed_stores_are_refused_or_unchanged(tmp_path):
    numbered(20).save(tmp_path / "store")
    files, choose = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}, random.Random(0)
    for _ in range(600):
        path = choose.choice(sorted(files))
        content, at = bytearray(files[path]), choose.randrange(len(files[path]))
        content[at : at + choose.choice([1, 1, 1, 5, 10**6])] = choose.choice(
            [b"", bytes([content[at] ^ choose.randrange(1, 256)])]
        )
        path.write_bytes(content)
        with pytest.raises(rw.StoreError, match=path.name):
            list(rw.load_prepared(tmp_path / "store"))
        path.write_bytes(files[path])


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "prepared.json").write_text('{"version": 3}')
    with pytest.raises(rw.StoreError, match="format version 3"):
        rw.load_prepared(tmp_path)


def test_huge_inputs_cost_linear_time_and_memory():
    """Under these caps, a quadratic step on any of them would not finish."""
    run_python(
        """
        import resource, sys, psutil, pytest, recwiz_tok as rw
        from transformers import AutoTokenizer
        gpt2, bert, smol = map(AutoTokenizer.from_pretrained, sys.argv[1:])
        gpt2.pad_token = gpt2.eos_token
        size, used = psutil.Process().memory_info().data, int(resource.getrusage(resource.RUSAGE_SELF).ru_utime)
        resource.setrlimit(resource.RLIMIT_DATA, (size + 3 * 2**30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (used + 90,) * 2)

        tok = rw.BaseTokenizer({"It": 0, "a<b": 1}, tokenizers=[gpt2, bert])
        for name in ("It", "a<b"):
            assert len(tok(f"<entity>{name}</entity> " * 100_000, return_entity_spans=True)["entity_spans"]) == 100_000
        with pytest.raises(rw.InputError, match="position 10"):
            tok(["ok", "<entity>a " * 100_000])
        assert len(tok.encode("some words " * 10**6, truncation=True)) == 1024
        assert len(tok.encode(rw.escape("</s><sep>" * 100_000))) > 300_000

        turns = [f"turn {n} <entity>It</entity>" for n in range(10_000)]
        data = tok.prepare([turns], examples="every-turn", truncation=True, max_entities=32)
        assert len(data) == sum(len(batch["entities"]) for batch in data.batches(64)) == 10_000
        for name in ("chat-sft", "chat-prompt", "unicrs-gen"):
            chat = rw.BaseTokenizer.from_recipe(name, entity2id={"It": 0}, tokenizers=smol)
            assert chat.prepare([turns]).lengths().max() <= 8192
            assert len(chat.prepare([["some words " * 10**6, "ok"]])) == 1
        with pytest.raises(rw.InputError, match="limit"):
            tok.prepare([["a"] * 100_001])
        """,
        GPT2,
        BERT,
        SMOL,
    )
