"""Building a draft one message at a time."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from recwiz_tok.caches import Memo
from recwiz_tok.data.catalog import Catalog
from recwiz_tok.data.corpus import Corpus, merged_info
from recwiz_tok.data.dialogue import Dialogue, Mention, Turn
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.feedback import KINDS, SHOWN
from recwiz_tok.data.messages import REASONING_KEYS, Message, content_text, thought_and_speech
from recwiz_tok.data.roles import ROLES
from recwiz_tok.errors import InputError
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.locate import LabelSpan, locate
from recwiz_tok.readers.log_facts import items_in_result
from recwiz_tok.readers.log_record import Facts, joined_prompts
from recwiz_tok.readers.options import ReadOptions

# A list of labels as public files have it, nulls included.
Names = list[str | None]


class RowError(InputError):
    """A fault on one line of a record that has many."""

    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


def role_of(speaker: object, roles: Mapping[str, str]) -> str:
    if (role := roles.get(str(speaker).strip().casefold())) is None:
        raise InputError(
            f"the speaker {str(speaker)[:40]!r} is neither a known user nor assistant name; "
            "say which with --user-role or --assistant-role (user_roles=, assistant_roles=)"
        )
    return role


@dataclass(slots=True)
class _Said:
    """One message. `logged` is None if the text is all of it."""

    role: str
    text: str
    mentions: list[Mention]
    info: dict[str, Any]
    logged: Message | None = None
    # Kinds and items.
    feedback: Sequence[tuple[int, Entity]] = ()
    lists_shown: bool = False


class DraftBuilder:
    """Collects dialogues one message at a time: call `say` or `log` for each, then `end`."""

    def __init__(self, options: ReadOptions) -> None:
        self.notes: Counter[str] = Counter()
        self.roles = options.roles
        self._role_of = Memo(partial(role_of, roles=self.roles))
        self._places: dict[Entity, int] = {}
        self._said: list[_Said] = []
        self._dialogues: list[Dialogue] = []

    def say(
        self,
        speaker: object,
        text: str,
        labels: Iterable[tuple[Entity, str]] = (),
        placed: Sequence[tuple[LabelSpan, Entity]] = (),
        info: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        """`labels` are entities with the words to look for; `placed` are those whose spans are known."""
        mentions = [Mention(*span, self._place(entity)) for span, entity in placed] if placed else []
        if labels and (labels := list(labels)):
            spans = locate(text, [words for _, words in labels], [span for span, _ in placed])
            mentions += [Mention(*span, self._place(label[0])) for span, label in zip(spans, labels, strict=True)]
        role, info = self._role_of[str(speaker)], dict(filter(itemgetter(1), info.items())) if info else {}
        said = _Said(role, text, mentions, info)
        self._said.append(
            said if role in ROLES else _Said(role, "", _unplaced(mentions), info, {"role": role, "content": text})
        )

    def log(
        self,
        message: Message,
        placed: Sequence[tuple[LabelSpan, Entity, float | None]] = (),
        info: Mapping[str, Sequence[Any]] | None = None,
        others: Mapping[str, Any] | None = None,
        *,
        joins: bool = False,
    ) -> None:
        """Add an OpenAI-style message, its mentions with their confidences, and its other keys, which go to `info`.

        With `joins`, a call is part of the assistant's message before it.
        """
        role, text = message["role"], thought_and_speech(message)[1]
        mentions = [Mention(*span, self._place(e), 1.0 if sure is None else sure) for span, e, sure in placed]
        info = {key: list(values) for key, values in (info or {}).items()}
        for key, value in (others or {}).items():
            info.setdefault(key, []).append(value)
        last = self._said[-1].logged if self._said and role == self._said[-1].role == "assistant" else None
        if last and last.keys() == {"role", "content", REASONING_KEYS[0]} and last["content"] is None:
            # Reasoning that was logged apart belongs to the message that it led to.
            before = self._said.pop()
            reasoning = "\n".join(filter(None, (last[REASONING_KEYS[0]], message.get(REASONING_KEYS[0]))))
            message, info = message | {REASONING_KEYS[0]: reasoning}, merged_info([before.info, info]) or {}
        elif last and joins and "tool_calls" in last and "tool_calls" in message:
            last["tool_calls"] += message["tool_calls"]
            self._said[-1].info = merged_info([self._said[-1].info, info]) or {}
            return
        is_plain = role in ROLES and message == {"role": role, "content": text}
        mentions = mentions if role in ROLES else _unplaced(mentions)
        self._said.append(_Said(role, text, mentions, info, None if is_plain else message))

    def add_feedback(self, kind: int, items: Iterable[Entity], *, replaces_results: bool = False) -> None:
        """To the last message. With `replaces_results`, its turn's tool results are not searched for items."""
        if self._said:
            self._said[-1].feedback = [*self._said[-1].feedback, *((kind, item) for item in items)]
            self._said[-1].lists_shown |= replaces_results

    def _place(self, entity: Entity) -> int:
        return self._places.setdefault(entity, len(self._places))

    def end(self, dialogue_id: object = None, info: Mapping[str, Any] | None = None) -> None:
        self.end_with(Facts(None if dialogue_id is None else str(dialogue_id), info=dict(info) if info else None))

    def end_with(self, facts: Facts) -> None:
        said, self._said = self._said, []
        lead = next((place for place, message in enumerate(said) if message.role != "system"), len(said))
        for message in said[:lead]:
            logged, info = message.logged or {}, facts.info or {}
            rest = {key: [value] for key, value in logged.items() if key != "role" and value != content_text(logged)}
            if more := merged_info([info.get("system_message"), rest, message.info]):
                facts = facts._replace(info=info | {"system_message": more})
            facts = facts._replace(system_prompt=joined_prompts(facts.system_prompt, content_text(logged)))
        self._dialogues.append(Dialogue(self._turns(said[lead:]), *facts))

    def _turns(self, said: list[_Said]) -> list[Turn]:
        """A `Turn` for each message, under the role of the turn that it is part of."""
        if not any(message.logged or message.feedback for message in said):
            return [Turn(message.role, message.text, message.mentions, message.info or None) for message in said]
        turns = []
        for host, group in groupby(zip(_hosts([message.role for message in said]), said, strict=True), itemgetter(0)):
            messages = [message for _, message in group]
            searches = not any(message.lists_shown for message in messages)
            for message in messages:
                logged, feedback = message.logged, list(message.feedback)
                if searches and logged and message.role == "tool":
                    feedback += [(SHOWN, item) for item in items_in_result(logged["content"])]
                turn = Turn(
                    host, message.text, message.mentions, message.info or None, logged=[logged] if logged else None
                )
                if feedback:
                    ids: dict[str, Any] = {
                        name: [self._place(item) for kind, item in feedback if KINDS[kind] == name] for name in KINDS
                    }
                    turn = turn._replace(**ids)
                turns.append(turn)
        return turns

    def draft(self) -> Draft:
        corpus = Corpus.from_dialogues(self._dialogues, Catalog(entity.label for entity in self._places))
        return Draft(replace(corpus, notes=self.notes), list(self._places))


