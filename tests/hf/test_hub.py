"""The real huggingface_hub client, with its default settings, against a stand-in hub."""

import hashlib
import json
import threading
from itertools import count

import hub_stand_in
import pytest
from hub_stand_in import Repo
from support import ENTITIES, GPT2, pretrained

import recwiz_tok as rw
from recwiz_tok.prepared.writer import ONE_STORE, StoreWriter, open_destination


def write_store(folder, word, shards):
    tok = rw.BaseTokenizer(ENTITIES)
    with open_destination(folder, ONE_STORE, overwrite=False) as destination:
        writer, pipeline = StoreWriter(destination), tok.pipeline()
        for number in range(shards):
            shard = pipeline.run(pipeline.source_of([[f"<entity>{word}</entity>" * (number + 1)]]))
            writer.add(number, "0", shard.to_bytes())
        writer.finish(shard)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    rw.BaseTokenizer(ENTITIES, tokenizers={"context": pretrained(GPT2)}).save_pretrained(folder / "start")
    write_store(folder / "old", "It", 3)
    # More than the client's own `upload_folder` puts into a commit.
    write_store(folder / "new", "Up (2009)", 260)
    write_store(folder / "five", "a < b", 5)
    return folder


@pytest.fixture(scope="module")
def server():
    with hub_stand_in.running() as running:
        yield running


@pytest.fixture
def hub(server):
    yield server
    server.before, server.large = lambda method, path: None, {}


@pytest.fixture(scope="module")
def run(server, home):
    with hub_stand_in.client(server, home) as run:
        run("import pytest, recwiz_tok as rw; old, new, five = map(rw.load_prepared, ('old', 'new', 'five'))")
        yield run


@pytest.fixture
def two_shards_a_commit(run):
    run("from recwiz_tok.files import hub; usual, hub._FILES_A_COMMIT = hub._FILES_A_COMMIT, 2")
    yield
    run("hub._FILES_A_COMMIT = usual")


def test_push_change_push_and_load(hub, run):
    tables = {"entity2id.json": {"<uri/a>": 0, "<uri/b>": 41}, "entityName2id.json": {"A": 0}}
    hub.repos["dataset", "recwizard/redial_unicrs"] = Repo({k: json.dumps(v).encode() for k, v in tables.items()})
    hub.repos["model", "me/old"] = Repo({"tokenizer_kwargs.json": b'{"entity2id": {"A": 3}, "pad_entity_id": 9}'})
    hub.repos["model", "me/tok"] = Repo({"tokenizer.json": b"{}", "model.safetensors": b"weights"})
    run(
        """
        from transformers import AutoTokenizer

        text = "zorblax <entity>It</entity>"
        tok = rw.BaseTokenizer.from_pretrained("start")
        before, first = tok(text), tok.push_to_hub("me/tok").oid
        tok.add_tokens(["zorblax"])
        tok.push_to_hub("me/tok")
        loaded = AutoTokenizer.from_pretrained("me/tok")
        assert type(loaded) is rw.BaseTokenizer and loaded(text) == tok(text) != before
        assert rw.BaseTokenizer.from_pretrained("me/tok", revision=first, cache_dir="other")(text) == before
        assert rw.BaseTokenizer.from_pretrained("me/tok", local_files_only=True, proxies=None)(text) == tok(text)

        tok.push_to_hub("private/tok", subfolder="a/b", token="secret", private=True)
        assert rw.BaseTokenizer.from_pretrained("private/tok", subfolder="a/b", token="secret")(text) == tok(text)
        with pytest.raises(rw.StoreError, match="check the name and your token"):
            rw.BaseTokenizer.from_pretrained("private/tok", subfolder="a/b", cache_dir="empty")
        with pytest.raises(FileNotFoundError, match="nowhere/tokenizer_kwargs.json is missing"):
            rw.BaseTokenizer.from_pretrained("me/tok", subfolder="nowhere")

        assert rw.BaseTokenizer.from_pretrained("me/old").pad_entity_id == 9
        named = rw.BaseTokenizer.load_from_dataset()
        assert (named.entity2id, named.pad_entity_id) == ({"A": 0}, 42)

        rw.BaseTokenizer({"Local": 0}).save_pretrained("me/tok")
        assert rw.BaseTokenizer.from_pretrained("me/tok").entity2id == {"Local": 0}
        import shutil; shutil.rmtree("me")
        """
    )
    files = hub.repos["model", "me/tok"].files()
    assert len({name.split("/")[0] for name in files if "/" in name}) == 1
    assert "tokenizer.json" not in files and files["model.safetensors"] == b"weights"


