import json
from functools import cache
from pathlib import Path

import pytest

from recwiz_tok import read_corpus
from recwiz_tok.vocab import train_sentencepiece


@pytest.fixture(scope="session")
def sample_file():
    return Path(__file__).parents[2] / "datasets/sample/dialogues.jsonl"


@pytest.fixture(scope="session")
def sample_texts(sample_file):
    return read_corpus(sample_file).texts


@pytest.fixture(scope="session")
def redial_messages(data):
    lines = (data / "redial/test_data.jsonl").read_bytes().splitlines()
    messages = [message["text"] for line in lines for message in json.loads(line)["messages"]]
    assert len(messages) == 23_952
    return messages


@pytest.fixture(scope="session")
def small_model(sample_texts, tmp_path_factory):
    """Trains a model on the sample, once for each set of options, and gives its path."""

    @cache
    def train(**options):
        defaults = {
            "vocab_size": 600 if options.get("byte_fallback") else 300,
            "user_defined_symbols": ("<movie>", "<entity>", "</entity>"),
            "control_symbols": ("<sep>", "[CTL]"),
            "hard_vocab_limit": False,
        }
        path = tmp_path_factory.mktemp("pieces") / "sample.model"
        return train_sentencepiece([*sample_texts, "<s> </s> [CTL] <0x41> Việt"], model_path=path, **defaults | options)

    return train
