"""Options of `from_pretrained` that belong to the wrapped tokenizers' own classes, such as `add_prefix_space`."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from recwiz_tok.compat import transformers as compat
from recwiz_tok.errors import InputError
from recwiz_tok.hf.python_parts import COMPONENTS, python_parts
from recwiz_tok.hf.wrapped import constructor_parameters, is_composite, wrapped_in
from recwiz_tok.hf.wrapped_files import write_files

_UNSET = object()
# For the primary alone. Set as attributes, they would replace the frame of a class that ignores them, such as BERT's.
FRAME_OPTIONS = ("add_bos_token", "add_eos_token")


def _plain(tokenizers: Sequence[Any]) -> Iterator[Any]:
    for tokenizer in tokenizers:
        yield from _plain(wrapped_in(tokenizer)) if is_composite(tokenizer) else [tokenizer]


def option_names(tokenizers: Sequence[Any]) -> set[str]:
    own = (name for tokenizer in _plain(tokenizers) for name in constructor_parameters(type(tokenizer)))
    return {*compat.USUAL_CLASS_OPTIONS, *FRAME_OPTIONS, *own}


def apply_options(composite: Any, options: Mapping[str, Any]) -> None:
    """Each wrapped tokenizer changes as its own `from_pretrained` would change it, and in no other way."""
    for tokenizer in wrapped_in(composite) if options else ():
        taken = {name: options[name] for name in options.keys() & option_names([tokenizer])}
        if is_composite(tokenizer):
            apply_options(tokenizer, taken)
        elif any(value != tokenizer.init_kwargs.get(name, _UNSET) for name, value in taken.items()):
            _apply(tokenizer, taken)
        options = {name: value for name, value in options.items() if name not in FRAME_OPTIONS}
    composite.recwiz_state.changed()


def _apply(tokenizer: Any, options: dict[str, Any]) -> None:
    # Loading it anew would lose what was changed by hand. So it is loaded with and without them, to see what they do.
    what = f"{', '.join(f'{name}=' for name in sorted(options))} cannot be applied to {type(tokenizer).__name__}"
    if in_python := python_parts(tokenizer):
        raise InputError(f"{what}, whose {in_python[0]} is written in Python")
    with tempfile.TemporaryDirectory() as scratch:
        write_files(tokenizer, Path(scratch))
        without, changed = (type(tokenizer).from_pretrained(scratch, **given) for given in ({}, options))
    if without.get_vocab() != changed.get_vocab():
        raise InputError(f"{what}: its tokens would get other ids")
    if (backend := compat.backend_of(tokenizer)) is not None:
        own, old, new = (json.loads(b.to_str()) for b in (backend, *map(compat.backend_of, (without, changed))))
        for part in (part for part in (*COMPONENTS, "model") if old[part] != new[part]):
            if own[part] not in (old[part], new[part]):
                raise InputError(f"{what}: that would replace its {part}, which was changed by hand")
            own[part] = new[part]
        backend = Tokenizer.from_str(json.dumps(own))
    vars(tokenizer).update(
        {name: value for name, value in vars(changed).items() if value != vars(without).get(name, _UNSET)},
        init_kwargs=tokenizer.init_kwargs | options,
    )
    if backend is not None:
        compat.set_backend(tokenizer, backend)
