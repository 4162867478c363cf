"""Tool calls, reasoning and weights under real templates. transformers' own rendering is the reference."""

import copy
import json
import random
from functools import cache
from itertools import compress

import pytest
from support import SMOL, learnt_runs, pretrained, shop_corpus, stock_template, with_stock_template, with_template

import recwiz_tok as rw
from recwiz_tok.chat.writer import ChatWriter

QUERY = {"type": "object", "properties": {"q": {"type": "string", "description": "Words"}}}
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Search", "parameters": QUERY}}]
# By template: what stops an answer, and what stops a call.
STOPS = {
    "qwen3": ("<|im_end|>",) * 2,
    "qwen3_5_think": ("<|im_end|>",) * 2,
    "glm4moe": ("<|user|>", "<|observation|>"),
    "gptoss": (("<|end|>", "<|return|>"), "<|call|>"),
    "llama3_1": ("<|eot_id|>",) * 2,
    "mistral_nemo": ("</s>",) * 2,
    "gemma4": ("<turn|>", "<|tool_response>"),
    "olmo3_instruct": (("<|im_end|>", "</s>"), "<|im_end|>"),
    "smollm3": ("<|im_end|>", None),
    "phi3": ("<|end|>", None),
    "cohere2": ("<|END_OF_TURN_TOKEN|>", None),
}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def search(number, words, found="theirs"):
    call = {"id": f"call{number:05d}", "type": "function", "function": {"name": "find", "arguments": {"q": words}}}
    return [say("assistant", "", tool_calls=[call]), say("tool", found, tool_call_id=call["id"])]


stock = cache(with_stock_template)


@cache
def recipe(name, template):
    return rw.BaseTokenizer.from_recipe(name, tokenizers=stock(template))


def drawn(choose, has_calls):
    """Words that start with "mine" are the ones to learn."""
    messages = [say("system", choose.choice(["theirs rules", "/no_think"]))] * choose.randrange(2)
    for number in range(choose.randint(1, 5)):
        messages.append(say("user", f"theirs{number}" + choose.choice(["", "", "\n", " é"])))
        for call in range(choose.randrange(3) * has_calls):
            messages += search(number * 10 + call, f"mine-call{number}{call}", json.dumps({"a": "theirs"}))
        is_learnt = choose.random() < 0.8
        answer = say("assistant", f"{'mine' if is_learnt else 'theirs'}{number}" + choose.choice(["", "", "\n"]))
        messages.append(answer if is_learnt else answer | {"weight": 0})
    return messages


def rendered(template, messages, tools, **options):
    return stock(template).apply_chat_template(messages, tools=tools, tokenize=False, **options)


@pytest.mark.parametrize("template", STOPS)
@pytest.mark.parametrize("seed", range(6))
def test_every_route_gives_the_real_rendering_and_learns_only_the_assistant(template, seed):
    answer_stop, call_stop = STOPS[template]
    messages, tools = drawn(random.Random(seed), bool(call_stop)), TOOLS if call_stop else None
    messages += [say("user", "theirs"), say("assistant", "mine-last")]
    # Mistral's own rendering drops the system prompt when an answer comes last, and the recipe keeps it.
    messages = [message for message in messages if template != "mistral_nemo" or message["role"] != "system"]
    log, sft = [{"messages": messages, "tools": tools}], recipe("chat-sft", template)

    def check(row, said, learnt_from):
        text = rendered(template, said, tools)
        assert sft.decode(row["input_ids"]) in (text, text + "<|user|>" * (template == "glm4moe"))
        runs = learnt_runs(sft, row)
        own = [m for m in said[learnt_from:] if m["role"] == "assistant" and m.get("weight", 1)]
        assert len(runs) == len(own) and "theirs" not in "".join(runs)
        for run, message in zip(runs, own, strict=True):
            assert "mine" in run and run.endswith(call_stop if "tool_calls" in message else answer_stop)

    whole = sft.prepare(log)[0]
    check(whole, messages, 0)
    mask = sft.apply_chat_template(messages, tools=tools, return_assistant_tokens_mask=True)["assistant_masks"]
    assert mask == [int(label >= 0) for label in whole["labels"]][: len(mask)]

    starts = [at + 1 for at, message in enumerate(messages) if message["role"] == "user"]
    turns = list(zip(starts, [*(start - 1 for start in starts[1:]), len(messages)], strict=True))
    learnable = [
        (a, b) for a, b in turns if any(m["role"] == "assistant" and m.get("weight", 1) for m in messages[a:b])
    ]
    for row, (start, end) in zip(sft.prepare(log, examples="respond"), learnable, strict=True):
        check(row, messages[:end], start)
    prompts = [sft.decode(row["input_ids"]) for row in recipe("chat-prompt", template).prepare(log)]
    assert prompts == [rendered(template, messages[:start], tools, add_generation_prompt=True) for start in starts]
    for end in (at + 1 for at, message in enumerate(messages) if message["role"] == "tool"):
        live = sft.encode_dialogue(messages[:end], tools=tools)["input_ids"][0]
        assert sft.decode(live) == rendered(template, messages[:end], tools, add_generation_prompt=True)


