"""The real huggingface_hub client against a stand-in hub."""

import json
import os

import hub_stand_in
from support import ENTITIES, GPT2, pretrained, run_python

import recwiz_tok as rw


def test_push_change_push_and_load(tmp_path):
    rw.BaseTokenizer(ENTITIES, tokenizers={"context": pretrained(GPT2)}).save_pretrained(tmp_path / "start")
    with hub_stand_in.running() as hub:
        tables = {"entity2id.json": {"<uri/a>": 0, "<uri/b>": 41}, "entityName2id.json": {"A": 0}}
        hub.repos["dataset", "recwizard/redial_unicrs"] = {
            "1" * 40: {k: json.dumps(v).encode() for k, v in tables.items()}
        }
        hub.repos["model", "me/old"] = {
            "1" * 40: {"tokenizer_kwargs.json": b'{"entity2id": {"A": 3}, "pad_entity_id": 9}'}
        }
        hub.repos["model", "me/tok"] = {"0" * 40: {"tokenizer.json": b"{}", "model.safetensors": b"weights"}}
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        environment = os.environ | {
            "HF_ENDPOINT": endpoint,
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_DISABLE_XET": "1",
        }
        run_python(
            """
            import pytest, recwiz_tok as rw
            from transformers import AutoTokenizer

            text = "zorblax <entity>It</entity>"
            tok = rw.BaseTokenizer.from_pretrained("start")
            before, first = tok(text), tok.push_to_hub("me/tok").oid
            tok.add_tokens(["zorblax"])
            tok.push_to_hub("me/tok")
            loaded = AutoTokenizer.from_pretrained("me/tok")
            assert type(loaded) is rw.BaseTokenizer and loaded(text) == tok(text) != before
            assert rw.BaseTokenizer.from_pretrained("me/tok", revision=first, cache_dir="other")(text) == before
            assert rw.BaseTokenizer.from_pretrained("me/tok", local_files_only=True)(text) == tok(text)

            tok.push_to_hub("private/tok", subfolder="a/b", token="secret", private=True)
            assert rw.BaseTokenizer.from_pretrained("private/tok", subfolder="a/b", token="secret")(text) == tok(text)
            with pytest.raises(rw.StoreError, match="check the name and your token"):
                rw.BaseTokenizer.from_pretrained("private/tok", subfolder="a/b", cache_dir="empty")
            with pytest.raises(FileNotFoundError, match="nowhere/tokenizer_kwargs.json is missing"):
                rw.BaseTokenizer.from_pretrained("me/tok", subfolder="nowhere")

            assert rw.BaseTokenizer.from_pretrained("me/old").pad_entity_id == 9
            named = rw.BaseTokenizer.load_from_dataset()
            assert (named.entity2id, named.pad_entity_id) == ({"A": 0}, 42)

            for dialogues in ([["a"]], [[text], ["b"]]):
                tok.prepare(dialogues).push_to_hub("me/data", subfolder="train")
            assert list(rw.load_prepared("me/data", subfolder="train")) == list(tok.prepare(dialogues))

            rw.BaseTokenizer({"Local": 0}).save_pretrained("me/tok")
            assert rw.BaseTokenizer.from_pretrained("me/tok").entity2id == {"Local": 0}
            """,
            env=environment,
            cwd=tmp_path,
        )
        files = list(hub.repos["model", "me/tok"].values())[-1]
        assert len({name.split("/")[0] for name in files if "/" in name}) == 1
        assert "tokenizer.json" not in files and files["model.safetensors"] == b"weights"
        assert len(list(hub.repos["dataset", "me/data"].values())[-1]) == 2

    run_python(
        """
        import pytest, recwiz_tok as rw

        with pytest.raises(rw.StoreError, match="cannot reach the hub") as caught:
            rw.BaseTokenizer.from_pretrained("me/unseen")
        assert not isinstance(caught.value, FileNotFoundError)
        """,
        env=environment,
        cwd=tmp_path,
    )
