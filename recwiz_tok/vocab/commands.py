"""GLM's command tokens, and a user's own, above any tokenizer."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from recwiz_tok.errors import InputError
from recwiz_tok.vocab.command_layout import CommandToken, glm_layout, with_declared
from recwiz_tok.vocab.loading import load_tokenizer

if TYPE_CHECKING:
    from recwiz_tok.vocab.command_tokenizer import CommandTokenizer


class CommandLayoutWarning(UserWarning):
    """The layout of the published GLM checkpoints gives a command a shared id, or one past their size."""


def with_command_tokens(
    tokenizer_or_path: Any,
    *,
    add_block_symbols: bool = False,
    add_task_mask: bool = False,
    add_decoder_mask: bool = False,
    fix_command_token: bool = True,
    extra_commands: Iterable[CommandToken] = (),
) -> CommandTokenizer:
    """A tokenizer with GLM's command tokens, and then `extra_commands`, above the ids of a text tokenizer.

    That is a transformers tokenizer, which is copied, a SentencePiece model file or URL, a folder or a hub name.
    `fix_command_token=False` gives the ids of the published GLM checkpoints, faults included.
    """
    from recwiz_tok.vocab.command_tokenizer import CommandTokenizer, count_ids

    text = load_tokenizer(tokenizer_or_path)
    if isinstance(text, CommandTokenizer):
        raise InputError("this tokenizer already has command tokens; start from its `text_tokenizer`")
    n = count_ids(text)
    commands, glm_size = glm_layout(n, add_block_symbols, add_task_mask, add_decoder_mask, fix_command_token)
    kept = {key: getattr(text, key) for key in ("model_max_length", "padding_side", "truncation_side", "chat_template")}
    tokenizer = CommandTokenizer(text, with_declared(commands, extra_commands, n), **kept)
    faults = [
        f"{hidden.name} and {shown.name} share the id {shown.id}, which decodes as {shown.token}"
        for hidden, shown in tokenizer.commands.collisions
    ] + [
        f"{command.name} has the id {command.id}, outside GLM's size of {glm_size}; this tokenizer has {len(tokenizer)}"
        for command in commands
        if command.id >= glm_size
    ]
    for fault in faults:
        warnings.warn(fault, CommandLayoutWarning, stacklevel=2)
    return tokenizer
