"""transformers' private names and unwritten rules.

`vocab.layered` subclasses `PythonBackend`, so it also fills in the underscored methods that such a subclass must have.
"""

import copy
import json
from collections.abc import Mapping
from functools import cached_property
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


class _NotInherited:
    """Hides a base class's attribute, so that `__getattr__` is asked for it."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        raise AttributeError


class CompositeBase(TokenizersBackend):
    """Turns the private calls that transformers makes on a tokenizer into public ones.

    Tools test for this base class before they ask for offsets or a backend. What it adds is left to the primary.
    """

    vocab_files_names = PreTrainedTokenizerBase.vocab_files_names

    def _encode_plus(self, text: Any, text_pair: Any = None, **kwargs: Any) -> Any:
        return self.encode_plus(text, text_pair, **{name.removesuffix("_strategy"): v for name, v in kwargs.items()})

    def _decode(self, *args: Any, **kwargs: Any) -> str:
        return self.primary_for("decode")._decode(*args, **kwargs)


for _name in vars(TokenizersBackend).keys() - dir(PreTrainedTokenizerBase):
    if not _name.startswith("__"):
        setattr(CompositeBase, _name, _NotInherited())


class LateEncoding(BatchEncoding):
    """Makes the `tokenizers` encodings, which `word_ids()` and its kin read, when one is first needed."""

    # A function that gives them, and its arguments.
    _source: tuple[Any, ...] | None = None

    @cached_property
    def _encodings(self) -> Any:
        return self._source and self._source[0](*self._source[1:])

    @cached_property
    def _n_sequences(self) -> int | None:
        return 1 if self._source else None

    @property
    def is_fast(self) -> bool:
        return self._source is not None or self._encodings is not None

    def align_like(self, other: Any) -> None:
        """Take the encodings of another result, without having them made."""
        for name in ("_source", "_encodings", "_n_sequences"):
            self.__dict__.pop(name, None)
            if name in getattr(other, "__dict__", ()):
                setattr(self, name, vars(other)[name])

    def __reduce__(self) -> tuple[Any, ...]:
        # Making them for a pickle would slow down every batch that a data loader's worker hands over.
        return BatchEncoding, (self.data, vars(self).get("_encodings"))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        other = copy.copy(self)
        other.data = copy.deepcopy(self.data, memo)
        return other


def late_encoding(data: dict[str, Any], source: tuple[Any, ...] | None) -> Any:
    encoding = LateEncoding.__new__(LateEncoding)
    encoding.__dict__ = {"data": data, "_source": source}
    return encoding


def changed_encoding(encoding: Any, **columns: Any) -> Any:
    """A `tokenizers` encoding with other `tokens` or `offsets`, which only its pickled form lets one set."""
    changed = type(encoding)()
    changed.__setstate__(json.dumps(json.loads(encoding.__getstate__()) | columns).encode())
    return changed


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


def plain_messages(conversation: Any) -> Any:
    """With dataclasses and pydantic models, such as the OpenAI client's messages, as dictionaries."""
    from transformers.utils.chat_template_utils import _message_objects_to_dicts

    return _message_objects_to_dicts(getattr(conversation, "messages", conversation))


def generation_ranges(tokenizer: Any, messages: list[Any], options: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The characters that a chat template writes inside its `{% generation %}` blocks."""
    from transformers.utils.chat_template_utils import render_jinja_template

    template = tokenizer.get_chat_template(options.get("chat_template"), options.get("tools"))
    settings = {**tokenizer.special_tokens_map, **options, "chat_template": template}
    return render_jinja_template([messages], return_assistant_tokens_mask=True, **settings)[1][0]
