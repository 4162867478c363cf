"""Rows in the trainers' own formats, and what each real trainer learns from them."""

import copy

import datasets
import pytest
import torch
from support import BERT, pretrained, shop_corpus, with_stock_template
from transformers import BertConfig, BertModel, LlamaConfig, LlamaForCausalLM

import recwiz_tok as rw
from recwiz_tok import Catalog, InputError

CATALOG = Catalog(["Mug", "Cup", "Pot", "Pan", "Jar"], attributes={"brand": list("ABCDE")})
ASK = {"role": "user", "content": 'A "gift"?'}
CALL = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"q": "gift"}'}}],
}
RESULT = {"role": "tool", "tool_call_id": "1", "content": '[{"title": "Mug"}, {"title": "Pot"}]'}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "find", "description": "Search.", "parameters": {"type": "object", "properties": {}}},
    }
]
STEPS = {"max_steps": 8, "learning_rate": 0.01, "use_cpu": True, "bf16": False, "report_to": [], "save_strategy": "no"}


def offer(name):
    return {"role": "assistant", "content": f"Try the {name}.", "items": [name]}


def verdict(**feedback):
    return {"role": "user", "content": "Hm."} | feedback


def rows(recipe, *chats, examples=None, **options):
    logs = [{"id": str(n), "messages": chat, "tools": TOOLS * (CALL in chat)} for n, chat in enumerate(chats)]
    return rw.BaseTokenizer.from_recipe(recipe, catalog=CATALOG, **options).prepare(logs, examples=examples)


def tiny(base):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(base), **sizes))


def test_messages_keep_calls_results_and_tools_through_a_store_and_parquet(tmp_path):
    data = rows("chat-messages", [ASK, offer("Cup")], [ASK, CALL, RESULT, offer("Mug")])
    assert data.column_names == ["messages", "tools"] and [row["tools"] for row in data] == [None, TOOLS]
    assert [message["role"] for message in data[1]["messages"]] == ["user", "assistant", "tool", "assistant"]
    assert data[1]["messages"][1]["tool_calls"][0]["function"] == {"name": "find", "arguments": {"q": "gift"}}
    data.save(tmp_path / "store")
    rw.load_prepared(tmp_path / "store").to_parquet(tmp_path / "rows.parquet")
    stored = datasets.Dataset.from_parquet(str(tmp_path / "rows.parquet"), cache_dir=tmp_path)
    assert list(data.to_dataset()) == list(stored) == list(data)


@pytest.mark.parametrize("recipe", ["chat-messages", "chat-preference"])
def test_an_answer_of_weight_0_is_never_a_completion(recipe):
    data = rows(recipe, [ASK, offer("Cup") | {"weight": 0}, ASK, offer("Mug")], examples="recommend")
    assert [data.origin(row) for row in range(len(data))] == [("0", 3)]
    assert [count for note, count in data.summary.notes.items() if "weight 0" in note] == [1]


def test_a_prompt_for_generation_has_targets_and_no_completion():
    tok = rw.BaseTokenizer.from_recipe("chat-messages", catalog=CATALOG)
    data = tok.prepare([[ASK, offer("Cup")]], examples="recommend", for_generation=True)
    assert list(data) == [{"prompt": [ASK], "tools": None, "targets": [1]}]


@pytest.mark.parametrize("answer", [[offer("Mug")], [CALL, RESULT, offer("Mug")]])
def test_sft_learns_the_answer_and_not_the_question(answer, tmp_path):
    from trl import SFTConfig, SFTTrainer

    base = with_stock_template("qwen2_5")
    dataset = rows("chat-messages", [ASK, *answer], examples="recommend").to_dataset()
    trainer = SFTTrainer(
        tiny(base), SFTConfig(tmp_path, logging_steps=1, **STEPS), train_dataset=dataset, processing_class=base
    )
    batch = next(iter(trainer.get_train_dataloader()))
    learnt = base.decode([label for label in batch["labels"][0].tolist() if label >= 0])
    assert "Try the Mug." in learnt and 'A "gift"?' not in learnt
    assert ('{"q": "gift"}' in learnt) == ('"Search."' in base.decode(batch["input_ids"][0])) == (CALL in answer)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < losses[0]


def contents(data, *keys):
    return [tuple(row[key][-1]["content"] for key in keys) for row in data]


