import warnings
from itertools import product

import pytest
from sentencepiece import SentencePieceProcessor
from support import BERT, GPT2, SMOL, pretrained

from recwiz_tok import InputError
from recwiz_tok.vocab import CommandLayoutWarning, CommandToken, from_sentencepiece, with_command_tokens

ALWAYS = {"pad": 0, "eos": 0, "sep": 1, "ENC": 2, "MASK": 3, "unk": 4}
TEXTS = {"pad": "<|endoftext|>", "eos": "<|endoftext|>", "sep": "[SEP]", "ENC": "[CLS]", "unk": "[UNK]"}
TEXTS |= {"sop": "<|startofpiece|>", "eop": "<|endofpiece|>"}
# (task mask, decoder mask, fixed): the masks' ids less N, the length less N, and the warning.
WITH_BLOCKS = {
    (False, False, True): ({}, 8, None),
    (True, False, True): ({"sMASK": 8, "gMASK": 9}, 10, None),
    (False, True, True): ({"dBLOCK": 8}, 9, None),
    (True, True, True): ({"sMASK": 8, "gMASK": 9, "dBLOCK": 10}, 11, None),
    (False, False, False): ({}, 8, "outside GLM's size"),
    (True, False, False): ({"gMASK": 7, "sMASK": 8}, 9, "eop and gMASK share"),
    (False, True, False): ({"dBLOCK": 7}, 8, "eop and dBLOCK share"),
    (True, True, False): ({"gMASK": 7, "sMASK": 8, "dBLOCK": 9}, 10, "eop and gMASK share"),
}


