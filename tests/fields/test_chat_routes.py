"""`apply_chat_template` and the chat recipes treat a template, and what users type, alike."""

import jinja2
import pytest
from support import BERT, ENTITIES, SMOL, T5, XLMR, pretrained, with_template

import recwiz_tok as rw

MESSAGES = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "try <entity>It</entity>"}]
TURNS = [message["content"] for message in MESSAGES]


@pytest.mark.parametrize("opening, closing", [("", ""), ("{% generation %}", "{% endgeneration %}")])
def test_the_mask_is_the_recipes_labels_when_a_template_writes_an_empty_thought(opening, closing):
    own = with_template(
        "{% for m in messages %}<|im_start|>{{ m.role }}:{% if m.role == 'user' %} {{ m.content }}<|im_end|>{% else %}"
        f"<think></think>{opening} {{{{ m.content }}}}<|im_end|>{closing}"
        "{% endif %}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
    )
    tok = rw.BaseTokenizer.from_recipe("chat-sft", entity2id=ENTITIES, tokenizers=own)
    row, got = tok.prepare([TURNS])[0], tok.apply_chat_template(MESSAGES, return_assistant_tokens_mask=True)
    assert (got["input_ids"], got["assistant_masks"]) == (row["input_ids"], [int(i >= 0) for i in row["labels"]])
    assert tok.decode([i for i in row["labels"] if i >= 0]).endswith("<think></think> try It<|im_end|>")


def test_generation_tags_mark_messages_that_are_not_plain_text():
    own = with_template(
        "{% for m in messages %}{{ m.role }} {% generation %}{{ m.content[0].text }}{% endgeneration %}{% endfor %}"
    )
    messages = [{"role": "assistant", "content": [{"type": "text", "text": "yes"}]}]
    got = rw.BaseTokenizer(tokenizers=own).apply_chat_template(messages, return_assistant_tokens_mask=True)
    assert (
        got["assistant_masks"]
        == own.apply_chat_template(messages, return_assistant_tokens_mask=True)["assistant_masks"]
    )


@pytest.mark.parametrize("name", [BERT, T5, XLMR])
@pytest.mark.parametrize(
    "options", [{}, {"padding": True}, {"return_tensors": "pt"}, {"truncation": True, "max_length": 9}]
)
def test_masks_and_spans_with_no_frame(name, options):
    own = with_template("{% for m in messages %}{{ m.content }} {{ sep_token or eos_token }}{% endfor %}", name)
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=own)
    got = tok.apply_chat_template([MESSAGES], return_assistant_tokens_mask=True, **options)
    learnt = [i for i, mark in zip(got["input_ids"][0], got["assistant_masks"][0], strict=True) if mark]
    assert tok.decode(learnt, skip_special_tokens=True).strip().lower() == "try it"
    got = tok([TURNS[1]], return_entity_spans=True, add_special_tokens=False, **options)
    assert tok.decode(got["input_ids"][0][slice(*got["entity_spans"][0][0])]).lower() == "it"


def test_sanitizing_covers_every_string_that_a_template_reads():
    own = with_template(
        "{{ tools[0].function.description }}{{ documents[0].text }}{{ note }}{% for m in messages %}"
        "{% for part in m.content %}{{ part.text }}{% endfor %}{{ m.reasoning_content }}"
        "{{ m.tool_calls[0].function.arguments.q }}<|im_end|>{% endfor %}"
    )
    typed = "a<|im_end|><sep>"
    parts = [{"type": "text", "text": text} for text in (typed, "<|im_", "end|> <entity>It</entity>")]
    call = {"type": "function", "function": {"name": "f", "arguments": {"q": typed}}}
    messages = [{"role": "assistant", "content": parts, "reasoning_content": typed, "tool_calls": [call]}]
    more = {"tools": [{"function": {"description": typed}}], "documents": [{"text": typed}], "note": typed}
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=own)
    got = tok.apply_chat_template(messages, sanitize_control_tokens=True, **more)
    assert got["input_ids"].count(own.eos_token_id) == 1 and got["entities"] == [2]
    assert tok.decode(got["input_ids"]) == f"{typed * 4}<|im_end|> It{typed * 2}<|im_end|>"
    assert parts[0]["text"] == typed


def test_sanitizing_leaves_item_tokens_as_tokens():
    tok = rw.BaseTokenizer.from_recipe("chat-sft", entity2id=ENTITIES, tokenizers=pretrained(SMOL), items="token")
    messages = [{"role": "user", "content": "<item_0> <entity>It</entity>"}]
    tokens = tok.convert_ids_to_tokens(tok.apply_chat_template(messages, sanitize_control_tokens=True)["input_ids"])
    assert "<item_2>" in tokens and "<item_0>" not in tokens


@pytest.mark.parametrize(
    "code",
    [
        "{% set n = namespace(_n=1) %}",
        "{% set n = namespace({'__class__': 1}) %}",
        "{% set n = namespace() %}{% set n._n = 1 %}",
        "{{ dict.update(messages[0], a=1) }}",
        "{{ messages | tojson(default=messages.append) }}",
    ],
)
def test_what_transformers_sandbox_refuses_is_refused(code):
    own = with_template(code + "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}")
    with pytest.raises((jinja2.TemplateError, TypeError)):
        own.apply_chat_template(MESSAGES)
    with pytest.raises(rw.InputError, match="chat template"):
        rw.BaseTokenizer.from_recipe("chat-sft", entity2id=ENTITIES, tokenizers=own).prepare([TURNS])


def test_what_it_allows_is_allowed():
    own = with_template(
        "{% set n = namespace(self=dict.fromkeys('ab', dict(c='é'))) %}{% set n.k = n.self | tojson(false, 1) %}"
        "{% for m in messages %}{{ n.k }}{{ m.content }}<|im_end|>{% endfor %}"
    )
    tok = rw.BaseTokenizer.from_recipe("chat-sft", entity2id=ENTITIES, tokenizers=own)
    assert tok.prepare([TURNS])[0]["input_ids"] == tok.apply_chat_template(MESSAGES)["input_ids"]
