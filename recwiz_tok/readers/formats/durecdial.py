"""DuRecDial. Version 2 has a goal and a topic for each turn; version 1 describes all its goals in one string."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.names import one_spaced
from recwiz_tok.data.roles import ROLES
from recwiz_tok.errors import InputError
from recwiz_tok.readers.builder import DraftBuilder
from recwiz_tok.readers.draft import Draft
from recwiz_tok.readers.layout import FileLayout, Sample
from recwiz_tok.readers.locate import LabelSpan, locate

_GOAL_NUMBER = re.compile(r"\[\s*(\d+)\s*\]\s*")
_BOT_OPENS = ("greetings", "寒暄")
_RECOMMENDS = re.compile("recommend|推荐|play music|播放音乐|music on demand|音乐点播")
_QUOTED = re.compile("『([^『』]*)』")
# In a goal's description, what follows "the user" is what the user will say, not what the bot offers.
_OFFER = re.compile("Bot.*?(?=User|$)|点播『[^『』]*』")


def detect(sample: Sample) -> FileLayout | None:
    record = sample.record if isinstance(sample.record, dict) else {}
    if "goal_type_list" in record:
        return FileLayout(read_version_2, sample.options)
    has_goals = isinstance(record.get("goal"), str) and _GOAL_NUMBER.match(record["goal"].lstrip())
    return FileLayout(read_version_1, sample.options) if has_goals and "conversation" in record else None


class _Version1(msgspec.Struct, kw_only=True):
    conversation: list[str]
    knowledge: list[Any] = []
    goal: str = ""
    situation: Any = None
    user_profile: Any = None

    @property
    def info(self) -> dict[str, Any]:
        return {"goal": self.goal, "situation": self.situation, "user_profile": self.user_profile}


class _Version2(_Version1):
    goal_type_list: list[str]
    goal_topic_list: list[str]


def _numbered(text: str) -> tuple[str | None, str]:
    """The number of the goal that a text opens, if any, and the rest of it."""
    return (mark[1], text[mark.end() :]) if (mark := _GOAL_NUMBER.match(text)) else (None, text)


def _unspaced(text: str) -> str:
    return "".join(text.split())


def read_version_2(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Speakers alternate, and the assistant opens when the first goal is a greeting."""
    builder = DraftBuilder(layout.options)
    for record in records:
        row = msgspec.json.decode(record, type=_Version2)
        columns = (row.conversation, row.goal_type_list, row.goal_topic_list, row.knowledge or row.conversation)
        if len(set(map(len, columns))) > 1:
            raise InputError("the lists of turns, goals, topics and knowledge differ in length")
        goals = [_unspaced(goal) if not goal.isascii() else goal.casefold() for goal in row.goal_type_list]
        opener = bool(goals) and goals[0].strip() in _BOT_OPENS
        items = {topic for topic, goal in zip(row.goal_topic_list, goals, strict=True) if _RECOMMENDS.search(goal)}
        for number, (text, goal, topic, knowledge) in enumerate(zip(*columns, strict=True)):
            text = _numbered(text)[1]
            # A topic lasts for many turns, so only a turn that names it mentions it.
            labels = [(Entity(topic, item=topic in items), topic)] if topic.strip() and topic != goal else []
            labels = [label for label in labels if locate(text, [topic])[0][0] is not None]
            info = {"goal": [goal], "topic": [topic], "knowledge": [knowledge] if row.knowledge and knowledge else []}
            builder.say(ROLES[(number + opener) % 2], text, labels, info=info)
        builder.end(info=row.info)
    return builder.draft()


def read_version_1(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """The first goal says who opens. A goal's topics are the names that it quotes and the knowledge has facts on."""
    builder = DraftBuilder(layout.options)
    for record in records:
        row = msgspec.json.decode(record, type=_Version1)
        goals = dict(_numbered(goal.strip()) for goal in row.goal.split("-->"))
        first = _unspaced(next(iter(goals.values())))
        opener = re.search("(Bot|User)主动", first)
        bot_opens = opener[1] == "Bot" if opener else first.startswith(_BOT_OPENS)
        subjects = [fact[0] for fact in row.knowledge if isinstance(fact, list) and fact and isinstance(fact[0], str)]
        names = {_unspaced(subject): one_spaced(subject) for subject in subjects}
        items = {name for goal in goals.values() for name in _offered(goal, names)}
        names = {_unspaced(name): name for name in items} | names
        goal = ""
        for number, text in enumerate(row.conversation):
            key, text = _numbered(text)
            goal = goals.get(key, goal) if key else goal
            topics = [names[name] for name in dict.fromkeys(_QUOTED.findall(_unspaced(goal))) if name in names]
            placed = [(span, Entity(name, item=name in items)) for span, name in _found(text, topics)]
            info = {"goal": [goal.partition("(")[0].strip()], "topic": topics}
            builder.say(ROLES[(number + bot_opens) % 2], text, placed=placed, info=info)
        builder.end(info=row.info | {"knowledge": row.knowledge})
    return builder.draft()


def _offered(goal: str, names: dict[str, str]) -> Iterator[str]:
    """The items that a goal recommends or plays. For news, the names that it quotes are only the news's subjects."""
    kind, _, description = _unspaced(goal).partition("(")
    if _RECOMMENDS.search(kind) and "新闻" not in kind:
        spelled = {_unspaced(name): one_spaced(name) for name in _QUOTED.findall(goal)} | names
        for offer in _OFFER.findall(description):
            yield from (spelled[name] for name in _QUOTED.findall(offer) if name)


def _found(text: str, names: list[str]) -> Iterator[tuple[LabelSpan, str]]:
    """The names in a text, wherever the word splitter put spaces in either. Longer names choose first."""
    taken: list[tuple[int, int]] = []
    for name in sorted(filter(None, names), key=len, reverse=True):
        letters = r"\s*".join(map(re.escape, _unspaced(name)))
        for match in re.finditer(f"(?<![a-z0-9]){letters}(?![a-z0-9])", text, re.IGNORECASE):
            if not any(start < match.end() and match.start() < end for start, end in taken):
                taken.append(match.span())
                yield match.span(), name
                break
