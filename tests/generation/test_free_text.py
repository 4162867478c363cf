import json
import re
from collections import Counter

import pytest
import torch
from support import GPT2, SMOL, T5

from recwiz_tok import Catalog
from recwiz_tok.generation import CatalogLogitsProcessor

PROMPTS = ["Hello", "What should I watch tonight?"]
SAMPLING = {"do_sample": True, "num_return_sequences": 6}
BEAMS = {"num_beams": 4, "num_return_sequences": 4}
BRACKETS = ("[[", "]]")
CODES = {0: "<a_1><b_1>", 1: "<a_1><b_2>", 2: "<a_2><b_1>", 3: "<a_2><b_1><c_1>"}
CODE_TOKENS = ["<a_1>", "<a_2>", "<a_3>", "<b_1>", "<b_2>", "<c_1>"]


@pytest.fixture(scope="module")
def coder(make_writer):
    return make_writer(added=[*CODE_TOKENS, "<think>"], likes=CODE_TOKENS)


@pytest.mark.parametrize("search", [SAMPLING, BEAMS], ids=["sampling", "beams"])
@pytest.mark.parametrize(
    ("name", "markers", "special", "likes"),
    [
        (GPT2, ("<item>", "</item>"), True, ["<item>", "</item>"]),
        (GPT2, BRACKETS, False, ["[[", " [[", "[", " [", '["']),
        (GPT2, ("《", "》"), False, ["《"]),
        (SMOL, BRACKETS, False, ["[[", " [[", "["]),
        (T5, ("<item>", "</item>"), True, ["<item>"]),
        (T5, BRACKETS, False, ["[["]),
    ],
)
def test_all_that_stands_between_markers_is_an_item(make_writer, titles, name, markers, special, likes, search):
    writer = make_writer(name, special=markers if special else (), likes=likes)
    exclude = [[10, 20, 60], [70]]
    processor = CatalogLogitsProcessor(
        writer.tokenizer, titles, markers=markers, exclude=exclude, no_repeat=True, max_new_tokens=20
    )
    if search is BEAMS:
        # Beam search opens a marker only if that repays the cost of a title.
        form = writer.encode(markers[0])
        search = search | {"sequence_bias": [[form[: n + 1], 200.0 * 4**n] for n in range(len(form))]}
    texts, ids = writer.generate(processor, PROMPTS, max_new_tokens=20, **search)
    assert any(ids)
    opening, closing = map(re.escape, markers)
    for row, (text, found) in enumerate(zip(texts, ids, strict=True)):
        # An item left open runs to the end of the text, and so fails the comparison.
        written = re.findall(f"{opening}(.*?)(?:{closing}|$)", text, re.DOTALL)
        assert [title.strip() for title in written] == [titles[entity_id] for entity_id in found]
        assert len(set(found)) == len(found)
        assert set(found).isdisjoint(exclude[row * 2 // len(ids)])


@pytest.mark.parametrize("after", ["", ".", ",", " or not."])
def test_the_usual_tokens_of_a_marked_sentence_are_allowed(gpt2, titles, after):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles, markers=BRACKETS)
    for entity_id, title in titles.items():
        answer = f" Try [[{title}]]{after}"
        assert gpt2.end in gpt2.allowed(processor, "Hi.", answer)
        assert processor.entity_ids([gpt2.encode(answer)], 0) == [[entity_id]]


def test_every_redial_title_reads_back_from_its_usual_tokens(gpt2, data):
    catalog = Catalog.from_file(data / "redial/movies_with_mentions.csv")
    names = [name.strip() for name in catalog.names]
    for options, layout in [({"markers": ("<<", ">>")}, "{}>>."), ({"full_stop": True}, " {}.<|endoftext|>")]:
        processor = CatalogLogitsProcessor(gpt2.tokenizer, catalog, **options)
        opening = gpt2.encode("Try <<") if "markers" in options else []
        rows = [opening + gpt2.encode(layout.format(name)) for name in names]
        assert [catalog.name(entity_id).strip() for (entity_id,) in processor.entity_ids(rows, 0)] == names


def test_a_marker_opens_an_item_however_it_is_split(gpt2):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, {0: "Up"}, markers=BRACKETS)
    (bracket,), (quoted,) = gpt2.encode("["), gpt2.encode('["')
    for prompt, answer in [("See", " [["), ("See", [bracket, bracket]), ("See [", [bracket]), ("See [[", "")]:
        assert gpt2.allowed(processor, prompt, answer) == set(gpt2.encode("Up"))
    assert quoted in gpt2.allowed(processor, "See", "")
    assert quoted not in gpt2.allowed(processor, "See", [bracket])


def test_the_prompts_items_are_not_the_answers(gpt2):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, {0: "Up", 1: "It"}, markers=BRACKETS)
    assert gpt2.generate(processor, ["I saw [[Up]]. Try [["], 3, suppress_tokens=gpt2.encode("Up"))[1] == [[1]]


def test_one_marker_may_both_open_and_close(gpt2):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, {0: "Up", 1: "It"}, markers=("**", "**"))
    assert gpt2.allowed(processor, "Not **It** but **", "") == {*gpt2.encode("Up"), *gpt2.encode("It")}
    assert gpt2.end in gpt2.allowed(processor, "Not **It**", "")
    assert processor.entity_ids([gpt2.encode("**It** or **Up**.")], 0) == [[1, 0]]


def test_a_marker_that_ends_in_a_space(gpt2):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, {0: "Up"}, markers=("Film: ", "\n"))
    assert gpt2.allowed(processor, "Hi.", " Film:") == set(gpt2.encode(" Up"))


