"""Joining a speaker's messages, and splitting a corpus by dialogue."""

import pytest
from dialogue_samples import chat

from recwiz_tok import Catalog, Corpus, Dialogue, InputError, Mention, Turn, read_corpus

CORPUS = read_corpus([chat(f"hello {i}", "hi", id=i) for i in range(100)])


def ids(parts):
    return [sorted(part.dialogue_ids) for part in parts]


def test_a_speakers_messages_join_with_their_mentions_and_info():
    messages = [
        Turn("user", "Up", [Mention(None, None, 1), Mention(0, 2, 0)], {"goal": ["a"]}),
        Turn("user", ""),
        Turn("user", "or Coco", [Mention(3, 7, 1, 0.5)], {"goal": ["b"]}),
    ]
    corpus = Corpus.from_dialogues([Dialogue(messages), Dialogue([]), Dialogue(messages[:1])], Catalog(["Up", "Coco"]))
    mentions = (Mention(0, 2, 0), Mention(6, 10, 1, 0.5), Mention(None, None, 1))
    assert corpus[0].turns == (Turn("user", "Up or Coco", mentions, {"goal": ["a", "b"]}),)
    assert [len(dialogue.turns) for dialogue in corpus] == [1, 0, 1]


def test_a_split_has_the_shares_and_loses_nothing():
    parts = CORPUS.split(0.8, 0.1, 0.1)
    assert list(map(len, parts)) == [80, 10, 10]
    assert sorted(Corpus.concat(parts), key=lambda dialogue: int(dialogue.id)) == list(CORPUS)


def test_a_split_follows_the_seed_and_not_the_order():
    assert ids(CORPUS.split(0.5, 0.5, seed=1)) == ids(CORPUS[::-1].split(0.5, 0.5, seed=1))
    assert ids(CORPUS.split(0.5, 0.5, seed=1)) != ids(CORPUS.split(0.5, 0.5, seed=2))


def test_copies_of_a_dialogue_stay_together():
    train, test = Corpus.concat([CORPUS] * 3).split(0.505, 0.495)
    assert len(train) + len(test) == 300
    assert not set(train.dialogue_ids) & set(test.dialogue_ids)


@pytest.mark.parametrize("shares", [(), (0.8,), (0.8, 0.1), (1.2, -0.2)])
def test_shares_must_add_up(shares):
    with pytest.raises(InputError, match="add up to 1"):
        CORPUS.split(*shares)
