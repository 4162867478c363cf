"""A file format from outside, and which split a file belongs to."""

import json

import pytest
from support import sample_corpus

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.files.splits import split_names, training_files
from recwiz_tok.readers import FORMATS, register_format, write_corpus


@pytest.fixture
def arrows(tmp_path):
    def read(path):
        for line in path.read_text().splitlines():
            question, answer, item = line.split(" -> ")
            yield {
                "messages": [{"role": "user", "content": question}, {"role": "bot", "content": answer, "items": [item]}]
            }

    register_format("arrows", detect=lambda path: path.suffix == ".arrows", read=read)
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a.arrows").write_text("a film? -> see Up -> Up\n" * 200 + "another -> Heat then -> Heat\n")
    yield tmp_path / "logs"
    del FORMATS["arrows"]


def test_it_is_found_by_name_in_a_folder_and_by_the_command(arrows, tmp_path):
    corpus = rw.read_corpus(arrows)
    assert len(corpus) == 201 and corpus[-1].turns[1].mentions == (rw.Mention(0, 4, corpus.catalog.id_of("Heat")),)
    renamed = tmp_path / "a.txt"
    renamed.write_text((arrows / "a.arrows").read_text())
    assert list(rw.read_corpus(renamed, format="arrows")) == list(corpus)
    arguments = ["--format", "arrows", "--recipe", "chat-messages", "--workers", "2", "--shard-mb", "0.005"]
    assert main(["prepare", str(renamed), *arguments, "-o", str(tmp_path / "out")]) == 0
    assert len(rw.load_prepared(tmp_path / "out")) == 201


def test_a_bad_record_is_named_by_its_file_and_number(arrows):
    (arrows / "a.arrows").write_text("a -> b -> c\nd -> e -> f\n")
    records = [{"messages": [{"role": role, "content": "hi"}]} for role in ("user", "narrator")]
    register_format("arrows", detect=lambda path: True, read=lambda path: records)
    with pytest.raises(rw.InputError, match=r"a\.arrows, record 2: the speaker 'narrator'"):
        rw.read_corpus(arrows)
    with pytest.raises(rw.InputError, match="built-in"):
        register_format("chat", detect=bool, read=list)


@pytest.mark.parametrize(
    "paths, names, train",
    [
        (["testset.jsonl", "trainset.jsonl"], ["test", "train"], [1]),
        (["Test/a.csv", "training/a.csv", "dev_data.csv"], ["test", "train", "dev"], [1]),
        (["test_part/a.csv", "train_part/a.csv"], ["test", "train"], [1]),
        (["my_train_run/a.csv", "my_train_run/b.csv"], [None, None], [0]),
        (["eval.csv", "constraints.csv"], ["eval", None], [1]),
    ],
)
def test_split_names(paths, names, train):
    assert (split_names(paths), training_files(paths)) == (names, [paths[at] for at in train])


def test_stats_and_prepare_agree_on_the_training_file(tmp_path, capsys):
    for name, part in zip(("testset", "trainset"), sample_corpus().split(0.3, 0.7), strict=True):
        write_corpus(part, tmp_path / f"data/{name}.jsonl")
    assert main(["stats", str(tmp_path / "data"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["train"] == [str(tmp_path / "data/trainset.jsonl")]
    assert main(["prepare", str(tmp_path / "data"), "--recipe", "chat-messages", "-o", str(tmp_path / "out")]) == 0
    assert len(rw.load_prepared(tmp_path / "out/train")) == 28
