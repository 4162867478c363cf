"""DuRecDial."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.roles import ROLES
from recwiz_tok.errors import InputError
from recwiz_tok.readers.builder import Draft, DraftBuilder
from recwiz_tok.readers.layout import FileLayout, Sample
from recwiz_tok.readers.locate import locate


def detect(sample: Sample) -> FileLayout | None:
    return (
        FileLayout(read_durecdial, sample.options)
        if isinstance(sample.record, dict) and "goal_type_list" in sample.record
        else None
    )


class _DuRecDial(msgspec.Struct):
    conversation: list[str]
    goal_type_list: list[str]
    goal_topic_list: list[str]
    knowledge: list[Any] = []
    goal: str = ""
    situation: Any = None
    user_profile: Any = None


_GOAL_NUMBER = re.compile(r"\[\d+\]\s*")
_BOT_OPENS = ("greetings", "寒暄")
_RECOMMENDS = re.compile("recommend|推荐|play music|播放音乐|music on demand|音乐点播")


def read_durecdial(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Speakers alternate, and the assistant opens when the first goal is a greeting."""
    builder = DraftBuilder(layout.options)
    for record in records:
        row = msgspec.json.decode(record, type=_DuRecDial)
        columns = (row.conversation, row.goal_type_list, row.goal_topic_list, row.knowledge or row.conversation)
        if len(set(map(len, columns))) > 1:
            raise InputError("the lists of turns, goals, topics and knowledge differ in length")
        goals = [goal.replace(" ", "") if not goal.isascii() else goal.casefold() for goal in row.goal_type_list]
        opener = bool(goals) and goals[0].strip() in _BOT_OPENS
        items = {topic for topic, goal in zip(row.goal_topic_list, goals, strict=True) if _RECOMMENDS.search(goal)}
        for number, (text, goal, topic, knowledge) in enumerate(zip(*columns, strict=True)):
            text = text[mark.end() :] if (mark := _GOAL_NUMBER.match(text)) else text
            # A topic lasts for many turns, so only a turn that names it mentions it.
            labels = [(Entity(topic, item=topic in items), topic)] if topic.strip() and topic != goal else []
            labels = [label for label in labels if locate(text, [topic])[0][0] is not None]
            info = {"goal": [goal], "topic": [topic], "knowledge": [knowledge] if row.knowledge and knowledge else []}
            builder.say(ROLES[(number + opener) % 2], text, labels, info=info)
        builder.end(info={"goal": row.goal, "situation": row.situation, "user_profile": row.user_profile})
    return builder.draft()
