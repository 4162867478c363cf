"""What the tests of answers, rewards, grammars and servers share."""

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import TokenizersBackend

import recwiz_tok as rw

NAMES = ["Up (2009)", "Iron Man", "Iron Man 2", "Amélie (2001)", 'Say "Hi" </s> \\', "千与千寻"]
NAMES += ["Gone (1999)", "horror"]
UP, IRON, IRON_2, AMELIE, ODD, CHINESE, RETIRED, GENRE = range(8)
ITEMS = list(range(6))
CATALOG = rw.Catalog(NAMES, items=[*ITEMS, RETIRED], retired=[RETIRED])
STYLES = {
    "title": {"items": "title"},
    "bare": {"items": "bare"},
    "marked": {"items": "marked"},
    "token": {"items": "token"},
    # The first two collide.
    "codes": {"codes": {n: [max(n - 1, 0) // 2, max(n - 1, 0) % 2] for n in range(7)}},
}
GEMMA = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('No system role') }}"
    "{% endif %}<start_of_turn>{{ m.role }}\n{{ m.content }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>assistant\n{% else %}{{ eos_token }}{% endif %}"
)


def small_tokenizer(template=GEMMA, special=("<start_of_turn>", "<end_of_turn>")):
    """A token for each byte. As with Gemma, a turn does not end in the eos token."""
    backend = Tokenizer(models.BPE({byte: n for n, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens(list(special))
    return TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template)


def like_llama_2():
    """SentencePiece that keeps every space, and puts one more after each added token."""
    pieces = ["<unk>", "▁", *(f"<0x{byte:02X}>" for byte in range(256)), *map(chr, range(33, 127))]
    backend = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, [], byte_fallback=True))
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    backend.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    backend.add_special_tokens(["[INST]", "[/INST]"])
    template = (
        "<s>{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }}[/INST]"
        "{% else %} {{ m.content }} </s>{% endif %}{% endfor %}"
    )
    return TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template)


def chat_tok(style="title", recipe="chat-prompt", catalog=CATALOG, base=None, **options):
    return rw.BaseTokenizer.from_recipe(
        recipe, catalog=catalog, tokenizers=base or small_tokenizer(), **STYLES[style] | options
    )


def tagged(entity_id, catalog=CATALOG):
    return f"<entity>{rw.escape(catalog.name(entity_id))}</entity>"


def written(tok, text):
    """A tagged text as a server returns it."""
    return tok.decode(tok.encode(text, add_special_tokens=False))


def tiny_model(tok, seed=0, **config):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    ends = {"bos_token_id": None, "eos_token_id": tok.eos_token_id}
    return LlamaForCausalLM(
        LlamaConfig(vocab_size=len(tok), **sizes | ends | {"initializer_range": 0.3} | config)
    ).eval()
