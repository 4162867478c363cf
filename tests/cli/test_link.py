import pytest

from recwiz_tok import Catalog, Corpus, Dialogue, Mention, Turn, read_corpus
from recwiz_tok.cli import main
from recwiz_tok.readers import write_corpus

TURNS = [Turn("user", "I loved inception and that one", [Mention(22, 30, 9)]), Turn("assistant", "Seen The Matrix?")]
COMMAND = ["link", "chats.jsonl", "--catalog", "films.csv", "-o", "out.jsonl"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "films.csv").write_text('id,name\n7,Inception (2010)\n8,"Matrix, The (1999)"\n9,Up (2009)\n')
    write_corpus(Corpus.from_dialogues([Dialogue(TURNS)], Catalog.from_file("films.csv")), "chats.jsonl")
    return tmp_path


def linked_ids(path="out.jsonl"):
    return read_corpus(path, catalog="films.csv").entity_ids.tolist()


def test_writes_found_and_existing_mentions(capsys):
    assert main(COMMAND) == 0
    assert linked_ids() == [7, 9, 8]
    assert "2 mentions found, 1 kept" in capsys.readouterr().out


def test_options_reach_the_linker_and_the_writer():
    assert main([*COMMAND[:-1], "out.jsonl.gz", "--min-confidence", "1"]) == 0
    assert linked_ids("out.jsonl.gz") == [9]


def test_overwrites_only_when_asked(folder, capsys):
    (folder / "out.jsonl").write_text("precious")
    assert main(COMMAND) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (folder / "out.jsonl").read_text() == "precious"
    assert main([*COMMAND, "--overwrite"]) == 0
    assert linked_ids() == [7, 9, 8]


def test_a_bad_record_leaves_nothing_behind_unless_skipped(folder, capsys):
    with (folder / "chats.jsonl").open("a") as file:
        file.write("{broken\n")
    assert main(COMMAND) == 1
    assert sorted(path.name for path in folder.iterdir()) == ["chats.jsonl", "films.csv"]
    assert main([*COMMAND, "--skip-bad"]) == 0
    assert "skipped: 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["link", "chats.jsonl", "-o", "out.jsonl"], "needs --catalog"),
        ([*COMMAND[:-1], "films.csv", "--overwrite"], "ending in .jsonl"),
        ([*COMMAND, "--language", "klingon"], "choose from"),
    ],
)
def test_mistakes_are_explained(arguments, message, folder, capsys):
    assert main(arguments) == 1
    assert message in capsys.readouterr().err
    assert not (folder / "out.jsonl").exists()