def test_a_rejected_answer_comes_from_real_feedback_first():
    disliked = [ASK, offer("Pan"), verdict(disliked=["Pan"]), offer("Mug"), verdict(liked=["Mug"])]
    passed_over = [ASK, CALL, RESULT, offer("Mug"), verdict(liked=["Mug"])]
    changed_mind = [
        ASK,
        offer("Pan"),
        verdict(disliked=["Pan", "Jar"]),
        {"role": "assistant", "content": "Sure?"},
        verdict(liked=["Pan"]),
    ]
    data = rows("chat-preference", disliked, passed_over, changed_mind)
    assert data.column_names == ["prompt", "chosen", "rejected", "tools"]
    assert contents(data, "prompt", "chosen", "rejected") == [
        ("Hm.", "Try the Mug.", "Try the Pan."),
        (RESULT["content"], "Try the Mug.", "Try the Pot."),
        (ASK["content"], "Try the Pan.", "Try the Jar."),
    ]
    assert data.summary.notes == {
        "dropped: the user disliked the target": 1,
        "negatives that the user disliked": 2,
        "negatives that were shown, where the user liked the target": 1,
    }


def test_with_no_feedback_a_negative_is_drawn_or_is_one_of_the_candidates():
    chats = [[ASK, offer("Mug")]] * 40
    drawn = rows("chat-preference", *chats, items="token")
    assert set(contents(drawn, "rejected")) == {(f"Try the <item_{n}>.",) for n in range(1, 5)}
    for row in rows("chat-preference", *chats, candidates=2, prompt_template="{{ candidates | join(' ') }}"):
        assert row["rejected"][0]["content"][8:-1] in set(row["prompt"][0]["content"].split()) - {"Mug"}


def test_an_accepted_item_that_no_words_name_is_the_whole_answer():
    chat = [ASK, CALL, RESULT, {"role": "assistant", "content": "Look."}, verdict(liked=["Pot"])]
    data = rows("chat-preference", chat, examples="accepted")
    assert contents(data, "prompt", "chosen", "rejected") == [(RESULT["content"], "Pot", "Mug")]
    with pytest.raises(InputError, match="one target each"):
        rows("chat-preference", chat, examples="respond")


def test_dpo_learns_to_prefer_the_chosen_answer(tmp_path):
    from trl import DPOConfig, DPOTrainer

    base = with_stock_template("qwen2_5")
    chats = [ASK, offer("Mug"), verdict(disliked=["Pan"])], [ASK, CALL, RESULT, offer("Mug"), verdict(liked=["Mug"])]
    model, dataset = tiny(base), rows("chat-preference", *chats).to_dataset()
    options = DPOConfig(tmp_path, logging_steps=1, gradient_checkpointing=False, **STEPS)
    trainer = DPOTrainer(model, copy.deepcopy(model), options, train_dataset=dataset, processing_class=base)
    batch = next(iter(trainer.get_train_dataloader()))
    learnt = [
        base.decode(ids[mask == 1]) for ids, mask in zip(batch["input_ids"], batch["completion_mask"], strict=True)
    ]
    assert sorted(text.partition("<|im_end|>")[0] for text in learnt) == [
        f"Try the {name}." for name in ("Mug", "Mug", "Pan", "Pot")
    ]
    trainer.train()
    assert [entry["rewards/margins"] for entry in trainer.state.log_history if "loss" in entry][-1] > 0


def test_an_anchor_has_the_latest_turn_first_and_no_answer():
    chat = [ASK, offer("Pan"), verdict(disliked=["Pan"]), offer("Mug")]
    options = {"item_template": "{{ item }} by {{ item.brand }}", "candidates": "shown", "prompt_template": "Shop."}
    anchor = 'User: Hm.\nAssistant: Try the Pan.\nUser: A "gift"?\nShop.'
    assert list(rows("retrieval", chat, **options)) == [
        {"anchor": anchor, "positive": "Mug by A", "negative": "Pan by D"}
    ]
    assert rw.BaseTokenizer.from_recipe("retrieval", catalog=CATALOG, **options).encode_dialogue(chat[:3])[
        "anchor"
    ] == [anchor]


def test_sentence_transformers_learn_to_bring_the_positive_nearer(tmp_path):
    from sentence_transformers import (
        SentenceTransformer,
        SentenceTransformerTrainer,
        SentenceTransformerTrainingArguments,
    )
    from sentence_transformers.sentence_transformer.losses import TripletLoss

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    for part in (BertModel(BertConfig(**sizes)), pretrained(BERT)):
        part.save_pretrained(tmp_path)
    model, corpus = SentenceTransformer(str(tmp_path), device="cpu"), shop_corpus()
    dataset = rw.BaseTokenizer.from_recipe("retrieval", corpus=corpus).prepare(corpus).to_dataset()
    assert dataset.column_names == ["anchor", "positive", "negative"]

    def margin():
        anchors, *items = (model.encode(list(dataset[key])) for key in dataset.column_names)
        near, far = (model.similarity_pairwise(anchors, own).mean() for own in items)
        return near - far

    before, options = (
        margin(),
        SentenceTransformerTrainingArguments(tmp_path / "run", per_device_train_batch_size=64, **STEPS),
    )
    SentenceTransformerTrainer(model, options, train_dataset=dataset, loss=TripletLoss(model)).train()
    assert margin() > before + 0.01
