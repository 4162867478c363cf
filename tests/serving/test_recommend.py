"""`recommend`, against the probability that the model gives to each answer that `chat-sft` would teach."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from serving_support import (
    CATALOG,
    GENRE,
    IRON,
    IRON_2,
    ITEMS,
    RETIRED,
    STYLES,
    UP,
    chat_tok,
    like_llama_2,
    small_tokenizer,
    tagged,
    tiny_model,
)
from support import GPT2, T5, pretrained, with_stock_template

import recwiz_tok as rw

QUESTIONS = ["User: A hero?", "User: Something for a rainy evening, please"]


def prompts_of(tok):
    data = tok.prepare([[question, "System: " + tagged(UP)] for question in QUESTIONS])
    return next(data.batches(2, return_tensors="pt"))


def by_probability(model, sft, question):
    def log_probability(item):
        row = next(sft.prepare([[question, "System: " + tagged(item)]]).batches(1, return_tensors="pt"))
        return -model(**row).loss.item() * (row["labels"] >= 0).sum().item()

    return sorted(ITEMS, key=log_probability, reverse=True)


@pytest.mark.parametrize(
    "style, base",
    [
        *((style, small_tokenizer) for style in STYLES),
        ("title", like_llama_2),
        ("marked", like_llama_2),
        # These teach an empty block of reasoning, and a channel's name, before the answer.
        ("token", lambda: with_stock_template("qwen3")),
        ("token", lambda: with_stock_template("gptoss")),
    ],
)
def test_items_are_ranked_by_the_probability_of_the_taught_answer(style, base):
    tok, sft = (chat_tok(style, recipe, base=base()) for recipe in ("chat-prompt", "chat-sft"))
    for seed in range(2):
        model = tiny_model(tok, seed)
        # Settings for prose, as models ship them, change nothing.
        model.generation_config.update(do_sample=True, repetition_penalty=5.0, min_new_tokens=30, max_new_tokens=31)
        expected = [by_probability(model, sft, question) for question in QUESTIONS]
        assert rw.recommend(model, tok, prompts_of(tok), k=20) == expected
        assert rw.recommend(model, tok, prompts_of(tok), k=1) == [row[:1] for row in expected]


def test_exclusions_and_candidates():
    tok = chat_tok()
    model, batch = tiny_model(tok), prompts_of(tok)
    whole = rw.recommend(model, tok, batch)

    def kept(*allowed):
        return [[item for item in row if item in own] for row, own in zip(whole, allowed, strict=True)]

    assert rw.recommend(model, tok, batch, exclude=[[IRON, GENRE], ITEMS]) == kept(set(ITEMS) - {IRON}, [])
    candidates = torch.tensor([[IRON_2, UP, IRON, RETIRED], [IRON, GENRE, CATALOG.pad_id, CATALOG.pad_id]])
    assert rw.recommend(model, tok, batch, candidates=candidates) == kept([UP, IRON, IRON_2], [IRON])
    assert rw.recommend(model, tok, batch, candidates=candidates, exclude=[[UP], [IRON]]) == kept([IRON, IRON_2], [])
    assert rw.recommend(model, tok, batch, candidates=[[RETIRED], []]) == [[], []]


def test_items_that_share_a_title_are_all_reachable():
    tok = chat_tok(catalog=rw.Catalog(["Up (2009)", "Cafe", "Cafe"]))
    model, batch = tiny_model(tok), tok.encode_dialogue(QUESTIONS[:1])
    assert rw.recommend(model, tok, batch, exclude=[[0]]) == [[1, 2]]
    assert (
        rw.recommend(model, tok, batch, exclude=[[0, 1]]) == rw.recommend(model, tok, batch, candidates=[[2]]) == [[2]]
    )


def test_long_titles_fit_and_k_items_come_back():
    names = [f"Pen {number} " + "with a very long name " * (number % 4) for number in range(40)]
    tok = chat_tok(catalog=rw.Catalog(names))
    model, batch = tiny_model(tok), tok.encode_dialogue(QUESTIONS[:1], return_tensors="np")
    assert len(set(rw.recommend(model, tok, batch, k=12)[0])) == 12
    assert rw.recommend(model, tok, batch, candidates=[[39]]) == [[39]]


def test_no_state_is_kept():
    tok = chat_tok()
    model, batch = tiny_model(tok, attention_dropout=0.9), prompts_of(tok)
    expected = rw.recommend(model, tok, batch)
    # A prompt that goes on from the last one is what the processor mistakes for its next step.
    longer = {"input_ids": [[*tok.encode_dialogue(QUESTIONS[:1])["input_ids"][0], *tok.encode("I")]]}
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda own: rw.recommend(model, tok, own), [batch, longer] * 2))
    assert results[::2] == [expected] * 2 and sorted(results[1][0]) == ITEMS
    rows = [tok.encode_dialogue([question])["input_ids"][0] for question in QUESTIONS]
    padded_right = tok.pad({"input_ids": rows}, padding_side="right")
    assert rw.recommend(model.train(), tok, padded_right) == expected and all(m.training for m in model.modules())


@pytest.mark.parametrize("forced", [None, 3])
def test_an_encoder_decoder_model(forced):
    catalog = rw.Catalog(["Up", "Iron Man", "Iron Man 2", "千与千寻"])
    tok = rw.BaseTokenizer(catalog=catalog, tokenizers=pretrained(T5))
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=len(tok), d_model=8, d_kv=4, d_ff=8, num_layers=1, decoder_start_token_id=0
    )
    model, batch = transformers.T5ForConditionalGeneration(config).eval(), tok(["A hero?"], return_tensors="pt")
    model.generation_config.forced_bos_token_id = forced

    def log_probability(item):
        labels = torch.tensor([[forced] * bool(forced) + tok.encode(catalog.name(item))])
        return -model(batch["input_ids"], labels=labels).loss.item() * labels.numel()

    assert rw.recommend(model, tok, batch, skip_unspellable=True) == [sorted(range(3), key=log_probability)[::-1]]
    with pytest.raises(rw.InputError, match="cannot write item 3"):
        rw.recommend(model, tok, batch)


def test_a_plain_prompt_is_followed_by_a_space():
    tok = rw.BaseTokenizer(catalog=CATALOG, tokenizers=pretrained(GPT2))
    model, prompt = tiny_model(tok), tok.encode("You should watch")

    def log_probability(item):
        answer = [*tok.encode(" " + rw.escape(CATALOG.name(item))), tok.eos_token_id]
        loss = model(torch.tensor([prompt + answer]), labels=torch.tensor([[-100] * len(prompt) + answer])).loss
        return -loss.item() * len(answer)

    assert rw.recommend(model, tok, tok("You should watch")) == [sorted(ITEMS, key=log_probability, reverse=True)]


@pytest.mark.parametrize(
    "options, config, message",
    [
        ({"k": 0}, {}, "k must be"),
        ({"k": 5, "num_beams": 3}, {}, "num_beams must be a whole number, 5 or more"),
        ({"exclude": [[0]]}, {}, "exclude has 1 rows, but the batch has 2"),
        ({"candidates": [[0], [77]]}, {}, "77, which is no entity's id"),
        ({}, {"max_position_embeddings": 64}, "over the model's limit of 64; prepare the prompts with max_length="),
    ],
)
def test_refusals(options, config, message):
    tok = chat_tok()
    with pytest.raises(rw.InputError, match=message):
        rw.recommend(tiny_model(tok, **config), tok, prompts_of(tok), **options)


def test_rows_with_answers_and_a_model_that_lacks_the_tokens_are_refused():
    sft, tok = chat_tok(recipe="chat-sft"), chat_tok("token")
    with pytest.raises(rw.InputError, match="for_generation=True"):
        rw.recommend(tiny_model(sft), sft, prompts_of(sft))
    with pytest.raises(rw.InputError, match="resize_token_embeddings"):
        rw.recommend(tiny_model(sft), tok, prompts_of(tok))


@pytest.mark.parametrize("beams", [1, 3])
def test_the_processor_ends_with_the_turn_and_still_stops_a_model_that_knows_only_eos(beams):
    tok = chat_tok()
    model, batch, processor = tiny_model(tok), prompts_of(tok), tok.logits_processor(exclude=[[UP], []])
    output = model.generate(**tok.model_inputs(batch), logits_processor=[processor], max_new_tokens=40, num_beams=beams)
    width = batch["input_ids"].shape[1]
    for row, (item,) in zip(output[:, width:], processor.entity_ids(output, width), strict=True):
        assert tok.decode(row).startswith(CATALOG.name(item) + "<end_of_turn></s>")


@pytest.mark.parametrize("style", STYLES)
def test_the_processor_never_offers_a_retired_item(style):
    tok = chat_tok(style)
    processor, prompt = tok.logits_processor(), tok.encode("\n")
    answers = [[*prompt, *tok.encode(tagged(item) + "<end_of_turn>")] for item in (UP, RETIRED)]
    assert [processor.entity_ids([answer], len(prompt)) for answer in answers] == [[[UP]], [[]]]
