import random

import pytest
from support import GPT2, pretrained

import recwiz_tok as rw
from recwiz_tok.data.example_rules import RULES


@pytest.mark.parametrize(
    "rule, rows, targets",
    [
        ("dialogue", 1342, None),
        ("every-turn", 15704, None),
        ("respond", 7087, None),
        ("recommend", 3617, 4933),
        ("recommend-new", 3372, 4459),
    ],
)
def test_redial_counts(data, rule, rows, targets):
    corpus = rw.read_corpus(data / "redial/test_data.jsonl")
    tok = rw.BaseTokenizer(catalog=corpus.catalog, tokenizers=pretrained(GPT2))
    assert len(tok.prepare(corpus, examples=rule)) == rows
    if targets:
        assert len(tok.prepare(corpus, examples=rule, one_row_per_target=True)) == targets


def naive(dialogue, rule, items):
    ids = [[mention.entity_id for mention in turn.mentions] for turn in dialogue.turns]
    for at, turn in enumerate(dialogue.turns):
        before = [i for earlier in ids[:at] for i in earlier]
        targets = [i for i in ids[at] if i in items and (rule != "recommend-new" or i not in before)]
        if rule == "every-turn" or (rule == "dialogue" and at == len(ids) - 1):
            yield {"entities": before + ids[at]}
        elif rule == "respond" and turn.role == "assistant" and at:
            yield {"entities": before}
        elif rule.startswith("recommend") and turn.role == "assistant" and at and targets:
            yield {"entities": before, "targets": targets}


@pytest.mark.parametrize("rule", RULES)
def test_rules_against_a_naive_reference(rule):
    choose, catalog = random.Random(0), rw.Catalog("abcde", items=[0, 1, 2])

    def turn():
        mentions = [rw.Mention(None, None, choose.randrange(5)) for _ in range(choose.randrange(3))]
        return rw.Turn(choose.choice(["user", "assistant"]), "text", mentions)

    corpus = rw.Corpus.from_dialogues(
        [rw.Dialogue([turn() for _ in range(choose.randrange(8))]) for _ in range(200)], catalog
    )
    expected = [row for dialogue in corpus for row in naive(dialogue, rule, {0, 1, 2})]
    assert list(rw.BaseTokenizer(catalog=catalog).prepare(corpus, examples=rule)) == expected


def test_a_corpus_over_another_catalogue_is_translated():
    corpus = rw.Corpus.from_dialogues(
        [rw.Dialogue([rw.Turn("user", "a b", [rw.Mention(0, 1, 0), rw.Mention(2, 3, 1)])])], rw.Catalog("ab")
    )
    with pytest.warns(rw.UnknownEntityWarning, match="'a'"):
        data = rw.BaseTokenizer({"b": 7}).prepare(corpus)
    assert data[0] == {"entities": [7]} and data.summary.unknown == {"a": 1}