def test_no_marker_opens_when_no_item_is_left_or_fits(gpt2):
    (opening,) = gpt2.encode(" [[")
    for options, answer, can_open in [
        ({}, " [[Up]]", True),
        ({"no_repeat": True}, " [[Up]]", False),
        ({"exclude": [[0]]}, "", False),
        ({"max_new_tokens": 4}, " so", True),
        ({"max_new_tokens": 4}, " so so", False),
    ]:
        processor = CatalogLogitsProcessor(gpt2.tokenizer, {0: "Up"}, markers=BRACKETS, **options)
        allowed = gpt2.allowed(processor, "Hi", answer)
        assert gpt2.end in allowed
        assert (opening in allowed) == can_open


def test_codes_and_the_closing_token_stay_between_the_markers(make_writer):
    markers = ("<item>", "</item>")
    writer = make_writer(added=CODE_TOKENS, special=markers)
    processor = CatalogLogitsProcessor(writer.tokenizer, CODES, markers=markers)
    banned = set(range(len(writer.tokenizer))) - writer.allowed(processor, "Hi", "")
    assert banned == set(writer.encode("".join(CODE_TOKENS) + "</item>"))
    assert writer.allowed(processor, "Hi", "<item><a_2><b_1>") == set(writer.encode("<c_1></item>"))


def test_a_begun_code_must_finish_as_an_item(coder):
    processor = CatalogLogitsProcessor(coder.tokenizer, CODES, free_text=True)
    added = set(coder.encode("".join(CODE_TOKENS) + "<think>"))
    assert coder.allowed(processor, "Hi", " so") & added == set(coder.encode("<a_1><a_2><think>"))
    assert coder.allowed(processor, "Hi", " so<a_1>") == set(coder.encode("<b_1><b_2>"))


def test_a_code_that_begins_another(coder):
    processor = CatalogLogitsProcessor(coder.tokenizer, CODES, free_text=True)
    (longer,) = coder.encode("<c_1>")
    assert {longer, coder.end} <= coder.allowed(processor, "Hi", "<a_2><b_1>")
    assert coder.allowed(processor.excluding([[2]]), "Hi", "<a_2><b_1>") == {longer}
    assert {longer, coder.end} & coder.allowed(processor.excluding([[3]]), "Hi", "<a_2><b_1>") == {coder.end}
    assert processor.entity_ids([coder.encode("<a_2><b_1><a_2><b_1><c_1> or <a_2><b_1>")], 0) == [[2, 3, 2]]


def test_free_text_ends_when_only_an_excluded_item_is_on_offer(coder):
    processor = CatalogLogitsProcessor(coder.tokenizer, CODES, free_text=True, exclude=[[0, 1]])
    only = coder.encode("<a_1>")
    result = coder.generate(processor, ["Hi"], prefix_allowed_tokens_fn=lambda *_: only, do_sample=True)
    assert result == ([""], [[]])


def test_one_token_for_each_of_100_000_items(make_writer):
    spellings = {entity_id: f"<item_{entity_id}>" for entity_id in range(100_000)}
    writer = make_writer(added=[*spellings.values(), "<item_100000>"])
    exclude = [range(0, 100_000, 2)]
    processor = CatalogLogitsProcessor(writer.tokenizer, spellings, free_text=True, exclude=exclude)
    texts, ids = writer.generate(processor, ["Hi"], 8, **SAMPLING)
    assert any(ids)
    assert [list(map(int, re.findall(r"<item_(\d+)>", text))) for text in texts] == ids
    assert all(entity_id % 2 for row in ids for entity_id in row)
    assert writer.allowed(processor, "Hi", "").isdisjoint(writer.encode("<item_100000>"))


def test_a_model_without_the_tokenizers_last_tokens(coder):
    processor = CatalogLogitsProcessor(coder.tokenizer, {0: "<a_1>"}, free_text=True)
    (item,) = coder.encode("<a_1>")
    assert processor(torch.tensor([[5], [6]]), torch.zeros(2, item + 1)).isfinite().all()


def test_real_semantic_ids(make_writer, data):
    index = json.loads((data / "semantic-ids/index.json").read_text())
    uses, seen = Counter(map(tuple, index.values())), Counter()
    for code in index.values():
        if uses[key := tuple(code)] > 1:
            code.append(f"<d_{seen[key]}>")
            seen[key] += 1
    spellings = {int(entity_id): "".join(code) for entity_id, code in index.items()}
    tokens = sorted({token for code in index.values() for token in code})
    writer = make_writer(added=tokens, likes=tokens)

    whole = CatalogLogitsProcessor(writer.tokenizer, spellings)
    every_code = [writer.encode(text) for text in spellings.values()]
    assert whole.entity_ids(every_code, 0) == [[entity_id] for entity_id in spellings]
    colliding = {int(entity_id) for entity_id, code in index.items() if len(code) == 4}
    only_colliding = whole.excluding([spellings.keys() - colliding])
    texts, ids = writer.generate(only_colliding, ["Next:"], 5, num_beams=40, num_return_sequences=40)
    assert texts == [spellings[entity_id] for (entity_id,) in ids]
    assert {entity_id for (entity_id,) in ids} == colliding
    assert len(colliding) == 31

    free = CatalogLogitsProcessor(writer.tokenizer, spellings, free_text=True, max_new_tokens=11)
    for search in (SAMPLING, BEAMS):
        texts, ids = writer.generate(free, PROMPTS, 11, **search)
        assert all(ids)
        for text, found in zip(texts, ids, strict=True):
            assert "".join(re.findall(r"<[a-d]_\d+>", text)) == "".join(spellings[entity_id] for entity_id in found)
