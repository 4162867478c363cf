"""Folders: no dialogue file is passed over unseen, and each goes to the right split."""

import json

import pandas
import pytest
from dialogue_samples import chat, jsonl, write

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.files.splits import split_names

TABLE = "conversation_id,speaker,text\n1,user,a\n1,agent,b\n"
NAMED = "id,conversation_id,name,speaker,text\n1,2,Ann,shopper,a\n2,2,Bo,advisor,b\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *((name, TABLE) for name in ("license-questions.csv", "notice.csv", "__export.csv", "readme/a.csv")),
        ("changelog_chats.jsonl", jsonl(chat("a", "b"))),
        ("notice-board.txt", "User: a\nSystem: b\n"),
        ("long.txt", "User: a\n" + "and more\n" * 50 + "System: b\n"),
        ("named.csv", NAMED),
        ("products.csv", "chat,product_id,title,author,body\n1,7,Up,shopper,a\n1,8,Coco,advisor,b\n"),
        ("rows.jsonl", jsonl({"context": ["a"], "resp": "b", "rec": [], "entity": []})),
        ("titled.jsonl", jsonl({"title": "Chat", "prompt": "a", "completion": "b"})),
        ("one.json", json.dumps({"prompt": "a", "completion": "b"})),
    ],
)
def test_a_dialogue_file_is_read_whatever_its_name_and_other_columns(tmp_path, name, content):
    write(tmp_path, "a.csv", TABLE)
    write(tmp_path, name, content)
    for source in (tmp_path, f"{tmp_path}/*"):
        corpus = rw.read_corpus(source, user_roles="shopper", assistant_roles="advisor")
        assert (len(corpus), corpus.num_turns, corpus.notes) == (2, 4, {})


def test_a_workbook_with_a_catalogue_beside_its_dialogues(tmp_path):
    with pandas.ExcelWriter(tmp_path / "a.xlsx") as book:
        pandas.DataFrame({"id": [1], "title": "Up", "aliases": "", "isbn": 1}).to_excel(book, sheet_name="films")
        pandas.DataFrame({"chat": [1], "role": "user", "text": "a"}).to_excel(book, sheet_name="chats")
    assert rw.read_corpus(tmp_path).texts == ["a"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("b.csv", NAMED),
        ("b.csv", "ticket,party,said,product\n1,A,Any ideas?,\n1,B,Try this one.,Up\n"),
        ("b.csv", "ticket,party,said\n1,A,Any ideas?\n1,B,Try this one.\n"),
        ("b.txt", "Shopper: hi\nAdvisor: hello\n"),
        ("b.json", '{"1": [["user", "hi"], ["agent", "hello"]]}'),
    ],
)
def test_what_may_be_dialogues_in_an_unknown_form_is_reported(tmp_path, name, content):
    write(tmp_path, "a.csv", TABLE)
    write(tmp_path, name, content)
    with pytest.raises(rw.InputError, match=name):
        rw.read_corpus(tmp_path)


def test_a_catalogue_with_descriptions_is_no_dialogue(tmp_path):
    write(tmp_path, "a.csv", TABLE)
    write(tmp_path, "variants.csv", "sku,title,text\nK1,Tent,It is red.\nK2,Tent,It is blue.\n")
    write(tmp_path, "german.csv", "sku,Bezeichnung,Beschreibung\nK1,Zelt,Es ist rot.\nK2,Topf,Er ist blau.\n")
    assert len(rw.read_corpus(tmp_path)) == 1


def prepare(capsys, *arguments):
    status = main(["prepare", *map(str, arguments), "--recipe", "chat-messages"])
    return status, *capsys.readouterr()