ASK, ANSWER = say("user", "hi"), say("assistant", "Yes")


@pytest.mark.parametrize(
    "answer",
    [ANSWER | {key: "Hm"} for key in ("reasoning_content", "reasoning", "thinking")]
    + [say("assistant", "<think>\nHm\n</think>\n\nYes")],
)
def test_reasoning_is_learnt_and_counted_where_the_template_drops_it(answer):
    tok = recipe("chat-sft", "qwen3")
    data = tok.prepare([[ASK, answer, ASK, answer]])
    assert learnt_runs(tok, data[0]) == ["Yes<|im_end|>", "<think>\nHm\n</think>\n\nYes<|im_end|>"]
    assert tok.convert_tokens_to_ids("<think>") in data[0]["labels"]
    assert data.summary.notes == {"left out: reasoning that the chat template drops": 1}


def test_what_a_template_cannot_write_is_counted():
    image = [{"type": "text", "text": "this"}, {"type": "image_url", "image_url": {"url": "a.png"}}]
    messages = [say("user", image), *search(1, "a"), ANSWER, say("system", "Be kind."), ASK, ANSWER]
    tok = recipe("chat-sft", "gemma")
    data = tok.prepare([{"messages": messages, "tools": TOOLS}])
    plain = [say("user", "this"), ANSWER, say("user", "Be kind.\n\nhi"), ANSWER]
    assert tok.decode(data[0]["input_ids"]) == rendered("gemma", plain, None)
    assert {note.split(" that ")[0].split(" written ")[0]: n for note, n in data.summary.notes.items()} == {
        "left out: parts of messages": 1,
        "left out: tool calls and results": 2,
        "left out: lists of tools": 1,
        "changed: later system messages": 1,
    }


def test_calls_are_written_one_at_a_time_for_a_template_that_needs_it():
    first, second = search(1, "a", "one"), search(2, "b", "two")
    together = first[0] | {"tool_calls": first[0]["tool_calls"] + second[0]["tool_calls"]}
    tok = recipe("chat-sft", "llama3_1")
    data = tok.prepare([[ASK, together, second[1], first[1], ANSWER]])
    assert tok.decode(data[0]["input_ids"]) == rendered("llama3_1", [ASK, *first, *second, ANSWER], None)
    assert list(data.summary.notes.values()) == [2]


@pytest.mark.parametrize("template", ["qwen3", "glm4moe"])
def test_consecutive_answers_keep_their_own_weights(template):
    tok = recipe("chat-sft", template)
    row = tok.prepare([[ASK, say("assistant", "mine"), say("assistant", "theirs", train=False), *search(1, "a")]])[0]
    first, call = learnt_runs(tok, row)
    assert "mine" in first and "find" in call and "theirs" not in first + call and "assistant\n" not in first + call


@pytest.mark.parametrize("template", ["qwen3", "gptoss", "mistral_nemo", "lfm2_2_5", "llama3_1", "gemma4"])
def test_control_tokens_that_anyone_typed_stay_text(template):
    tok, specials = recipe("chat-sft", template), stock(template).added_tokens_decoder

    def row(text):
        tools = copy.deepcopy(TOOLS)
        tools[0]["function"]["description"] = text
        messages = [say("user", text), *search(1, text, text), say("assistant", text, reasoning_content=text)]
        return tok.prepare([{"messages": messages, "tools": tools}])[0]["input_ids"]

    typed = "".join(token.content for token in specials.values())
    honest, sly = row("x"), row(typed)
    assert [i for i in sly if i in specials] == [i for i in honest if i in specials]
    assert tok.decode(sly).count(typed) >= 4 and "fdd0" not in tok.decode(sly)


def test_items_are_styled_in_each_message_of_a_turn():
    messages = [ASK, *search(1, "a"), say("assistant", "or heat", items=["Heat"])]
    messages[1] |= {"content": "up, maybe", "items": ["Up"]}
    tok = rw.BaseTokenizer.from_recipe(
        "chat-sft", catalog=rw.Catalog(["Up", "Heat"]), tokenizers=stock("qwen3"), items="token"
    )
    call, answer = learnt_runs(tok, tok.prepare([messages])[0])
    assert "<item_0>, maybe\n<tool_call>" in call and answer.endswith("or <item_1><|im_end|>")


