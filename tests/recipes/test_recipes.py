"""A golden example for each recipe, worked out from the models' conventions, and the contract that all keep."""

import pickle
from functools import cache

import pytest
from support import GPT2, ROBERTA, SMOL, as_lists, pretrained, sample_corpus

import recwiz_tok as rw
from recwiz_tok.fields import Context, Entities, Response
from recwiz_tok.recipes import RECIPES

CATALOG = rw.Catalog(
    ["Up (2009)", "Toy Story (1995)", "Pixar", "It (2017)"],
    items=[0, 1, 3],
    outside_ids={"redial": {"70": 0, "71": 1, "73": 3}},
)
UP, TOY, PIXAR, IT, PAD = range(5)


def turn(role, text):
    spans = sorted(
        (at, at + len(n), i) for i, n in enumerate(CATALOG.names) for at in range(len(text)) if text.startswith(n, at)
    )
    return rw.Turn(role, text, [rw.Mention(*span) for span in spans])


TURNS = [
    turn("user", "I love Pixar and Up (2009)."),
    turn("assistant", "Toy Story (1995)? Toy Story (1995)!"),
    turn("user", "Didn't like Up (2009)"),
    turn("assistant", "Try It (2017)"),
]
CORPUS = rw.Corpus.from_dialogues([rw.Dialogue(TURNS)], CATALOG)


def golden(name, **options):
    tok = rw.BaseTokenizer.from_recipe(name, corpus=CORPUS, **options)
    return tok, list(tok.prepare(CORPUS))


def gpt2(text):
    return pretrained(GPT2)(text)["input_ids"]


def words(tok, ids, stream=0):
    return " ".join(tok.tokenizers[stream].convert_ids_to_tokens(ids))


def test_unicrs_rec():
    tok, rows = golden("unicrs-rec")
    assert [row["rec_labels"] for row in rows] == [TOY, TOY, IT]
    text = "User: I love Pixar and Up (2009).|System: Toy Story (1995)? Toy Story (1995)!|User: Didn't like Up (2009)|"
    assert rows[2]["context_input_ids"] == gpt2(text.replace("|", "<|endoftext|>"))
    assert rows[2]["prompt_input_ids"] == pretrained(ROBERTA)(text[:-1].replace("|", "</s>"))["input_ids"]
    assert rows[2]["entities"] == [PIXAR, UP, TOY]
    assert (
        tok.convert_tokens_to_ids(["<pad>", "<movie>"]) == [50257, 50258]
        and tok.tokenizers[1].encode("<movie>")[1] == 50265
    )


def test_unicrs_limits():
    tok = rw.BaseTokenizer.from_recipe("unicrs-gen", catalog=CATALOG)
    long = [turn("user", "Pixar " * 5 + "Up (2009) " * 60), turn("assistant", "yes " * 300 + "no")]
    row = tok.prepare([rw.Dialogue(long)])[0]
    context = gpt2(f"User: {long[0].text}<|endoftext|>")[-200:]
    assert row["context_input_ids"] == context + gpt2("System:" + " yes" * 182) + [50256]
    assert len(row["prompt_input_ids"]) == 200 and row["prompt_input_ids"][0] == 0 and row["entities"] == [PIXAR, UP]
    assert tok(f"User: {long[0].text}<sep>", truncation=True)["context_input_ids"] == context
    assert tok(f"User: {long[0].text}", truncation=True)["prompt_input_ids"] == row["prompt_input_ids"]
    many = rw.BaseTokenizer.from_recipe("unicrs-gen", catalog=rw.Catalog(map(str, range(40))))
    said = "".join(f"<entity>{number % 40}</entity> " for number in range(45))
    assert many.encode_dialogue([said])["entities"] == [list(range(8, 40))]


def test_unicrs_pretrain():
    _, rows = golden("unicrs-pretrain")
    assert [row["rec_labels"] for row in rows] == [PIXAR, UP, TOY, UP, IT]
    assert [row["entities"] for row in rows] == [[], [], [PIXAR, UP], [PIXAR, UP, TOY], [PIXAR, UP, TOY]]
    assert rows[0]["context_input_ids"] == gpt2("User: I love Pixar and Up (2009).<|endoftext|>")


def test_unicrs_gen():
    tok, rows = golden("unicrs-gen")
    context = gpt2("User: I love Pixar and Up (2009).<|endoftext|>System:")
    response = [220, 50258, 30, 220, 50258, 0, 50256]
    assert rows[0]["context_input_ids"] == context + response
    assert rows[0]["labels"] == [-100] * len(context) + response
    assert rows[0]["prompt_input_ids"] == pretrained(ROBERTA)("User: I love Pixar and Up (2009).")["input_ids"]
    assert golden("unicrs-gen", loss_on_context=True)[1][0]["labels"] == context + response
    batch = next(tok.prepare(CORPUS, for_generation=True).batches(2, return_tensors=None))
    assert "labels" not in batch and batch["context_input_ids"][0][-len(context) - 1 :] == [50257, *context]


