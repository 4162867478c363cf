"""What a log says of a whole dialogue: its id, system prompt, tools, user and time."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.messages import content_text
from recwiz_tok.data.roles import USER
from recwiz_tok.readers.log_facts import as_user
from recwiz_tok.readers.log_spellings import tool_definitions
from recwiz_tok.readers.options import ReadOptions, usual_keys
from recwiz_tok.readers.times import as_time

_ID = str | int


class Facts(NamedTuple):
    """In the order of a `Dialogue`'s fields."""

    id: str | None = None
    system_prompt: str | None = None
    info: dict[str, Any] | None = None
    user: str | None = None
    time: datetime | None = None
    tools: list[dict[str, Any]] | None = None


def joined_prompts(*prompts: str | None) -> str | None:
    given = [prompt for prompt in prompts if prompt is not None]
    return "\n\n".join(filter(None, dict.fromkeys(given))) if given else None


@lru_cache(16)
def _key_finder(options: ReadOptions) -> Callable[[tuple[str, ...]], dict[str, str]]:
    # A column that gives the order of turns, or the dialogue's id, may still be a time or a user.
    own = ReadOptions(user_column=options.user_column, time_column=options.time_column)
    return lru_cache(256)(partial(usual_keys, options=own))


class FactReader:
    """For one block of records. Call `of_record` for each, then `finished`, which adds what was counted."""

    def __init__(self, options: ReadOptions) -> None:
        self._keys, self._notes = _key_finder(options), Counter[str]()

    def is_fact(self, key: str) -> bool:
        return bool(self._keys((key,)).keys() & {"user", "time"})

    def of_record(self, dialogue_id: Any, rest: dict[str, Any]) -> Facts:
        """`rest` has a record's keys other than its id and its messages. Those with no job go to `info`."""
        dialogue_id = None if dialogue_id is None else str(msgspec.convert(dialogue_id, _ID))
        info = rest.pop("info") if isinstance(rest.get("info"), dict) else {}
        if not rest:
            return Facts(dialogue_id, None, info or None)
        prompts = [rest.pop(key) for key in ("system_prompt", "system") if isinstance(rest.get(key), str | list)]
        prompt = joined_prompts(*(content_text({"content": own}) for own in prompts)) if prompts else None
        tools = tool_definitions(rest.pop("tools", None) or rest.pop("functions", None))
        user, time = self._take(rest, "user", as_user), self._take(rest, "time", partial(as_time, notes=self._notes))
        if info and (clashes := info.keys() & rest.keys()):
            apart = {key: info.pop(key) for key in sorted(clashes)}
            info["info"] = apart
        return Facts(dialogue_id, prompt, info | rest or None, user, time, tools)

    def _take(self, rest: dict[str, Any], job: str, convert: Callable[[Any], Any]) -> Any:
        if (key := self._keys(tuple(rest)).get(job)) and (value := convert(rest[key])):
            if not isinstance(rest[key], dict):
                del rest[key]
            return value
        # Exports often keep these one level down.
        inner = rest.get("metadata")
        return self._take(dict(inner), job, convert) if isinstance(inner, dict) else None

    def finished(self, corpus: Corpus) -> Corpus:
        """Where a record has no user or time, it gets the first that its messages or rows give."""
        infos, roles = corpus.turn_info, corpus.roles.tolist()
        users, times, found = (
            list(corpus.users),
            list(corpus.times),
            self._keys(tuple(set().union(*filter(None, infos)))),
        )
        for row, turns in enumerate(pairwise(corpus.turn_offsets.tolist()) if found.keys() & {"user", "time"} else ()):
            if users[row] is None and "user" in found:
                users[row] = self._first(
                    (infos[turn] for turn in range(*turns) if roles[turn] == USER), "user", as_user
                )
            if times[row] is None and "time" in found:
                times[row] = self._first(infos[slice(*turns)], "time", partial(as_time, notes=self._notes))
        return replace(corpus, users=users, times=times, notes=corpus.notes + self._notes)

    def _first(self, infos: Any, job: str, convert: Callable[[Any], Any]) -> Any:
        values = (value for info in filter(None, infos) for value in info.get(self._keys(tuple(info)).get(job), ()))
        return None if (value := next(values, None)) is None else convert(value)
