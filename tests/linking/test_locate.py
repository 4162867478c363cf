import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recwiz_tok.readers import locate as locate_module
from recwiz_tok.readers.locate import locate


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("If it is horror you want, try [It].", "It (2017)"),
        ("It is late, so we could watch [It] tomorrow.", "It"),
        ("Have you seen [Up]? It will cheer you up.", "Up (2009)"),
        ("If you need to get out more, go and see [Get Out].", "Get Out"),
        ("i saw [saw] last night", "Saw"),
        ("Stay home and play [Stay] by Rihanna.", "Stay"),
    ],
)
def test_a_label_goes_to_its_best_occurrence(text, name):
    assert locate(text.replace("[", "").replace("]", ""), [name]) == [(text.index("["), text.index("]") - 1)]


WORDS = st.lists(st.sampled_from(["up", "Up", "sup", "up2", " ", " ", "-", "(", "英", "雄"]), max_size=12).map("".join)


@given(WORDS, st.lists(WORDS, max_size=4))
def test_the_search_for_many_labels_finds_what_the_search_for_few_does(text, names):
    absent = [f"absent {n}" for n in range(locate_module._FEW_FORMS + 1)]
    assert locate(text, names + absent)[: len(names)] == locate(text, names)


def test_the_time_does_not_grow_with_labels_times_length():
    text = " ".join(f"xw{n}y" for n in range(1000)) * 20

    def cost(labels):
        started = time.process_time()
        assert set(locate(text, [f"w{n}" for n in range(labels)])) == {(None, None)}
        return time.process_time() - started

    assert cost(1000) < 5 * cost(50) + 0.05