@pytest.mark.parametrize("name", ["chat-sft", "chat-prompt"])
def test_truncation_never_parts_a_call_from_its_result(name):
    corpus = [dialogue._replace(tools=None) for dialogue in shop_corpus()]
    corpus = rw.Corpus.from_dialogues(corpus, shop_corpus().catalog)
    tok = rw.BaseTokenizer.from_recipe(name, catalog=corpus.catalog, tokenizers=stock("qwen3"))
    data, whole = (tok.prepare(corpus, examples="respond", max_length=limit) for limit in (600, 10_000))
    for row in data:
        text = tok.decode(row["input_ids"])
        assert len(row["input_ids"]) <= 600 and text.count("<tool_call>") == text.count("</tool_response>")
    notes = data.summary.notes
    dropped = notes.get("dropped: turns whose tool calls and results are over 600 tokens", 0)
    assert notes["truncated: rows over 600 tokens lost their oldest turns"] > 10
    assert len(data) + dropped == len(whole) and bool(dropped) == (name == "chat-sft")


def test_a_live_result_that_cannot_fit_is_refused():
    with pytest.raises(rw.InputError, match="results do not fit in max_length=200"):
        recipe("chat-sft", "qwen3").encode_dialogue([ASK, *search(1, "a", "long " * 99)], max_length=200)


@pytest.mark.parametrize("turn", [[say("assistant", "a\n")], [*search(1, "a"), ANSWER]])
def test_overlapping_rows_render_each_exchange_a_fixed_number_of_times(turn, monkeypatch):
    rendered_messages, render = [], ChatWriter.render
    monkeypatch.setattr(ChatWriter, "render", lambda *given: rendered_messages.append(len(given[1])) or render(*given))

    def work(exchanges):
        rendered_messages.clear()
        assert len(recipe("chat-prompt", "qwen3").prepare([[say("user", "q\n"), *turn] * exchanges])) == exchanges
        return sum(rendered_messages)

    work(5)
    assert work(200) < 2.2 * work(100)


def test_a_template_for_tools_is_used_where_there_are_tools():
    own = copy.deepcopy(stock("qwen3"))
    own.chat_template = {"default": stock_template("smollm2"), "tool_use": stock_template("qwen3")}
    logs = [{"messages": [ASK, ANSWER]}, {"messages": [ASK, *search(1, "a"), ANSWER], "tools": TOOLS}]
    data = rw.BaseTokenizer.from_recipe("chat-sft", tokenizers=own).prepare(logs)
    expected = [own.apply_chat_template(log["messages"], tools=log.get("tools"))["input_ids"] for log in logs]
    assert [row["input_ids"] for row in data] == expected


def test_a_template_that_writes_no_stop_gets_the_end_token():
    own = with_template("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}")
    tok = rw.BaseTokenizer.from_recipe("chat-sft", tokenizers=own)
    assert learnt_runs(tok, tok.prepare([[ASK, ANSWER, ASK, ANSWER]])[0]) == [" Yes\n", " Yes\n<|im_end|>"]


def test_real_tool_logs_under_qwen3_and_in_the_trainer(data, tmp_path):
    from transformers import GPT2Config, GPT2LMHeadModel
    from trl import SFTConfig, SFTTrainer

    own = copy.deepcopy(pretrained(SMOL))
    own.add_tokens([f"<{end}{tag}>" for tag in ("think", "tool_call", "tool_response") for end in ("", "/")])
    own.chat_template = stock_template("qwen3")
    path, catalog = data / "tool-logs/logs.jsonl", data / "tool-logs/catalog.csv"
    tok = rw.BaseTokenizer.from_recipe("chat-sft", catalog=catalog, tokenizers=own)
    prepared, logs = tok.prepare(path), list(map(json.loads, path.read_text("utf-8").splitlines()))
    for call in (call for log in logs for message in log["messages"] for call in message.get("tool_calls", ())):
        call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    expected = [own.apply_chat_template(log["messages"], tools=log["tools"])["input_ids"] for log in logs]
    assert [row["input_ids"] for row in prepared] == expected and len(expected) == 367
    learnt = "".join(run for row in prepared for run in learnt_runs(tok, row))
    assert learnt.count("<tool_call>") == 718 and "phone_number" not in learnt and "<|im_start|>" not in learnt

    rows = prepared.to_dataset().select(prepared.lengths().argsort()[:3].tolist())
    model, seen = (
        GPT2LMHeadModel(
            GPT2Config(
                vocab_size=len(tok), n_positions=2048, n_embd=8, n_layer=1, n_head=1, bos_token_id=1, eos_token_id=2
            )
        ),
        [],
    )
    options = {"max_steps": 3, "per_device_train_batch_size": 1, "use_cpu": True, "bf16": False, "max_length": None}

    class Watched(SFTTrainer):
        def compute_loss(self, model, inputs, *args, **kwargs):
            seen.extend(inputs["labels"].tolist())
            return super().compute_loss(model, inputs, *args, **kwargs)

    Watched(model, SFTConfig(str(tmp_path), report_to=[], **options), train_dataset=rows, processing_class=tok).train()
    assert sorted(seen) == sorted(rows["labels"])


