"""Who speaks: the names that files give to speakers, and the prefixes of tagged turns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

ROLES = ("user", "assistant")
USER, ASSISTANT = range(2)

_NAMES = {
    "user": ("user", "seeker", "customer", "human", "client", "initiator", "usr"),
    "assistant": ("assistant", "recommender", "agent", "gpt", "bot", "chatbot", "model", "ai", "respondent"),
    "system": ("system", "developer"),
    "tool": ("tool", "function", "function_call", "observation"),
}
ROLE_OF_NAME = {name: role for role, names in _NAMES.items() for name in names}
_PREFIX = re.compile(r"\s*(?:<bos>\s*)?([^\s:<][^:<\n]{0,39}):[ \t]*")


def prefix_roles(role_of_name: Mapping[str, str]) -> dict[str, int]:
    """The names that may open a tagged turn. There, "System:" is the assistant."""
    return {"system": ASSISTANT} | {name: ROLES.index(role) for name, role in role_of_name.items() if role in ROLES}


_USUAL = prefix_roles(ROLE_OF_NAME)


def split_prefix(turn: str, roles: Mapping[str, int] = _USUAL) -> tuple[int | None, str]:
    """The speaker that a tagged turn names, if any, and the rest of it."""
    if (match := _PREFIX.match(turn)) and (role := roles.get(match[1].strip().casefold())) is not None:
        return role, turn[match.end() :]
    return None, turn


def speakers(named: Iterable[int | None]) -> list[int]:
    """Who speaks each turn: the one that it names, else whoever did not speak last. The user opens."""
    role = ASSISTANT
    return [role := (1 - role if name is None else name) for name in named]


def roles_of(turns: Iterable[str]) -> list[int]:
    return speakers(split_prefix(turn)[0] for turn in turns)


def merged_turns(turns: Sequence[str]) -> list[tuple[int, str]]:
    """Tagged turns without their prefixes, and with each speaker's run joined as a corpus joins it."""
    split = list(map(split_prefix, turns))
    spoken = zip(speakers(map(itemgetter(0), split)), map(itemgetter(1), split), strict=True)
    return [(role, " ".join(filter(None, map(itemgetter(1), run)))) for role, run in groupby(spoken, itemgetter(0))]