def test_a_prefix_leaves_the_repositorys_other_tokenizers(hub, run):
    plain = {"tokenizer.json": b"{}", "tokenizer_config.json": b"{}", "chat_template.jinja": b"theirs"}
    hub.repos["model", "me/plain"] = Repo(plain)
    run(
        """
        rw.BaseTokenizer({"Main": 0}).push_to_hub("me/two")
        for repo in ("me/two", "me/plain", "me/only"):
            rw.BaseTokenizer({"Earlier": 0}).push_to_hub(repo, filename_prefix="x")
            rw.BaseTokenizer({"X": 0}).save_pretrained("x", filename_prefix="x", push_to_hub=True, repo_id=repo)
            assert rw.BaseTokenizer.from_pretrained(repo, filename_prefix="x").entity2id == {"X": 0}
        assert rw.BaseTokenizer.from_pretrained("me/two").entity2id == {"Main": 0}
        assert rw.BaseTokenizer.from_pretrained("me/only").entity2id == {"X": 0}
        rw.BaseTokenizer({"Later": 0}).push_to_hub("me/two")
        assert rw.BaseTokenizer.from_pretrained("me/two", filename_prefix="x").entity2id == {"X": 0}
        """
    )
    assert hub.repos["model", "me/plain"].files().items() >= plain.items()
    assert len({name.split("/")[0] for name in hub.repos["model", "me/two"].files() if "/" in name}) == 2


def test_tags_join_the_card_and_templates_can_be_edited_there(hub, run):
    repo = hub.repos["model", "me/card"] = Repo({"README.md": b"---\ntags: [mine]\nlicense: mit\n---\nMy words\n"})
    run(
        """
        from transformers import ByT5Tokenizer
        tok = rw.BaseTokenizer(tokenizers=ByT5Tokenizer(), chat_template={"default": "a", "gone": "b"})
        tok.push_to_hub("me/fresh", tags=["crs"], save_jinja_files=False)
        tok.push_to_hub("me/card", tags=["crs", "mine"], max_shard_size="5GB")
        tok.chat_template = "a"
        tok.push_to_hub("me/card")
        """
    )
    fresh = hub.repos["model", "me/fresh"].files()
    assert b"tags:\n- crs\n" in fresh["README.md"] and "chat_template.jinja" not in fresh
    assert repo.files()["README.md"] == b"---\ntags:\n- mine\n- crs\nlicense: mit\n---\nMy words\n"
    repo.commit(repo.files() | {"additional_chat_templates/new.jinja": b"c"})
    run(
        """
        for offline in (False, True):
            loaded = rw.BaseTokenizer.from_pretrained("me/card", local_files_only=offline)
            assert loaded.chat_template == {"default": "a", "new": "c"}
        """
    )


def on_commit(number, act):
    commits = count(1)
    return lambda method, path: act() if "/commit/" in path and next(commits) == number else None


def test_a_push_that_fails_midway_or_at_the_end_leaves_the_old_data(hub, run):
    others = {"test/shards/00000-aa.bin": b"another split", "train/shards/notes.bin": b"mine", ".gitignore": b"*.bin"}
    repo = hub.repos["dataset", "me/data"] = Repo(others)
    run("old.push_to_hub('me/data', subfolder='train')")
    assert len(repo.commits) == 2
    for failing in (2, 3):
        hub.before = on_commit(failing, lambda: (500, {}))
        run(
            """
            with pytest.raises(rw.StoreError, match="cannot push to me/data.*HTTP 500"):
                new.push_to_hub("me/data", subfolder="train")
            assert list(rw.load_prepared("me/data", subfolder="train")) == list(old)
            """
        )
    run("new.push_to_hub('me/data', subfolder='train')")
    assert repo.files().items() >= others.items() and len(repo.files()) == len(others) + 260 + 1


def test_shards_go_up_through_xet(hub, run, home):
    contents = [path.read_bytes() for path in (home / "old/shards").iterdir()]
    hub.large, paths = {hashlib.sha256(content).hexdigest(): content for content in contents}, []
    hub.before = lambda method, path: paths.append(path)
    run("old.push_to_hub('me/xet'); assert list(rw.load_prepared('me/xet')) == list(old)")
    assert any("/xorbs/" in path for path in paths)