def test_kbrd():
    tok, rows = golden("kbrd-rec")
    assert tok.convert_ids_to_tokens(range(4)) == ["__null__", "__start__", "__end__", "__unk__"]
    assert [row["rec_labels"] for row in rows] == [TOY, IT] and rows[1]["entities"] == [PIXAR, UP, TOY]
    expected = "i love pixar and up ( 2009 ) . toy story ( 1995 ) ? toy story ( 1995 ) ! did n't like up ( 2009 )"
    assert words(tok, rows[1]["input_ids"]) == expected
    tok, rows = golden("kbrd-gen")
    assert words(tok, rows[1]["response"]) == "__start__ try it ( 2017 ) __end__"
    row = tok.prepare([["User: " + "i " * 1100 + "love", "System: try" + " it" * 1100]])[0]
    assert words(tok, row["input_ids"]) == "i " * 1023 + "love"
    assert words(tok, row["response"]) == "__start__ try" + " it" * 1021 + " __end__"


def test_kgsf():
    tok, rows = golden("kgsf-gen", concepts={"love": 5, "like": 2, "scary": 9})
    row = rows[1]
    assert (tok.pad_token_id, tok.eos_token_id, tok.unk_token_id) == (0, 2, 3)
    assert words(tok, row["input_ids"]) == "I love Pixar and @70 . _split_ @71 ? @71 ! _split_ Did n't like @70 __end__"
    assert row["concept_mask"] == [0, 5] + [0] * 12 + [2, 0, 0]
    assert row["dbpedia_mask"] == [PAD] * 4 + [UP, PAD, PAD, TOY, PAD, TOY] + [PAD] * 5 + [UP, PAD]
    assert row["entity_vector"] == [PIXAR, UP, TOY] + [PAD] * 47
    assert row["entity_multi_hot"] == [1, 1, 1, 0, 0] and row["concept_multi_hot"] == [0, 0, 1, 0, 0, 1, 0, 0, 0, 0]
    assert row["db_vec"] == [1, 1, 0, 0, 0]
    assert words(tok, row["response"]) == "Try @73 __end__" + " __null__" * 27
    assert [row["rec_labels"] for row in golden("kgsf-rec")[1]] == [TOY, TOY, IT]

    texts = ["<entity>It (2017)</entity>", "and", "I", "love", "SCARY @70", "like", "and", "Try" + " and" * 40]
    row = tok.prepare([rw.Dialogue([rw.Turn(["user", "assistant"][n % 2], t) for n, t in enumerate(texts)])])[-1]
    assert words(tok, row["input_ids"]) == "I _split_ love _split_ __unk__ __unk__ _split_ like _split_ and __end__"
    assert row["concept_mask"][4] == 9 and set(row["dbpedia_mask"]) == {PAD}
    assert words(tok, row["response"]) == "Try" + " and" * 28 + " __end__"


def test_kgsf_with_its_published_tables(data):
    corpus = rw.read_corpus(data / "redial/test_data.jsonl")[:1]
    tables = {"words": data / "kgsf/word2index.json", "concepts": data / "kgsf/concept2index.json"}
    tok = rw.BaseTokenizer.from_recipe("kgsf-rec", catalog=corpus.catalog, **tables)
    row = tok.prepare(corpus)[0]
    assert row["input_ids"][:2] == [39, 4] and tok.convert_tokens_to_ids("_split_") == 23928
    assert words(tok, row["input_ids"][-2:]) == "@111776 __end__"


def test_redial():
    tok, (row,) = golden("redial-gen")
    texts = ["I love Pixar and Up.", "Toy Story? Toy Story!", "Didn't like Up", "Try It"]
    expected = pretrained(ROBERTA)(texts, padding=True)
    assert (row["input_ids"], row["attention_mask"]) == (expected["input_ids"], expected["attention_mask"])
    assert (row["senders"], row["lengths"], row["conversation_lengths"]) == ([1, -1, 1, -1], [8, 8, 7, 4], 4)
    assert row["entities"] == [UP, TOY, IT]
    marked = [[[t for t, on in enumerate(mask) if on] for mask in item] for item in row["movie_occurrences"]]
    assert marked == [[[5], [], [5], []], [[], [1, 2, 4, 5], [], []], [[], [], [], [2]]]
    assert words(tok, row["dialogue"][2], 1) == "<s> did n't like up </s> <pad> <pad>"
    size, ids = len(tok.tokenizers[1]), tok.tokenizers[1].convert_tokens_to_ids
    assert row["target"][1] == [size + 1, size + 1, ids("?"), size + 1, size + 1, *ids(["!", "</s>", "<pad>"])]
    assert tok.decode_turn(row["target"][3]) == rw.Turn("assistant", "try It (2017)", (rw.Mention(4, 13, IT),))
    assert golden("redial-rec")[1] == [
        {key: row[key] for key in row if key not in ("dialogue", "dialogue_lengths", "target")}
    ]

    long = tok.prepare([["and " * 100] * 45 + ["<entity>It (2017)</entity>"]])[0]
    assert [len(long["input_ids"]), len(long["input_ids"][0]), len(long["dialogue"][0]), long["entities"]] == [
        40,
        80,
        80,
        [],
    ]


