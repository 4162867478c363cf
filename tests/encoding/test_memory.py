"""What is kept between calls is bounded, and dropping it changes no id."""

import random

from support import GPT2, pretrained, run_python

import recwiz_tok as rw
from recwiz_tok import caches
from recwiz_tok.encoding.backends.giga import BoundedTokenizer


def test_renewing_gigatoken_and_cutting_its_input_change_no_id(monkeypatch):
    monkeypatch.setattr(BoundedTokenizer, "SECONDS", 0)
    monkeypatch.setattr(BoundedTokenizer, "BYTES_A_CALL", 150)
    choose = random.Random(0)
    texts = ["".join(choose.choices([" ", "  ", "\n", "a", "'s", "很"], k=choose.randrange(9))) for _ in range(200)]
    assert rw.BaseTokenizer(tokenizers=pretrained(GPT2))(texts)["input_ids"] == pretrained(GPT2)(texts)["input_ids"]


def test_words_that_never_repeat_do_not_pile_up():
    """Kept for ever, these eight million words would take over 600 MB."""
    grown = run_python(
        """
        import numpy as np, psutil, recwiz_tok as rw
        from transformers import GPT2Tokenizer
        tok, sizes = rw.BaseTokenizer(tokenizers=GPT2Tokenizer.from_pretrained("openai-community/gpt2")), []
        for seed in range(80):
            letters = np.random.default_rng(seed).integers(97, 123, (500, 200, 10), dtype=np.uint8)
            letters[..., -1] = 32
            tok([row.tobytes().decode() for row in letters], truncation=True, max_length=4)
            sizes.append(psutil.Process().memory_info().rss)
        print(max(sizes) - sizes[0])
        """
    )
    assert int(grown) < 400e6


def test_the_small_caches_are_bounded():
    once = caches.Once()
    assert [once(number, lambda number=number: -number) for number in range(1000)] == [-n for n in range(1000)]
    assert len(once) < 100 and once(999, list) == -999
