import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import BERT, GPT2, SMOL, T5, XLMR, pretrained
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

from recwiz_tok import Catalog, InputError
from recwiz_tok.generation import CatalogLogitsProcessor

PROMPTS = ["You should watch", "A film that I would happily see again and again is"]
SEARCHES = {
    "greedy": {},
    "sampling": {"do_sample": True, "num_return_sequences": 6},
    "beams": {"num_beams": 6, "num_return_sequences": 6},
    "beams-stopping-early": {"num_beams": 6, "num_return_sequences": 6, "early_stopping": True},
}
searches = pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)


def assert_all_items(result, titles):
    for text, (entity_id,) in zip(*result, strict=True):
        assert text.strip() == titles[entity_id]


def test_a_thousand_generations_from_distilgpt2_are_all_redial_films(data):
    catalog = Catalog.from_file(data / "redial/movies_with_mentions.csv")
    tokenizer, model = pretrained(GPT2), AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    processor = CatalogLogitsProcessor(tokenizer, catalog, max_new_tokens=12)
    inputs = tokenizer(["Watch"], return_tensors="pt")
    torch.manual_seed(0)
    found = []
    for _ in range(10):
        output = model.generate(
            **inputs, logits_processor=[processor], max_new_tokens=12, do_sample=True, top_k=0, num_return_sequences=100
        )
        texts = tokenizer.batch_decode(output[:, 1:], skip_special_tokens=True)
        for text, (entity_id,) in zip(texts, processor.entity_ids(output, 1), strict=True):
            assert text == " " + catalog.name(entity_id).strip()
            found.append(entity_id)
    assert len(found) == 1000
    assert len(set(found)) > 100


@searches
@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_every_answer_of_a_left_padded_batch_is_an_item(make_writer, titles, name, search):
    writer = make_writer(name)
    assert_all_items(writer.generate(CatalogLogitsProcessor(writer.tokenizer, titles), PROMPTS, **search), titles)


def test_beams_are_not_spent_on_two_forms_of_one_title(gpt2, titles):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    _, ids = gpt2.generate(processor, PROMPTS[:1], num_beams=8, num_return_sequences=8)
    assert sorted(ids) == [[entity_id] for entity_id in titles]


@searches
def test_fewer_items_left_than_beams(gpt2, titles, search):
    left = [{30}, {20, 50}]
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles, exclude=[titles.keys() - row for row in left])
    texts, ids = gpt2.generate(processor, PROMPTS, **search)
    assert_all_items((texts, ids), titles)
    for row, (entity_id,) in enumerate(ids):
        assert entity_id in left[row * 2 // len(ids)]


@pytest.mark.parametrize("search", [{"length_penalty": 0.0}, {"do_sample": True}])
def test_the_filler_rows_of_beam_search_are_never_read_as_other_items(gpt2, titles, search):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles, exclude=[titles.keys() - {40}])
    _, ids = gpt2.generate(processor, PROMPTS[:1], num_beams=6, num_return_sequences=6, **search)
    assert ids[0] == [40]
    assert all(row in ([40], []) for row in ids)


@searches
def test_with_nothing_left_the_answer_is_empty(gpt2, titles, search):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles, exclude=[titles, []])
    texts, ids = gpt2.generate(processor, PROMPTS, **search)
    half = len(ids) // 2
    assert {text.replace("<pad>", "") for text in texts[:half]} == {""}
    assert ids[:half] == [[]] * half
    assert_all_items((texts[half:], ids[half:]), titles)


def test_exclude_takes_a_padded_tensor_and_a_catalogue_offers_only_its_items(gpt2):
    catalog = Catalog(["Up", "It", "horror", "Alien"], items=[0, 1, 3])
    processor = CatalogLogitsProcessor(gpt2.tokenizer, catalog)
    narrowed = processor.excluding(torch.tensor([[0, 2, 1], [3, 0, catalog.pad_id]]))
    assert gpt2.generate(narrowed, PROMPTS)[1] == [[3], [1]]
    assert gpt2.allowed(processor, "See", "") == set(gpt2.encode(" Up It Alien"))


@searches
@pytest.mark.parametrize(
    "ban",
    [
        {"min_new_tokens": 20},
        {"no_repeat_ngram_size": 1},
        {"suppress_tokens": list(range(50258))},
        {"suppress_tokens": list(range(50258)), "remove_invalid_values": True},
    ],
    ids=["min-length", "no-repeat", "all", "all-as-lowest-float"],
)
def test_the_catalogue_wins_when_other_processors_ban_every_way_on(gpt2, titles, search, ban):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    assert_all_items(gpt2.generate(processor, ["Man (2009) 2 3)"], **search, **ban), titles)


def test_another_processors_ban_holds_while_there_is_a_choice(gpt2):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, {0: "Up", 1: "It"})
    _, ids = gpt2.generate(processor, PROMPTS, suppress_tokens=gpt2.encode(" Up"), **SEARCHES["sampling"])
    assert ids == [[1]] * 12