def test_chat():
    tok, (row,) = golden("chat-sft", tokenizers=pretrained(SMOL), system_prompt="Be brief.")
    messages = [{"role": "system", "content": "Be brief."}] + [{"role": t.role, "content": t.text} for t in TURNS]
    assert row["input_ids"] == pretrained(SMOL).apply_chat_template(messages)["input_ids"]
    learnt = tok.decode([label for label in row["labels"] if label != -100])
    assert learnt == "Toy Story (1995)? Toy Story (1995)!<|im_end|>Try It (2017)<|im_end|>"
    rows = golden("chat-prompt", tokenizers=pretrained(SMOL), system_prompt="Be brief.")[1]
    assert (
        rows[1]["input_ids"]
        == pretrained(SMOL).apply_chat_template(messages[:-1], add_generation_prompt=True)["input_ids"]
    )
    assert (rows[1]["entities"], rows[1]["targets"]) == ([PIXAR, UP, TOY, TOY, UP], [IT])
    plain = rw.BaseTokenizer.from_recipe("chat-messages", catalog=CATALOG, system_prompt="Be brief.")
    assert plain.prepare(CORPUS).to_dataset()[0] == {"messages": messages, "tools": None}
    assert plain.prepare(CORPUS, examples="respond")[1] == {
        "prompt": messages[:-1],
        "completion": messages[-1:],
        "tools": None,
    }


@pytest.mark.parametrize(
    "options, written",
    [
        ({"items": "title"}, "Try It (2017)"),
        ({"items": "marked"}, "Try <item>It (2017)</item>"),
        ({"items": "token"}, "Try <item_3>"),
        ({"codes": {0: ["<a_1>", "<b_2>"], "1": ["<a_1>", "<b_1>"], 3: ["<a_1>", "<b_2>"]}}, "Try <a_1><same_1><b_2>"),
    ],
)
def test_items_are_written_and_read_back(options, written, tmp_path):
    golden("chat-sft", tokenizers=pretrained(SMOL), **options)[0].save_pretrained(tmp_path)
    tok = rw.BaseTokenizer.from_pretrained(tmp_path)
    first, last = tok.prepare(CORPUS, examples="respond")
    assert tok.decode([label for label in last["labels"] if label != -100]) == written + "<|im_end|>"
    assert tok.decode(tok.encode("Try <entity>It (2017)</entity>")) == written
    for row, expected in ((first, TURNS[1]), (last, TURNS[3])):
        answer = tok.decode_turn(row["labels"])
        assert (answer.text, [m[:3] for m in answer.mentions]) == (expected.text, [m[:3] for m in expected.mentions])
    if options.get("items") != "title":
        typed = tok.prepare([rw.Dialogue([rw.Turn("user", "a"), rw.Turn("assistant", written)])])[0]
        assert max(typed["input_ids"]) < len(pretrained(SMOL))


def test_real_semantic_ids_that_collide_are_told_apart(data):
    catalog = rw.Catalog(f"Item {number}" for number in range(3686))
    tok = rw.BaseTokenizer.from_recipe(
        "chat-sft", catalog=catalog, tokenizers=pretrained(SMOL), codes=data / "semantic-ids/index.json"
    )
    rows = tok([f"<entity>{name}</entity>" for name in catalog.names])["input_ids"]
    assert sum(len(row) == 4 for row in rows) == 16
    assert [tok.decode_turn(row).mentions[0].entity_id for row in rows] == list(range(3686))


def test_a_hundred_thousand_item_tokens_survive_saving(tmp_path):
    catalog = rw.Catalog(f"Item {number}" for number in range(100_000))
    rw.BaseTokenizer.from_recipe(
        "chat-sft", catalog=catalog, tokenizers=pretrained(SMOL), items="token"
    ).save_pretrained(tmp_path)
    tok = rw.BaseTokenizer.from_pretrained(tmp_path)
    assert len(tok) == 149_152 and tok.encode("<entity>Item 99999</entity>") == [149_151]
    assert tok.decode_turn([149_151]).text == "Item 99999"


