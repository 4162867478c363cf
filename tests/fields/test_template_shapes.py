"""Templates that place things in unusual ways."""

from support import ENTITIES, with_template

import recwiz_tok as rw

CATALOG = rw.Catalog(["Up (2009)", "[REC] (2007)", "It"])
TURNS = ["User: I liked <entity>Up (2009)</entity>", "System: try <entity>It</entity>"]


def recipe(name, **options):
    return rw.BaseTokenizer.from_recipe(name, catalog=CATALOG, **options)


def test_what_a_template_adds_after_the_prompt_is_learnt():
    thinking = with_template(
        "{% for m in messages %}<|im_start|>{{ m.role }}:{{ ' hm' if loop.last and m.role == 'assistant' }} "
        "{{ m.content }}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant:{{ ' hm' if quick }}{% endif %}"
    )
    for options, learnt in (({}, " hm try It<|im_end|>"), ({"quick": True}, " try It<|im_end|>")):
        tok = recipe("chat-sft", tokenizers=thinking, template_options=options)
        assert tok.decode([label for label in tok.prepare([TURNS])[0]["labels"] if label >= 0]) == learnt


def test_a_system_prompt_goes_where_the_template_puts_it():
    last = with_template(
        "{% for m in messages if m.role != 'system' %}"
        "{{ messages[0].content + '|' if loop.last and m.role == 'user' and messages[0].role == 'system' }}"
        "{{ m.content }}<|im_end|>{% endfor %}"
    )
    tok = recipe("chat-prompt", tokenizers=last, system_prompt="S")
    assert tok.decode(tok.encode_dialogue(["a", "b", "c"])["input_ids"][0]) == "a<|im_end|>b<|im_end|>S|c<|im_end|>"


def test_chat_messages_in_parts_and_a_start_token_spelled_like_the_marker():
    parts = with_template("{{ bos_token }}{% for m in messages %}{{ m.content[0].text }}{% endfor %}")
    parts.add_special_tokens({"bos_token": "<bos>"})
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=parts)
    messages = [{"role": "user", "content": [{"type": "text", "text": "see <entity>It</entity>"}]}]
    got = tok.apply_chat_template(messages, None, None, None, True)
    assert (tok.decode(got["input_ids"]), got["entities"]) == ("<bos>see It", [2])
    assert tok(tok.apply_chat_template(messages, tokenize=False)) == got
