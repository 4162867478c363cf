"""A word table that the user gives is closed, and decides its own special ids and case."""

import json

import pytest
from support import GPT2, pretrained

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.readers import write_corpus

CATALOG = rw.Catalog(["Up (2009)", "Heat", "Pixar"], items=[0, 1], outside_ids={"redial": {"70": 0, "71": 1}})
TURNS = ["User: I like <entity>Up (2009)</entity> and <entity>Heat</entity> GO", "System: try <entity>Heat</entity>"]


def numbered(words, start=0):
    return {word: number for number, word in enumerate(words.split(), start)}


def recipe(name, table, catalog=CATALOG, **options):
    return rw.BaseTokenizer.from_recipe(name, catalog=catalog, words=table, **options)


@pytest.mark.parametrize(
    "specials",
    ["__pad__ __start__ __end__ __unk__", "<pad> <s> </s> <unk>", "[PAD] [CLS] [SEP] [UNK]", "PAD SOS EOS UNK"],
)
@pytest.mark.parametrize("name", ["kbrd-gen", "kgsf-gen", "redial-gen"])
def test_the_table_names_the_special_tokens_and_does_not_grow(name, specials, tmp_path):
    pad, start, end, unknown = specials.split()
    table = numbered(f"{unknown} {end} {pad} {start} i like try")
    recipe(name, table).save_pretrained(tmp_path)
    tok = rw.BaseTokenizer.from_pretrained(tmp_path)
    words = tok.tokenizers[-1]
    assert words.get_vocab() == table
    assert (words.unk_token_id, words.eos_token_id, words.pad_token_id, words.bos_token_id) == (0, 1, 2, 3)
    row = tok.prepare([TURNS, ["User: a", "System: b", "User: c", "System: d"]])[-1]
    assert max(row["dialogue"][0] if name == "redial-gen" else row["input_ids"]) < len(table)


@pytest.mark.parametrize("words, ids", [("I i like GO", [4, 6]), ("i like", [4, 5]), ("like i <URL>", [5, 4])])
@pytest.mark.parametrize("name", ["kbrd-rec", "kgsf-rec"])
def test_the_table_decides_the_case(name, words, ids):
    tok = recipe(name, numbered(words, 4))
    assert tok.encode("I like") == ids and tok.bos_token_id == 1


def test_a_table_with_no_room_for_a_special_token_is_refused():
    with pytest.raises(rw.InputError, match="no bos_token, such as '__start__', and ids 0 to 3 are not free"):
        recipe("kbrd-rec", numbered("<pad> <unk> a b c"))
    with pytest.raises(rw.InputError, match="lacks the tokens that items='marked' writes"):
        recipe("kbrd-rec", numbered("a", 4), items="marked")


@pytest.mark.parametrize("side", ["left", "right"])
def test_an_item_that_the_table_lacks_is_unknown_but_keeps_its_entity_id(side):
    tok = recipe("kgsf-gen", numbered("I like @70 try", 4), truncation_side=side)
    data = tok.prepare([TURNS], return_entity_spans=True)
    row = data[0]
    assert row["input_ids"] == [4, 5, 6, 3, 3, 3, 2] and row["dbpedia_mask"] == [3, 3, 0, 3, 1, 3, 3]
    assert row["entity_spans"] == [[2, 3], [4, 5]] and row["db_vec"] == [1, 1, 0, 0]
    assert data.summary.notes["unknown words in input_ids"] >= 3
    assert tok.encode("<entity>Heat</entity> <entity>Up (2009)</entity>") == [3, 6]
    assert [mention.entity_id for mention in tok.decode_turn([7, 3, 6]).mentions] == [0]


def crslab(*texts, movies=()):
    roles = ["Seeker", "Recommender"]
    turns = [{"role": roles[n % 2], "text": text, "movies": []} for n, text in enumerate(texts)]
    turns[-1]["movies"] = list(movies)
    return rw.read_corpus([{"dialog": turns}], catalog=CATALOG)


