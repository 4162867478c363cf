"""Named tokens, and where GLM puts them above a text vocabulary."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from recwiz_tok.errors import InputError
from recwiz_tok.vocab.sources import MAX_TOKEN_ID


class CommandToken(NamedTuple):
    """A named token. Declared without an `id`, it takes the next one. `lstrip` takes in the space on its left."""

    name: str
    token: str
    id: int = -1
    lstrip: bool = False


class TokenTable:
    """Named tokens by name, text and id. Where several share a text or an id, the last declared is found."""

    def __init__(self, tokens: Iterable[CommandToken]) -> None:
        self.by_name = {token.name: token for token in tokens}
        self.by_token = {token.token: token for token in self}
        self.by_id = {token.id: token for token in self}

    def __iter__(self) -> Iterator[CommandToken]:
        return iter(self.by_name.values())

    @property
    def collisions(self) -> list[tuple[CommandToken, CommandToken]]:
        """Pairs with one id and different texts. The id decodes as the second."""
        return [(token, self.by_id[token.id]) for token in self if self.by_id[token.id].token != token.token]


TYPE_TOKENS = (CommandToken("str0", "<str0>", 0), CommandToken("str1", "<str1>", 1))


def glm_layout(
    n: int, block_symbols: bool, task_mask: bool, decoder_mask: bool, fixed: bool
) -> tuple[list[CommandToken], int]:
    """GLM's commands above `n` text tokens, and the vocabulary size that GLM counts."""
    commands = [
        CommandToken("pad", "<|endoftext|>", n),
        CommandToken("eos", "<|endoftext|>", n),
        CommandToken("sep", "[SEP]", n + 1),
        CommandToken("ENC", "[CLS]", n + 2),
        CommandToken("MASK", "[MASK]", n + 3, lstrip=True),
        CommandToken("unk", "[UNK]", n + 4),
    ]
    if not block_symbols:
        if task_mask or decoder_mask:
            raise InputError("the task mask and the decoder mask need the block symbols; add those too")
        return commands, n + 5
    commands += [CommandToken("sop", "<|startofpiece|>", n + 6), CommandToken("eop", "<|endofpiece|>", n + 7)]
    # The published checkpoints count the two block symbols but not the hole before them.
    free = n + 8 if fixed else n + 7
    masks = (["sMASK", "gMASK"] if fixed else ["gMASK", "sMASK"]) * task_mask + ["dBLOCK"] * decoder_mask
    commands += [CommandToken(name, f"[{name}]", id, name != "dBLOCK") for id, name in enumerate(masks, free)]
    return commands, free + len(masks)


def with_declared(commands: list[CommandToken], declared: Iterable[CommandToken], n: int) -> list[CommandToken]:
    """`commands` and then a user's own. A new name for a token that is already there shares its id."""
    names = {command.name for command in commands}
    by_token = {command.token: command for command in commands}
    ids = {command.id for command in commands}
    commands, free = list(commands), max(ids) + 1
    for command in declared:
        if not isinstance(command, CommandToken) or not command.name or not command.token.strip():
            raise InputError(f"a command is declared as CommandToken(name, token), not as {command!r}")
        if command.name in names:
            raise InputError(f"there is already a command named {command.name!r}")
        if same := by_token.get(command.token):
            if command.id not in (-1, same.id):
                raise InputError(f"{command.token} already has the id {same.id}")
            command = same._replace(name=command.name)
        elif command.id == -1:
            command = command._replace(id=free)
        elif command.id in ids or not n <= command.id <= MAX_TOKEN_ID:
            raise InputError(f"{command.name} cannot have the id {command.id}; the next free one is {free}")
        commands.append(command)
        names.add(command.name)
        ids.add(command.id)
        by_token[command.token], free = command, max(free, command.id + 1)
    return commands
