"""A tokenizer from whatever a caller has."""

import copy
import os
from pathlib import Path
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.vocab.classes import TOKENIZER_CLASSES
from recwiz_tok.vocab.sources import read_json_object
from recwiz_tok.vocab.spm_convert import from_sentencepiece


def load_tokenizer(source: Any) -> Any:
    """A tokenizer that no one else holds, from an object, a SentencePiece model, a folder or a hub name."""
    import transformers

    if isinstance(source, transformers.PreTrainedTokenizerBase):
        return copy.deepcopy(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a transformers tokenizer or a path, not {type(source).__name__}")
    name = os.fspath(source)
    if "://" in name or os.path.isfile(name) or (name.endswith(".model") and not os.path.isdir(name)):
        return from_sentencepiece(name)
    config = Path(name, "tokenizer_config.json")
    own_class = (
        TOKENIZER_CLASSES.get(str(read_json_object(config).get("tokenizer_class"))) if config.is_file() else None
    )
    try:
        return (own_class or transformers.AutoTokenizer).from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load a tokenizer from {name}: {str(error).strip().splitlines()[0]}") from error
