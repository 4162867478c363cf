"""What the scorer has learned. benchmarks/train_linker.py writes it."""

from functools import cache
from importlib.resources import files

import msgspec


class Model(msgspec.Struct, frozen=True):
    credit: str
    # Log odds that a span is a mention, by feature.
    weights: dict[str, float]
    # By key: how often chat uses the phrase in its ordinary sense. Each level is twice the last.
    chat_levels: dict[str, int]
    given_names: frozenset[str]
    # Words that English usually capitalises.
    proper_words: frozenset[str]


@cache
def trained_model() -> Model:
    return msgspec.json.decode(files(__package__).joinpath("model.json").read_bytes(), type=Model)
