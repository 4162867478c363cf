"""Under every recipe and rule, what a row is to predict changes none of its inputs."""

import random
from functools import cache

import pytest
from support import SMOL, pretrained, sample_corpus

import recwiz_tok as rw
from recwiz_tok.data.example_rules import RULES, TARGET_RULES, WHOLE_INPUT_RULES
from recwiz_tok.recipes import RECIPES

NAMES = sample_corpus().catalog.names[:12]
CATALOG = rw.Catalog(NAMES, items=range(9), outside_ids={"dbpedia": {f"<uri {n}>": n for n in range(12)}})
WORDS = " ".join(sample_corpus().texts[:20]).split()
ANSWERS = {
    "targets",
    "rec_labels",
    "rec",
    "response",
    "completion",
    "labels",
    "chosen",
    "rejected",
    "positive",
    "negative",
}


class Hooked(rw.BaseTokenizer):
    def preprocess(self, text):
        return text


class Merging(rw.BaseTokenizer):
    @staticmethod
    def mergeEncoding(encodings):
        return rw.BaseTokenizer.mergeEncoding(encodings)


CASES = [(name, rw.BaseTokenizer, ()) for name in RECIPES]
CASES += [(name, rw.BaseTokenizer, ("upstream",)) for name in RECIPES if name.startswith(("kbrd", "kgsf"))]
CASES += [(name, rw.BaseTokenizer, ("feedback",)) for name in ("unicrs-pretrain", "chat-prompt")]
CASES += [(name, kind, ()) for name in ("unicrs-rec", "unicrs-pretrain") for kind in (Hooked, Merging)]


@cache
def tokenizer(name, kind, flags):
    own = pretrained(SMOL) if name in ("chat-sft", "chat-prompt") else None
    options = dict.fromkeys(flags, True)
    return kind.from_recipe(name, catalog=CATALOG, corpus=sample_corpus(), tokenizers=own, **options)


def turn(choose, role, entities):
    text, mentions = " ".join(choose.sample(WORDS, choose.randint(1, 6))), []
    for entity_id in entities:
        text += " "
        mentions.append(rw.Mention(len(text), len(text) + len(NAMES[entity_id]), entity_id))
        text += NAMES[entity_id]
    return rw.Turn(role, text, mentions, liked=entities[:1], disliked=entities[1:])


def versions(seed):
    """One dialogue with two different last turns, each of which has an item that is new."""
    choose = random.Random(seed)
    roles = ["assistant", "user"] * 4
    earlier = [
        turn(choose, role, choose.choices(range(2, 12), k=choose.randrange(3)))
        for role in roles[-choose.randint(1, 8) :]
    ]
    last = [turn(choose, "assistant", [new, *choose.choices(range(12), k=choose.randrange(3))]) for new in (0, 1)]
    return [rw.Dialogue([*earlier, own]) for own in last]


def inputs(row, text_is_input):
    """The row without its answers and, where it learns a response that is in its ids, without that."""
    row = {key: value for key, value in row.items() if not (text_is_input and key.endswith(("_ids", "_mask")))}
    if "labels" in row:
        start = next(at for at, label in enumerate(row["labels"]) if label != -100)
        row |= {key: row[key][:start] for key in row if key.removeprefix("context_") in ("input_ids", "attention_mask")}
    return {key: value for key, value in row.items() if key not in ANSWERS}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name, kind, flags", CASES)
def test_a_target_turn_changes_no_input(name, kind, flags, rule):
    tok, is_pretraining = tokenizer(name, kind, flags), (name, rule) == ("unicrs-pretrain", "every-turn")
    if name in ("chat-preference", "retrieval") and rule not in TARGET_RULES:
        with pytest.raises(rw.InputError, match="one target each"):
            tok.prepare(versions(0), examples=rule)
        return
    if rule in WHOLE_INPUT_RULES and not is_pretraining:
        try:
            ends_with_the_user = rw.Dialogue(versions(0)[0].turns[:-1])
            row = tok.prepare([*versions(0), ends_with_the_user], examples=rule)[0]
        except rw.InputError as error:
            assert "response" in str(error) or "user's turn" in str(error)
        else:
            assert not row.keys() & (ANSWERS - {"labels"}), "every turn is input here, so none may be a target"
        return
    for seed in range(6):
        first, second = (tok.prepare([dialogue], examples=rule)[-1] for dialogue in versions(seed))
        assert inputs(first, is_pretraining) == inputs(second, is_pretraining) != {}


@pytest.mark.parametrize("kind", [Hooked, Merging])
def test_pretraining_under_hooks_gives_the_same_entities_and_spans(kind):
    plain, hooked = (tokenizer("unicrs-pretrain", own, ()) for own in (rw.BaseTokenizer, kind))
    dialogues = [dialogue for seed in range(5) for dialogue in versions(seed)]
    expected = list(plain.prepare(dialogues, return_entity_spans=True))
    assert list(hooked.prepare(dialogues, return_entity_spans=True)) == expected
    assert any(row["entities"] for row in expected)
