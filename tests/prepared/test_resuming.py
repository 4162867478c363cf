"""A resumed epoch is the unbroken one, and each loader gives every example once under accelerate."""

import json
import os
import subprocess
import sys

import pytest
from torch.utils.data import DataLoader

import recwiz_tok as rw
from recwiz_tok.cli import main


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """The same 101 examples in two ways of sharding. Example n mentions entity n."""
    folder = tmp_path_factory.mktemp("stores")
    rw.BaseTokenizer(catalog=rw.Catalog(map(str, range(101)))).save_pretrained(folder / "tokenizer")
    (folder / "a.txt").write_text("".join(f"User: <entity>{n}</entity><sep>System: ok\n" for n in range(101)))
    for name, size in (("few", "0.002"), ("many", "0.0005")):
        options = ["--tokenizer", f"{folder}/tokenizer", "--workers", "1", "--shard-mb", size]
        assert main(["prepare", f"{folder}/a.txt", *options, "-o", f"{folder}/{name}"]) == 0
    return folder


def loops(epoch, count=3):
    return [[batch["entities"][:, 0].tolist() for batch in epoch] for _ in range(count)]


@pytest.mark.parametrize("taken", [0, 2, 7])
@pytest.mark.parametrize("settings", [{}, {"shuffle": True, "seed": 1, "group_by_length": True}])
def test_only_the_first_loop_after_loading_skips_batches(stores, taken, settings):
    unbroken, resumed = (rw.load_prepared(stores / "many").batches(8, rank=1, world_size=2, **settings) for _ in "ab")
    for _ in range(taken):
        next(unbroken)
    resumed.load_state_dict(json.loads(json.dumps(unbroken.state_dict())))
    assert resumed.state_dict() == unbroken.state_dict() and len(resumed) == 7
    got = loops(resumed)
    assert got == loops(unbroken) and list(map(len, got)) == [7 - taken, 7, 7]


def test_a_state_fits_other_shards_only_if_the_order_is_the_same(stores):
    few, many = rw.load_prepared(stores / "few"), rw.load_prepared(stores / "many")
    many.batches(8).load_state_dict(few.batches(8).state_dict())
    state = few.batches(8, shuffle=True, start=3).state_dict()
    with pytest.raises(rw.InputError, match="other shards"):
        many.batches(8, shuffle=True).load_state_dict(state)
    # Earlier versions did not record the shards.
    del state["shards"]
    (epoch := few.batches(8, shuffle=True)).load_state_dict(state)
    assert loops(epoch, 1) == loops(few.batches(8, shuffle=True, seed=state["seed"], start=3), 1)


def test_a_loader_cannot_repeat_the_batches_before_a_loaded_state(stores):
    data = rw.load_prepared(stores / "few")
    (epoch := data.batches(8)).load_state_dict(data.batches(8, start=3).state_dict())
    with pytest.raises(rw.InputError, match=r"batches\(start=3\)"):
        list(DataLoader(epoch, batch_size=None))


UNDER_ACCELERATE = """
import sys, torch, recwiz_tok as rw
from accelerate import Accelerator
from accelerate.utils import gather_object, send_to_device
from torch.utils.data import DataLoader

torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}/meeting", rank=int(sys.argv[3]), world_size=2)
accelerator, data = Accelerator(cpu=True), rw.load_prepared(sys.argv[2])
assert accelerator.num_processes == 2

loader = accelerator.prepare(DataLoader(data, batch_size=8, shuffle=True, collate_fn=data.collator()))
orders = [torch.cat([accelerator.gather_for_metrics(b["entities"][:, 0]) for b in loader]).tolist() for _ in range(2)]
assert sorted(orders[0]) == sorted(orders[1]) == list(range(101)) and orders[0] != orders[1]

share = {"rank": accelerator.process_index, "world_size": accelerator.num_processes}
seen = []
for batch in data.batches(8, shuffle=True, seed=0, return_tensors="pt", **share):
    seen += gather_object(send_to_device(batch, accelerator.device)["entities"][:, 0].tolist())
assert sorted(seen) == list(range(101))
torch.distributed.destroy_process_group()
"""


def test_the_two_loaders_under_accelerate(stores, tmp_path):
    def start(rank):
        own = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}
        own["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
        command = [sys.executable, "-c", UNDER_ACCELERATE, tmp_path, stores / "many", rank]
        return subprocess.Popen(command, env=os.environ | own)

    ranks = list(map(start, "01"))
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
