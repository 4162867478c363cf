"""What many test files share."""

from functools import cache

GPT2, ROBERTA = "openai-community/gpt2", "FacebookAI/roberta-base"
BERT, T5 = "google-bert/bert-base-uncased", "google-t5/t5-small"
XLMR, SMOL = "FacebookAI/xlm-roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def pretrained(name):
    """A hub tokenizer that can pad. It is shared: copy it before changing it."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    if tokenizer.pad_token is None:
        tokenizer.add_special_tokens({"pad_token": "<pad>"})
    return tokenizer