def test_what_is_passed_over_is_counted_and_named(tmp_path, capsys):
    folder = tmp_path / "in"
    for name in ("a.csv", "b.log", ".old.csv", "README.txt", "._a.csv", ".git/c.csv"):
        write(folder, name, TABLE)
    write(folder, "films.csv", "id,title,plot\n1,Up,A house flies.\n2,Coco,A boy sings.\n")
    (folder / "again").symlink_to(folder)
    note = "files passed over (.old.csv, b.log, films.csv); to read one as dialogues, give it by name"
    assert rw.read_corpus(folder).notes == {note: 3}
    assert list(rw.read_corpus([folder, folder / "b.log"]).notes.values()) == [2]
    assert f"3 {note}" in prepare(capsys, folder, "-o", tmp_path / "out")[1]
    for command in (["stats"], ["link", "--catalog", f"{folder}/films.csv", "-o", f"{tmp_path}/out.jsonl"]):
        assert main([*command, str(folder)]) == 0 and note in capsys.readouterr().err


@pytest.mark.parametrize(
    "expected",
    [
        {
            "train/a.txt": "train",
            "test/b.txt": "test",
            "test/bullet_train.txt": "test",
            "train/test_drive.txt": "train",
        },
        {"train/2026/01/a.txt": "train", "test/2026/01/a.txt": "test"},
        {"split=train/part-0.parquet": "train", "split=test/train_fares.parquet": "test"},
        {"shop_train/a.txt": "train", "shop_test/bullet_train.txt": "test"},
        {"test/a.txt": "test", "test/bullet_train.txt": "test"},
        {"dev/train.jsonl": "train", "dev/redial_test.jsonl": "test"},
        {"dev/x/train/a.txt": "train", "dev/x/validation/a.txt": "valid"},
        {"redialTrain.csv": "train", "redialTest.csv": "test", "latest.csv": None, "constrained.csv": None},
        {"train/test-00000-of-00001.parquet": None, "test/2026/bullet_train.txt": None, "train_test.csv": None},
        {"test_chats/bullet_train.txt": None, "other/a.txt": None, "test_run/train.txt": "train"},
    ],
)
def test_a_folder_outweighs_a_word_in_a_name(expected):
    assert dict(zip(expected, split_names(list(expected)), strict=True)) == expected


def test_the_working_folder_names_no_split(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, "dev/a.txt", "").parent)
    assert split_names(["holdout", "train"]) == [None, "train"]


def test_the_command_follows_folders_and_refuses_a_contradiction(tmp_path, capsys):
    for number, name in enumerate(("train/a.txt", "test/b.txt", "test/bullet_train.txt")):
        write(tmp_path / "in", name, f"User: hi {number}<sep>System: yo\n")
    status, _, errors = prepare(capsys, tmp_path / "in", "-o", tmp_path / "out")
    assert (status, errors) == (0, "")
    assert [len(rw.load_prepared(tmp_path / "out" / split)) for split in ("train", "test")] == [1, 2]
    write(tmp_path / "in", "train/test.txt", "User: hi<sep>System: yo\n")
    assert "test.txt could belong to test or train" in prepare(capsys, tmp_path / "in", "-o", tmp_path / "no")[2]


@pytest.mark.parametrize("workers", [1, 2])
def test_the_command_says_when_splits_share_dialogues(tmp_path, capsys, workers):
    write(tmp_path, "in/train.jsonl", jsonl(*(chat(f"hello {n}", "yes") for n in range(20))))
    write(tmp_path, "in/test.txt", "".join(f"User: Hello  {n}<sep>System: yes\n" for n in range(17, 30)))
    write(tmp_path, "in/valid.txt", "User: other<sep>System: yes\n")
    arguments = [tmp_path / "in", "--shard-mb", 0.0002, "--workers", workers, "-o", tmp_path / "out"]
    said = "recwiz-tok: 3 of the dialogues in test are also in train; `recwiz-tok stats` lists them\n"
    assert prepare(capsys, *arguments)[::2] == (0, said)
    (tmp_path / "out").rename(tmp_path / ".out.partial")
    _, out, errors = prepare(capsys, *arguments)
    assert "resumed" in out and errors == said
