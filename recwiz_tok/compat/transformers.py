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
LOADING_PLUMBING = ("_from_auto", "_commit_hash", "_from_pipeline", "use_fast", "code_revision", "name_or_path")
# Options that people give to any tokenizer, and that a class with no use for them ignores.
USUAL_CLASS_OPTIONS = (
    "do_lower_case", "add_prefix_space", "legacy", "strip_accents", "keep_accents", "do_basic_tokenize", "from_slow",
    "trim_offsets", "use_default_system_prompt",
)  # fmt: skip
# Options of a model's `from_pretrained` and `save_pretrained`, which programs also hand to its tokenizer's.
MODEL_LOADING_OPTIONS = (
    "config", "dtype", "torch_dtype", "device_map", "max_memory", "offload_folder", "offload_buffers",
    "offload_state_dict", "low_cpu_mem_usage", "quantization_config", "load_in_4bit", "load_in_8bit",
    "attn_implementation", "experts_implementation", "use_kernels", "use_safetensors", "weights_only", "variant",
    "ignore_mismatched_sizes", "adapter_kwargs", "tp_plan", "use_cache", "resume_download",
)  # fmt: skip
MODEL_SAVING_OPTIONS = (
    "max_shard_size", "safe_serialization", "variant", "is_main_process", "state_dict", "save_function",
    "save_peft_format", "save_original_format",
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


def is_from_pipeline(options: Mapping[str, Any]) -> bool:
    return options.get("_from_pipeline") is not None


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


def add_named_tokens(tokenizer: Any, tokens: Mapping[str, Any]) -> None:
    """Special tokens with roles of the model's own, such as `image_token`."""
    tokenizer.add_tokens(list(tokens.values()), special_tokens=True)
    tokenizer._set_model_specific_special_tokens(dict(tokens))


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