SPLIT = ["can't", "3.5/5", "New York", "end.", "@99", "__end__", "<sep>", "Case"]
TABLE = numbered("__pad__ __start__ __end__ __unk__ _split_ @70") | {w: n for n, w in enumerate(SPLIT[:5], 6)}
TABLE |= {"<sep>": 11, "Case": 12}


class Hooked(rw.BaseTokenizer):
    def preprocess(self, text):
        return text


@pytest.mark.parametrize("kind", [rw.BaseTokenizer, Hooked])
@pytest.mark.parametrize("name", ["kbrd-gen", "kgsf-gen"])
def test_words_that_a_file_has_split_reach_the_table_as_they_are(name, kind, tmp_path):
    corpus = crslab(SPLIT, ["Case", "@70", "end."], movies=["Up (2009)"])
    assert corpus[0].turns[1].text == "Case Up (2009) end."
    write_corpus(corpus, tmp_path / "again.jsonl")
    tok = kind.from_recipe(name, catalog=CATALOG, words=TABLE)
    for source in (corpus, tmp_path / "again.jsonl"):
        row = tok.prepare(source)[0]
        assert row["input_ids"][:8] == [6, 7, 8, 9, 10, 3, 11, 12]
        assert [word for word in row["response"] if word > 2] == [12, 5, 9]


def test_split_words_carry_their_mentions_and_mix_with_plain_turns():
    said = crslab(["Case"], ["can't", "@70", "Case"], movies=["Up (2009)"])[0]
    corpus = [rw.Dialogue([*said.turns, rw.Turn("user", "Case end."), rw.Turn("assistant", "Case")])]
    row = recipe("kgsf-gen", TABLE).prepare(corpus, return_entity_spans=True)[1]
    assert row["input_ids"] == [12, 4, 6, 5, 12, 4, 12, 3, 3, 2]
    assert row["dbpedia_mask"] == [3, 3, 3, 0, 3, 3, 3, 3, 3, 3] and row["entity_spans"] == [[3, 4]]
    assert recipe("kbrd-gen", TABLE, upstream=True).prepare(corpus)[0]["response"] == [1, 6, 3, 12, 2]


def test_pieces_are_joined_into_text_and_still_reach_their_own_table():
    pieces = pretrained(GPT2).tokenize("Héllo, 千 see @111776 now")
    corpus = crslab(["hi"], pieces, movies=["Up (2009)"])
    assert corpus[0].turns[1][1:3] == ("Héllo, 千 see Up (2009) now", (rw.Mention(13, 22, 0),))
    table = numbered(" ".join(dict.fromkeys(pieces)), 4)
    assert recipe("kbrd-gen", table).prepare(corpus)[0]["response"] == [1, *map(table.get, pieces), 2]
    corpus = crslab(["he", "##llo", "##"], ["see", "@", "111", "##776", "!"], movies=["Heat"])
    assert corpus.texts == ["hello ##", "see Heat !"]


def test_the_command_takes_a_table_and_the_upstream_option(tmp_path):
    (tmp_path / "words.json").write_text(json.dumps(TABLE))
    write_corpus(crslab(SPLIT, ["@70"], ["Case"], ["Case"], movies=["Heat"]), tmp_path / "in.jsonl")
    options = ["--recipe", "kbrd-gen", "--words", tmp_path / "words.json", "--upstream"]
    assert main(list(map(str, ["prepare", tmp_path / "in.jsonl", *options, "-o", tmp_path / "a"]))) == 0
    assert (
        main(list(map(str, ["prepare", tmp_path / "in.jsonl", "--tokenizer", tmp_path / "a", "-o", tmp_path / "b"])))
        == 0
    )
    first, second = (list(rw.load_prepared(tmp_path / name)) for name in "ab")
    assert first == second and first[1]["input_ids"] == [6, 7, 8, 9, 10, 3, 11, 12, 5, 12]