def test_a_users_own_recipe(tmp_path):
    recipe = rw.Recipe(
        "mine",
        tokenizers=(rw.Source(model="google-t5/t5-small", max_length=64),),
        fields=(Context(roles=("Q: ", "A: "), max_turns=2), Response(max_length=16, key="labels"), Entities()),
    )
    rw.BaseTokenizer.from_recipe(recipe, catalog=CATALOG).save_pretrained(tmp_path)
    tok = rw.BaseTokenizer.from_pretrained(tmp_path)
    row = tok.prepare(CORPUS)[1]
    assert row["input_ids"] == tok.encode("A: Toy Story (1995)? Toy Story (1995)!<sep>Q: Didn't like Up (2009)")
    assert row["labels"] == tok.encode("Try It (2017)")


@pytest.mark.parametrize(
    "name, options, message",
    [
        ("unicrs", {}, "no recipe 'unicrs'"),
        ("kbrd-rec", {}, "needs a word list"),
        ("chat-sft", {}, "no default tokenizer"),
        ("unicrs-rec", {"tokenizers": {"other": GPT2}}, "takes these tokenizers: context, prompt"),
        ("unicrs-rec", {"system_prompt": "x"}, "system_prompt"),
        ("unicrs-rec", {"words": {"a": 1}}, "words= does not apply"),
        ("chat-sft", {"tokenizers": GPT2, "codes": {0: ["<a>"]}}, "no code for 2 items"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.BaseTokenizer.from_recipe(name, catalog=CATALOG, **options)


# The contract


@cache
def sample_tokenizer(name):
    tokenizers = pretrained(SMOL) if name in ("chat-sft", "chat-prompt") else None
    return rw.BaseTokenizer.from_recipe(name, corpus=sample_corpus(), tokenizers=tokenizers)


def everything(tok, corpus):
    return [as_lists(batch) for batch in tok.prepare(corpus).batches(16)]


@pytest.mark.parametrize("name", RECIPES)
class TestContract:
    def test_live_equals_prepared(self, name):
        tok, corpus = sample_tokenizer(name), sample_corpus()[:8]
        rows = iter(tok.prepare(corpus, examples="respond", one_row_per_target=False, for_generation=True))
        for dialogue in corpus:
            for end in range(1, len(dialogue.turns)):
                if dialogue.turns[end].role == "assistant":
                    expected = {key: [value] for key, value in next(rows).items() if key != "targets"}
                    assert dict(tok.encode_dialogue(dialogue.turns[:end])) == expected
        assert next(rows, None) is None
        assert [row for index in range(len(corpus)) for row in tok.prepare(corpus[index : index + 1])] == list(
            tok.prepare(corpus)
        )

    def test_tagged_turns_equal_a_corpus(self, name):
        tok = sample_tokenizer(name)
        turns = ["System: Hi", "User: I like", "User: <entity>Up (2009)</entity>"]
        said = [
            rw.Turn("assistant", "Hi"),
            rw.Turn("user", "I like Up (2009)", [rw.Mention(7, 16, tok.entity2id["Up (2009)"])]),
        ]
        assert tok.encode_dialogue(turns) == tok.encode_dialogue(said)
        assert tok.encode_dialogue([{"role": "user", "content": "Hi"}]) == tok.encode_dialogue(["Hi"])

    def test_saving_and_pickling(self, name, tmp_path):
        tok, corpus = sample_tokenizer(name), sample_corpus()
        expected = everything(tok, corpus)
        tok.save_pretrained(tmp_path / "tokenizer")
        assert everything(rw.BaseTokenizer.from_pretrained(tmp_path / "tokenizer"), corpus) == expected
        assert everything(pickle.loads(pickle.dumps(tok)), corpus) == expected
        tok.prepare(corpus).save(tmp_path / "store")
        for data in (rw.load_prepared(tmp_path / "store"), tok.prepare(corpus)):
            assert [as_lists(batch) for batch in pickle.loads(pickle.dumps(data)).batches(16)] == expected

    def test_rows_collate_to_the_gathered_batch(self, name):
        tok = sample_tokenizer(name)
        data = tok.prepare(sample_corpus())
        expected = next(data.batches(16, return_tensors="pt"))
        table = data.to_dataset()
        assert [table[row] for row in range(16)] == data[:16]
        for collate in (tok.collator(), lambda rows: tok.pad(rows, return_tensors="pt")):
            batch = collate(data[:16])
            assert as_lists(batch) == as_lists(expected)
            assert all(getattr(batch[key], "dtype", None) == getattr(expected[key], "dtype", None) for key in expected)

    def test_an_empty_corpus(self, name):
        data = sample_tokenizer(name).prepare([[]])
        assert (len(data), list(data.batches(4)), len(data.to_dataset())) == (0, [], 0)