def _unplaced(mentions: list[Mention]) -> list[Mention]:
    return [mention._replace(start=None, end=None) for mention in mentions]


def _hosts(roles: list[str]) -> list[str]:
    """Whose turn each message is in. A result is the assistant's; a system message beside the user's is theirs."""
    hosts = ["assistant" if role == "tool" else role for role in roles]
    if "system" not in hosts:
        return hosts
    if "assistant" not in hosts:
        raise InputError(
            "a 'system' message answers the user; if that is the assistant, "
            "say so with --assistant-role system (assistant_roles=)"
        )
    runs = [(role, len(list(run))) for role, run in groupby(hosts)]
    beside = [[role for role, _ in runs[max(at - 1, 0) : at + 2]] for at in range(len(runs))]
    own = [
        role if role != "system" else "user" if "user" in near else "assistant"
        for (role, _), near in zip(runs, beside, strict=True)
    ]
    return [role for role, (_, length) in zip(own, runs, strict=True) for _ in range(length)]


def labels_of(items: Iterable[str | None], entities: Iterable[str | None] = ()) -> list[tuple[Entity, str]]:
    """Names or URIs as labels. Sources list an item among the entities too; it is one mention."""
    item_names = [name for name in items if name and name.strip()]
    listed = set(item_names)
    found = [Entity.named(name) for name in item_names]
    found += [Entity.named(name, item=False) for name in entities if name and name.strip() and name not in listed]
    return [(entity, entity.name) for entity in found]