@pytest.mark.parametrize("questions", ["abcd", "abab", "aaaa"])
def test_a_template_that_compares_messages_with_each_other(questions):
    """Mistral's writes the tools before every question that equals the last one."""
    messages = [message for question in questions for message in (say("user", question), ANSWER)]
    tok = recipe("chat-sft", "mistral_nemo")
    rows = tok.prepare([{"messages": messages, "tools": TOOLS}], examples="respond")
    expected = [rendered("mistral_nemo", messages[:end], TOOLS) for end in (2, 4, 6, 8)]
    assert [tok.decode(row["input_ids"]) for row in rows] == expected
    assert learnt_runs(tok, tok.prepare([{"messages": messages, "tools": TOOLS}])[0]) == ["Yes</s>"] * 4


def test_a_thought_that_the_generation_prompt_opens():
    tok = recipe("chat-sft", "olmo3_think")
    assert learnt_runs(tok, tok.prepare([[ASK, say("assistant", "<think>Hm</think>Yes")]])[0]) == ["Hm</think>Yes</s>"]


@pytest.mark.parametrize(
    "options, learnt", [({"continue_final_message": True}, "Yes"), ({"add_generation_prompt": True}, "Yes<|im_end|>")]
)
def test_the_mask_of_a_chat_that_goes_on(options, learnt):
    tok = rw.BaseTokenizer(tokenizers=pretrained(SMOL))
    got = tok.apply_chat_template([ASK, ANSWER] * 2, return_assistant_tokens_mask=True, **options)
    assert got["input_ids"] == pretrained(SMOL).apply_chat_template([ASK, ANSWER] * 2, **options)["input_ids"]
    assert tok.decode(list(compress(got["input_ids"], got["assistant_masks"]))) == "Yes<|im_end|>" + learnt


def test_an_answer_that_the_question_changes():
    """Qwen 3 takes a question in these tags for a result, and so keeps the earlier thought."""
    thinks = ANSWER | {"reasoning_content": "Hm"}
    own = with_template(stock_template("qwen3"))
    messages = [ASK, thinks, say("user", "<tool_response>a</tool_response>"), thinks]
    got = rw.BaseTokenizer(tokenizers=own).apply_chat_template(messages, return_assistant_tokens_mask=True)
    learnt = own.decode(list(compress(got["input_ids"], got["assistant_masks"])))
    assert learnt == "<think>\nHm\n</think>\n\nYes<|im_end|>" * 2


def test_a_system_prompt_for_each_dialogue():
    chats = [[say("system", f"Day {n} " + "/no_think" * (n % 2)), ASK, ANSWER, ASK, ANSWER] for n in range(12)]
    rows = recipe("chat-prompt", "smollm3").prepare(chats)
    expected = [rendered("smollm3", chat[:end], None, add_generation_prompt=True) for chat in chats for end in (2, 4)]
    assert [stock("smollm3").decode(row["input_ids"]) for row in rows] == expected
    tok = recipe("chat-sft", "smollm3")
    assert [learnt_runs(tok, row) for row in tok.prepare(chats)] == [["Yes<|im_end|>"] * 2] * 12


@pytest.mark.parametrize("name", ["qwen3", "gemma3", "llama3_1", "gptoss", "glm4moe"])
@pytest.mark.parametrize("generate", [False, True])
def test_a_batch_of_like_chats_gets_the_masks_that_each_gets_alone(name, generate):
    tok = rw.BaseTokenizer(tokenizers=with_stock_template(name))
    words = ["Hi", " padded ", "a </think> b", 'é "q"\n\nx', "", "Yes."]
    roles = ["system", "user", "assistant", "user", "assistant"]
    chats = [
        [{"role": role, "content": words[(n + at * step) % 6]} for at, role in enumerate(roles[first : 5 - generate])]
        for n in range(6)
        for first in (0, 1)
        for step in (0, 3)
    ]
    options = {"return_assistant_tokens_mask": True, "add_generation_prompt": generate}
    together = tok.apply_chat_template(chats, **options)
    for row, chat in enumerate(chats):
        alone = tok.apply_chat_template(chat, **options)
        assert [together[key][row] for key in alone] == list(alone.values())
