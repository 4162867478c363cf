"""transformers' private names and unwritten rules.

`vocab.layered` subclasses `PythonBackend`, so it also fills in the underscored methods that such a subclass must have.
"""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers.tokenization_utils_base import BatchEncoding, PreTrainedTokenizerBase
from transformers.tokenization_utils_tokenizers import TokenizersBackend

# These expose the mutable `tokenizers` backend.
BACKEND_ATTRIBUTES = ("backend_tokenizer", "_tokenizer")
# What can change a call's result. transformers does not save these, or does not always load them again.
SETTINGS = (
    "padding_side", "truncation_side", "model_max_length", "model_input_names", "split_special_tokens",
    "clean_up_tokenization_spaces", "chat_template", "_pad_token_type_id",
)  # fmt: skip
# What AutoTokenizer and `pipeline` pass to `from_pretrained` for their own use.
LOADING_PLUMBING = (
    "_from_auto", "_commit_hash", "_from_pipeline", "use_fast", "config", "code_revision", "dtype", "device_map"
)  # fmt: skip
# Where AutoTokenizer does not know a class, it builds a plain tokenizer from any of these without a word.
SUFFICIENT_FILES = ("tokenizer.json", "tokenizer.model", "tiktoken.model", "tekken.json")
# With those, every file that a plain tokenizer may leave in a folder.
TOKENIZER_FILES = (
    *SUFFICIENT_FILES, "spiece.model", "sentencepiece.bpe.model", "vocab.json", "merges.txt", "vocab.txt",
    "added_tokens.json", "special_tokens_map.json", "chat_template.jinja",
)  # fmt: skip


class CompositeBase(PreTrainedTokenizerBase):
    """Turns the private calls that transformers makes on a tokenizer into public ones."""

    def _encode_plus(self, text: Any, text_pair: Any = None, **kwargs: Any) -> Any:
        return self.encode_plus(text, text_pair, **{name.removesuffix("_strategy"): v for name, v in kwargs.items()})

    def _decode(self, *args: Any, **kwargs: Any) -> str:
        return self.primary_for("decode")._decode(*args, **kwargs)


def encoding_of(data: dict[str, Any]) -> Any:
    # BatchEncoding's constructor would cost a tenth of a short call.
    encoding = BatchEncoding.__new__(BatchEncoding)
    encoding.__dict__ = {"data": data, "_encodings": None, "_n_sequences": None}
    return encoding


def backend_of(tokenizer: Any) -> Any:
    """Its `tokenizers` backend, or None."""
    return vars(tokenizer).get("_tokenizer")


def set_backend(tokenizer: Any, backend: Any) -> None:
    tokenizer._tokenizer = backend


def calls_only_its_backend(kind: type) -> bool:
    return (
        issubclass(kind, TokenizersBackend)
        and all(getattr(kind, name) is getattr(TokenizersBackend, name) for name in ("__call__", "_encode_plus"))
        and not hasattr(kind, "_switch_to_input_mode")
    )


def named_tokens(tokenizer: Any) -> list[Any]:
    """The values of `special_tokens_map`, which takes too long to build on every call."""
    return list(tokenizer._special_tokens_map.values())


def renamed_copy(tokenizer: Any, backend: Any, names: Mapping[str, str]) -> Any:
    """A shallow copy on a backend whose special tokens have these new names."""
    renamed = copy.copy(tokenizer)
    renamed._tokenizer = backend
    renamed._special_tokens_map = {role: names.get(t, t) for role, t in tokenizer.special_tokens_map.items()}
    return renamed


def save_plainly(tokenizer: Any, folder: Path, backend: Any = None) -> None:
    """Save it, perhaps with another backend, without its class's source code or the path that it came from."""
    tokenizer = copy.copy(tokenizer)
    tokenizer._auto_class = None
    local = ("name_or_path", "is_local", "local_files_only")
    tokenizer.init_kwargs = {key: value for key, value in tokenizer.init_kwargs.items() if key not in local}
    if backend is not None:
        tokenizer._tokenizer = backend
    tokenizer.save_pretrained(folder, save_jinja_files=False)


def generation_ranges(tokenizer: Any, messages: list[Any], options: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The characters that a chat template writes inside its `{% generation %}` blocks."""
    from transformers.utils.chat_template_utils import render_jinja_template

    template = tokenizer.get_chat_template(options.get("chat_template"), options.get("tools"))
    settings = {**tokenizer.special_tokens_map, **options, "chat_template": template}
    return render_jinja_template([messages], return_assistant_tokens_mask=True, **settings)[1][0]
