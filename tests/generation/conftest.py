import copy

import pytest
import torch
from support import GPT2, pretrained
from transformers import GPT2Config, GPT2LMHeadModel


class Writer:
    """A small untrained model over a real tokenizer. `likes` raises the odds of some tokens, so that items come up."""

    def __init__(self, name=GPT2, added=(), special=(), likes=()):
        self.tokenizer = copy.deepcopy(pretrained(name))
        self.tokenizer.add_tokens(list(added))
        self.tokenizer.add_tokens(list(special), special_tokens=True)
        self.end = self.tokenizer.eos_token_id
        self.likes = [[[token], 9.0] for token in {token for text in likes for token in self.encode(text)}]
        torch.manual_seed(0)
        config = GPT2Config(vocab_size=len(self.tokenizer), n_embd=8, n_layer=1, n_head=1, bos_token_id=None)
        config.eos_token_id, config.pad_token_id = self.end, self.tokenizer.pad_token_id
        self.model = GPT2LMHeadModel(config).eval()

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    def generate(self, processor, prompts, max_new_tokens=24, **options):
        """The answers as text, and their entity ids."""
        inputs = self.tokenizer(
            prompts, padding=True, padding_side="left", add_special_tokens=False, return_tensors="pt"
        )
        torch.manual_seed(0)
        options.setdefault("sequence_bias", self.likes or None)
        output = self.model.generate(**inputs, logits_processor=[processor], max_new_tokens=max_new_tokens, **options)
        width = inputs["input_ids"].shape[1]
        answers = [row[: [*row, self.end].index(self.end)] for row in output[:, width:].tolist()]
        return [self.tokenizer.decode(answer) for answer in answers], processor.entity_ids(output, width)

    def allowed(self, processor, prompt, answer):
        """The tokens that may follow an answer, given as text or ids; none if it was itself not allowed."""
        processor.reset()
        sequence = self.encode(prompt)
        for token in [*(self.encode(answer) if isinstance(answer, str) else answer), None]:
            scores = processor(torch.tensor([sequence]), torch.zeros(1, len(self.tokenizer)))[0]
            if token is not None and not scores[token].isfinite():
                return set()
            sequence.append(token)
        return set(scores.isfinite().nonzero().flatten().tolist())


@pytest.fixture(scope="session")
def make_writer():
    return Writer


@pytest.fixture(scope="session")
def gpt2():
    return Writer()


@pytest.fixture(scope="session")
def titles():
    names = [
        "Up (2009)",
        "Iron Man",
        "Iron Man 2",
        "Iron Man 3 (2013)",
        "Amélie (2001)",
        "Airplane!",
        "300",
        "(500) Days",
    ]
    return dict(zip(range(10, 90, 10), names, strict=True))