@searches
def test_only_items_that_fit_the_budget_are_begun(gpt2, titles, search):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles, max_new_tokens=3)
    assert_all_items(gpt2.generate(processor, PROMPTS, max_new_tokens=3, **search), titles)


def test_a_cut_answer_is_an_item_only_if_nothing_else_could_follow(gpt2, titles):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    rows = [gpt2.encode(text) for text in ("Iron Man", "Iron Man 2", "Iron Man 3", "Iron Man<|endoftext|>", "Jaws")]
    assert processor.entity_ids(rows, 0) == [[], [30], [], [20], []]


def test_a_title_that_begins_another(gpt2, titles):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    two, three = gpt2.encode(" 2 3")
    assert gpt2.allowed(processor, "See", " Iron Man") == {gpt2.end, two, three}
    assert gpt2.allowed(processor.excluding([[20]]), "See", " Iron Man") == {two, three}
    assert gpt2.allowed(processor.excluding([[30, 40]]), "See", " Iron Man") == {gpt2.end}


@pytest.mark.parametrize(
    ("prompt", "leading_space", "first"),
    [
        ("See:", None, " Up"),
        ("See:\n", None, "Up"),
        ('See "', None, "Up"),
        ("See<|endoftext|>", None, "Up"),
        ("See:", False, "Up"),
        ("See:\n", True, " Up"),
    ],
)
def test_the_leading_space_follows_the_prompt(gpt2, prompt, leading_space, first):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, {0: "Up"}, leading_space=leading_space)
    assert gpt2.allowed(processor, prompt, "") == set(gpt2.encode(first))


def test_a_full_stop_may_merge_with_the_last_token(gpt2, titles):
    plain, stopped = (CatalogLogitsProcessor(gpt2.tokenizer, titles, full_stop=flag) for flag in (False, True))
    assert gpt2.allowed(plain, "See", " Up (2009") == set(gpt2.encode(")"))
    assert gpt2.allowed(stopped, "See", " Up (2009") == {*gpt2.encode(")"), *gpt2.encode(").")}
    assert stopped.entity_ids([gpt2.encode(" Up (2009).<|endoftext|>")], 0) == [[10]]
    assert not gpt2.allowed(stopped.excluding([[10]]), "See", " Up")


@pytest.mark.parametrize(("name", "end"), [(GPT2, "\n"), (BERT, "[SEP]"), (XLMR, 2)])
def test_a_given_end_token(make_writer, name, end):
    writer = make_writer(name)
    processor = CatalogLogitsProcessor(writer.tokenizer, {0: "Iron Man"}, end_token=end)
    assert writer.allowed(processor, "See", " Iron Man") == set(writer.encode(end) if isinstance(end, str) else [end])


def test_items_that_share_a_spelling_go_together(gpt2):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, {7: "Dune", 3: "Dune ", 5: "Up"})
    assert sorted(gpt2.generate(processor, ["See"], num_beams=2, num_return_sequences=2)[1]) == [[5], [7]]
    assert gpt2.allowed(processor.excluding([[3]]), "See", "") == set(gpt2.encode(" Up"))


def test_one_processor_serves_many_calls(gpt2, titles):
    def make():
        return CatalogLogitsProcessor(gpt2.tokenizer, titles)

    shared = make()
    for search in SEARCHES.values():
        for prompts in (["See"], ["See"], ["See:"], ["See: a"], PROMPTS, PROMPTS[::-1]):
            assert gpt2.generate(shared, prompts, **search) == gpt2.generate(make(), prompts, **search)
    assert gpt2.generate(pickle.loads(pickle.dumps(shared)), PROMPTS) == gpt2.generate(shared, PROMPTS)


def test_an_answer_fed_back_as_the_prompt_gets_a_new_answer(gpt2, titles):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    (first,), _ = gpt2.generate(processor, ["See"])
    assert_all_items(gpt2.generate(processor, [f"See{first}<|endoftext|>"]), titles)


def test_assisted_decoding_gives_the_greedy_answer(gpt2, titles):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    torch.manual_seed(1)
    assistant = type(gpt2.model)(gpt2.model.config).eval()
    assistant.generation_config.assistant_confidence_threshold = 0
    for prompt in [*PROMPTS, "See", "Try this:\n", "Not Iron Man 2 or Up (2009) but"]:
        expected = gpt2.generate(processor, [prompt])
        assert gpt2.generate(processor, [prompt], assistant_model=assistant) == expected
        assert gpt2.generate(processor, [prompt], prompt_lookup_num_tokens=4) == expected


def test_a_forced_first_token_is_let_through(gpt2, titles):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    (text,), ((entity_id,),) = gpt2.generate(processor, ["See"], forced_bos_token_id=gpt2.tokenizer.pad_token_id)
    assert text == f"<pad> {titles[entity_id]}"