def test_a_push_survives_another_that_deletes_its_first_shards(hub, run, two_shards_a_commit):
    run("old.push_to_hub('me/race')")
    repo = hub.repos["dataset", "me/race"]
    theirs = repo.files()
    hub.before = on_commit(3, lambda: repo.commit(theirs) and None)
    run("five.push_to_hub('me/race'); assert list(rw.load_prepared('me/race')) == list(five)")
    assert len(repo.files()) == 5 + 1


def test_a_pull_request_or_a_branch_gets_every_commit(hub, run, two_shards_a_commit):
    run(
        """
        first = old.push_to_hub("me/review").oid
        assert five.push_to_hub("me/review", create_pr=True).pr_revision == "refs/pr/1"
        five.push_to_hub("me/review", revision="next", parent_commit=first)
        with pytest.raises(rw.StoreError, match="no longer at parent_commit"):
            old.push_to_hub("me/review", revision="next", parent_commit=first)
        """
    )
    repo = hub.repos["dataset", "me/review"]
    assert {ref: len(repo.files(ref)) for ref in repo.refs} == {"main": 4, "refs/pr/1": 6, "next": 6}


def test_shards_download_in_parallel(hub, run):
    run("old.push_to_hub('me/three')")
    together = threading.Barrier(3, timeout=20)

    def wait_for_the_others(method, path):
        if method == "GET" and path.endswith(".bin"):
            together.wait()

    hub.before = wait_for_the_others
    run("assert list(rw.load_prepared('me/three', cache_dir='unused')) == list(old)")
    assert not together.broken


@pytest.mark.parametrize(
    "name, options, refusal, message",
    [
        ("me/there", {"revision": "typo"}, None, "no branch, tag or commit called 'typo'"),
        ("me/absent", {}, None, "check the name and your token"),
        ("me/two--dashes", {}, None, "no valid name"),
        ("me/a/b", {}, None, "nor a hub id"),
        ("me/there", {}, (403, {"X_Error_Code": "GatedRepo"}), "is gated"),
        ("me/there", {}, (403, {"X_Error_Message": "read only"}), "no permission.*HTTP 403: read only"),
        ("me/there", {"force_download": True}, (403, {}), "no permission"),
        (
            "me/there",
            {},
            (401, {"X_Error_Message": "Invalid credentials in Authorization header"}),
            "accept your token",
        ),
        ("me/there", {"local_files_only": True}, None, "not cached, and downloads are switched off"),
    ],
)
def test_an_error_says_what_it_is(hub, run, name, options, refusal, message):
    hub.repos["model", "me/there"] = hub.repos["dataset", "me/there"] = Repo()
    hub.before = lambda method, path: refusal
    run(
        f"""
        for load in (rw.BaseTokenizer.from_pretrained, rw.BaseTokenizer.load_from_dataset, rw.load_prepared):
            with pytest.raises(rw.StoreError, match={message!r}):
                load({name!r}, **{options})
        """
    )


def test_a_refused_push_says_why(hub, run):
    hub.before = lambda method, path: (403, {})
    run(
        """
        for thing in (old, rw.BaseTokenizer()):
            with pytest.raises(rw.StoreError, match="cannot push to them/repo: your token has no permission"):
                thing.push_to_hub("them/repo")
        """
    )


def test_a_hub_that_cannot_be_reached_is_not_a_missing_file(tmp_path):
    with hub_stand_in.running() as stopped:
        pass
    with hub_stand_in.client(stopped, tmp_path) as run:
        run(
            """
            import pytest, time, recwiz_tok as rw

            time.sleep = lambda seconds: None  # The client waits between its attempts.
            with pytest.raises(rw.StoreError, match="cannot reach the hub") as caught:
                rw.load_prepared("me/unseen")
            assert not isinstance(caught.value, FileNotFoundError)
            """
        )


@pytest.mark.parametrize("name", ["run[1]", "a*b"])
def test_a_url_is_no_pattern(home, tmp_path, name):
    data = rw.load_prepared(home / "old")
    for url in (f"memory://{tmp_path.name}/{name}", f"file://{tmp_path}/{name}"):
        data.save(f"{url}/train")
        assert list(rw.load_prepared(url, subfolder="train")) == list(rw.load_prepared(f"{url}/train")) == list(data)