@pytest.mark.parametrize(("blocks", "task", "decoder", "fixed"), list(product([False, True], repeat=4)))
def test_all_sixteen_layouts(blocks, task, decoder, fixed, small_model, tmp_path):
    path = small_model()
    n = len(SentencePieceProcessor(model_file=path))
    flags = {"add_block_symbols": blocks, "add_task_mask": task, "add_decoder_mask": decoder}
    if not blocks and (task or decoder):
        with pytest.raises(InputError, match="need the block symbols"):
            with_command_tokens(path, **flags, fix_command_token=fixed)
        return
    masks, size, warning = WITH_BLOCKS[task, decoder, fixed] if blocks else ({}, 5, None)
    expected = {name: n + id for name, id in (ALWAYS | ({"sop": 6, "eop": 7} if blocks else {}) | masks).items()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        made = with_command_tokens(path, **flags, fix_command_token=fixed)
    reported = [str(entry.message) for entry in caught if entry.category is CommandLayoutWarning]
    assert [warning in message for message in reported] == ([True] if warning else [])

    made.save_pretrained(tmp_path)
    for tokenizer in (made, type(made).from_pretrained(tmp_path)):
        commands = tokenizer.commands
        assert {command.name: command.id for command in commands} == expected
        assert len(tokenizer) == n + size
        assert set(tokenizer.get_vocab().values()) == set(range(n + size))
        assert [hidden.name for hidden, _ in commands.collisions] == (["eop"] if 7 in masks.values() else [])
        for name, id in expected.items():
            token = TEXTS.get(name, f"[{name}]")
            assert commands.by_name[name][:3] == (name, token, id)
            assert commands.by_token[token].id == commands.by_id[id].id == tokenizer.convert_tokens_to_ids(token) == id
            assert tokenizer.encode(token) == [id]
            assert tokenizer.decode([id]) == commands.by_id[id].token
        assert all(tokenizer.decode([id]) for id in range(n, n + size))
        assert tokenizer.decode(list(range(n, n + size)), skip_special_tokens=True) == ""
        roles = [getattr(tokenizer, f"{role}_token_id") for role in ("pad", "eos", "sep", "cls", "mask", "unk")]
        assert roles == [n + id for id in ALWAYS.values()]
        assert tokenizer.add_tokens(["<new>"]) == 1
        assert tokenizer.encode("<new>") == [n + size]


def test_text_keeps_its_ids_and_type_tokens_shadow_none(small_model, sample_texts):
    tokenizer, processor = with_command_tokens(small_model()), SentencePieceProcessor(model_file=small_model())
    texts = [*sample_texts, "<str0> <str1> </s> <movie>s"]
    assert tokenizer(texts)["input_ids"] == processor.Encode(texts)
    assert tokenizer.convert_ids_to_tokens([0, 1]) == ["<unk>", "<s>"]
    assert [token[:3] for token in tokenizer.types] == [("str0", "<str0>", 0), ("str1", "<str1>", 1)]
    assert tokenizer.types.by_id[1] == tokenizer.types.by_token["<str1>"] == tokenizer.types.by_name["str1"]
    assert tokenizer.convert_tokens_to_ids("<str0>") == tokenizer.unk_token_id


def test_only_the_three_masks_strip_the_space_on_their_left():
    flags = {"add_block_symbols": True, "add_task_mask": True, "add_decoder_mask": True}
    tokenizer = with_command_tokens(GPT2, **flags)
    for command in tokenizer.commands:
        space = [] if command.name.endswith("MASK") else ["Ġ"]
        assert tokenizer.tokenize(f"a {command.token} b") == ["a", *space, command.token, "Ġb"]


@pytest.mark.parametrize(("name", "token"), [(GPT2, "<|endoftext|>"), (BERT, "[SEP]")])
def test_a_token_that_the_text_vocabulary_has_too(name, token, tmp_path):
    source = pretrained(name)
    before = source.get_vocab()
    with_command_tokens(source).save_pretrained(tmp_path)
    tokenizer = type(with_command_tokens(source)).from_pretrained(tmp_path)
    assert source.get_vocab() == before
    assert tokenizer.pad_token_id == tokenizer.vocab_size == len(source)
    assert tokenizer.encode(token) == [tokenizer.commands.by_token[token].id]
    assert tokenizer.decode([before[token]]) == token
    assert tokenizer.decode(tokenizer.encode("one[MASK] two")) == "one[MASK] two"
    assert not {before[token], *tokenizer.all_special_ids} & set(tokenizer.encode(token, split_special_tokens=True))


def test_the_text_tokenizers_own_special_tokens_and_template_stay():
    source = pretrained(SMOL)
    tokenizer, chat = with_command_tokens(source), [{"role": "user", "content": "hi"}]
    assert tokenizer.apply_chat_template(chat) == source.apply_chat_template(chat)
    assert source.convert_tokens_to_ids("<|im_end|>") in tokenizer.all_special_ids
    assert tokenizer.decode(tokenizer.encode("a<|im_end|>[SEP]"), skip_special_tokens=True) == "a"


def test_commands_of_ones_own(small_model, tmp_path):
    text = from_sentencepiece(small_model())
    text.save_pretrained(tmp_path / "text")
    n = len(text)
    declared = [CommandToken("rec", "[REC]"), CommandToken("ask", "[ASK]", n + 8, True), CommandToken("end", "[SEP]")]
    with_command_tokens(tmp_path / "text", extra_commands=declared).save_pretrained(tmp_path / "commands")
    tokenizer = type(with_command_tokens(text)).from_pretrained(tmp_path, subfolder="commands")
    assert [tokenizer.commands.by_name[name].id for name in ("rec", "ask", "end")] == [n + 5, n + 8, n + 1]
    assert tokenizer.encode("[REC] [ASK]") == [n + 5, n + 8]
    assert tokenizer.decode([n + 7]) == f"<|unused{n + 7}|>"
    with pytest.raises(InputError, match="ids run from"):
        tokenizer.decode([n + 9])
    with pytest.raises(InputError, match="already has command tokens"):
        with_command_tokens(tmp_path / "commands")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (CommandToken("sep", "[X]"), "already a command named"),
        (CommandToken("x", "[X]", 3), "cannot have the id 3"),
        (CommandToken("x", "[SEP]", 9999), "already has the id"),
        (CommandToken("x", ""), "is declared as"),
        ("[X]", "is declared as"),
    ],
)
def test_bad_declarations(command, message, small_model):
    with pytest.raises(InputError, match=message):
        with_command_tokens(small_model(), extra_commands=[command])