def test_an_encoder_decoder_model(titles):
    tokenizer, model = pretrained(T5), AutoModelForSeq2SeqLM.from_pretrained(T5)
    inputs = tokenizer(["translate English to German: Iron Man 2"] * 2, return_tensors="pt")
    processor = CatalogLogitsProcessor(tokenizer, titles, exclude=[[], [30]])
    for search in SEARCHES.values():
        torch.manual_seed(0)
        output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=16, **search)
        ids = processor.entity_ids(output, 1)
        assert_all_items((tokenizer.batch_decode(output, skip_special_tokens=True), ids), titles)
        assert [30] in ids[: len(ids) // 2]
        assert [30] not in ids[len(ids) // 2 :]


def test_the_logits_and_scores_that_generate_keeps_stay_intact(gpt2, titles):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, {40: titles[40]})
    output = gpt2.model.generate(
        torch.tensor([gpt2.encode("See")]),
        logits_processor=[processor],
        max_new_tokens=12,
        return_dict_in_generate=True,
        output_scores=True,
        output_logits=True,
    )
    assert processor.entity_ids(output, 1) == [[40]]
    for token, scores, logits in zip(output.sequences[0, 1:], output.scores, output.logits, strict=True):
        assert logits.isfinite().all()
        assert scores[0].isfinite().nonzero().tolist() == [[token]]
        assert scores[0, token] == logits[0, token]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_memory_is_reused_only_once_no_view_of_it_is_left(gpt2, titles, dtype):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    prompt, scores = torch.tensor([gpt2.encode("See")]), torch.ones(1, len(gpt2.tokenizer), dtype=dtype)
    view = processor(prompt, scores)[0].detach()
    before, address = view.clone(), view.data_ptr()
    assert processor(prompt, scores * 2).data_ptr() != address
    assert torch.equal(view, before)
    view.zero_()
    del view
    held = [processor(prompt, scores) for _ in range(2)]
    assert address in [tensor.data_ptr() for tensor in held]
    assert all(torch.equal(tensor[0], before) for tensor in held)


@given(
    names=st.lists(st.lists(st.sampled_from(["Up", "It", "2"]), min_size=1, max_size=4).map(" ".join), min_size=1),
    excluded=st.sets(st.integers(0, 8)),
    spare=st.integers(0, 3),
)
def test_the_reachable_answers_are_exactly_the_items_left(gpt2, names, excluded, spare):
    forms = [(*gpt2.encode(" " + name), gpt2.end) for name in names]
    budget = min(map(len, forms)) + spare
    processor = CatalogLogitsProcessor(gpt2.tokenizer, Catalog(names), exclude=[excluded], max_new_tokens=budget)

    def reachable(answer):
        if answer[-1:] == (gpt2.end,):
            return {answer}
        return set().union(*(reachable((*answer, token)) for token in gpt2.allowed(processor, "See", answer)))

    left = {form for form in forms if len(form) <= budget} - {forms[i] for i in excluded if i < len(forms)}
    assert reachable(()) == (left or {(gpt2.end,)})


def test_an_item_that_the_tokenizer_cannot_write_is_refused_or_skipped():
    tokenizer, spellings = pretrained(T5), {0: "千と千尋", 1: "Up"}
    with pytest.raises(InputError, match=r"item 0.*skip_unspellable"):
        CatalogLogitsProcessor(tokenizer, spellings)
    processor = CatalogLogitsProcessor(tokenizer, spellings, skip_unspellable=True)
    assert processor.entity_ids([tokenizer.encode(text) for text in spellings.values()], 0) == [[], [1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spellings": {}}, "no item"),
        ({"spellings": {0: " "}}, "blank"),
        ({"spellings": ["Up"]}, "mapping"),
        ({"spellings": {"Up": 0}}, "one string"),
        ({"spellings": {0: ["<a_1>", "<b_2>"]}}, "join"),
        ({"markers": "[]"}, "two strings"),
        ({"markers": ("[[", "")}, "cannot write the marker"),
        ({"markers": ("[[", "]]"), "full_stop": True}, "leave them out"),
        ({"free_text": True}, "markers="),
        ({"exclude": [10, 20]}, "for each row"),
        ({"exclude": [["Up"]]}, "integer ids"),
        ({"exclude": []}, "no rows"),
        ({"end_token": "the end"}, "not one token"),
        ({"end_token": 10**6}, "one token"),
        ({"max_new_tokens": 0}, "1 or more"),
        ({"max_new_tokens": 1}, "raise it to 2"),
    ],
)
def test_bad_options_are_refused(gpt2, titles, options, message):
    with pytest.raises(InputError, match=message):
        CatalogLogitsProcessor(gpt2.tokenizer, **{"spellings": titles} | options)


def test_what_does_not_match_the_batch_or_the_model_is_refused(gpt2, titles):
    processor = CatalogLogitsProcessor(gpt2.tokenizer, titles)
    for rows in (1, 3):
        with pytest.raises(InputError, match="one for each prompt"):
            gpt2.generate(processor.excluding([[10]] * rows), PROMPTS)
    with pytest.raises(InputError, match="resize_token_embeddings"):
        processor(torch.tensor([[1]]), torch.zeros(1, 100))
    with pytest.raises(InputError, match="encoder-decoder"):
        processor.entity_ids([[1, 2]], 5)
    with pytest.raises(InputError, match="end_token="):
        CatalogLogitsProcessor(pretrained(BERT), titles)
