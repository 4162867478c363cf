"""The JSON forms of INSPIRED, OpenDialKG and DuRecDial, and CRSLab's form of any corpus."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from recwiz_tok.data.corpus import ROLES
from recwiz_tok.data.entity_refs import Entity
from recwiz_tok.data.names import one_spaced
from recwiz_tok.errors import InputError
from recwiz_tok.readers.builder import Draft, DraftBuilder, FileLayout, labels_of
from recwiz_tok.readers.locate import locate

_Names = list[str | None]


def inspired_text(text: str) -> str:
    return one_spaced(text.replace("QUOTATION_MARK", '"'))


class _UnicrsTurn(msgspec.Struct):
    role: str
    text: str
    entity_link: list[str] = []
    entity_name: list[str] = []
    movie_link: list[str] = []
    movie_name: list[str] = []
    movie: _Names = []


def read_unicrs_inspired(records: Sequence[bytes], layout: FileLayout) -> Draft:
    builder = DraftBuilder(layout.options)
    for record in records:
        for turn in msgspec.json.decode(record, type=list[_UnicrsTurn]):
            if (len(turn.movie_link), len(turn.entity_link)) != (len(turn.movie_name), len(turn.entity_name)):
                raise InputError("a turn's lists of links and of names differ in length")
            labels = list(zip(map(Entity.named, turn.movie_link), turn.movie_name, strict=True))
            films = set(turn.movie_link)
            others = zip(turn.entity_link, turn.entity_name, strict=True)
            labels += [(Entity.named(uri, item=False), words) for uri, words in others if uri not in films]
            builder.say(turn.role, inspired_text(turn.text), labels, info={"movie": turn.movie})
        builder.end()
    return builder.draft()


class _IevalmTurn(msgspec.Struct):
    role: str
    text: str
    item: _Names = []
    entity: _Names = []


def read_ievalm_opendialkg(records: Sequence[bytes], layout: FileLayout) -> Draft:
    builder = DraftBuilder(layout.options)
    for record in records:
        for turn in msgspec.json.decode(record, type=list[_IevalmTurn]):
            builder.say(turn.role, turn.text, labels_of(turn.item, turn.entity))
        builder.end()
    return builder.draft()


class _Walk(msgspec.Struct):
    path: tuple[float, list[tuple[str, str, str]], str] | None = None


class _Action(msgspec.Struct):
    sender: str
    message: str | None = None
    metadata: _Walk | None = None


def read_opendialkg(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """A walk on the graph belongs to the message after it, which mentions the entities on the walk."""
    builder = DraftBuilder(layout.options)
    for record in records:
        row = msgspec.json.decode(record, type=dict[str, Any])
        path: list[list[str]] = []
        for action in msgspec.convert(_unquoted(row.pop(layout.keys["messages"], None)), list[_Action]):
            if action.message is not None:
                names = dict.fromkeys(name for head, _, tail in path for name in (head, tail))
                builder.say(action.sender, action.message, labels_of(names), info={"path": path})
                path = []
            elif action.metadata and action.metadata.path:
                path += map(list, action.metadata.path[1])
            else:
                builder.notes["actions that are not walks on the graph"] += 1
        if path:
            builder.notes["walks with no message after them"] += 1
        builder.end(info={key: _unquoted(value) for key, value in row.items()})
    return builder.draft()


def _unquoted(cell: Any) -> Any:
    return msgspec.json.decode(cell) if isinstance(cell, str) and cell.startswith(("[", "{")) else cell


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


class _CrslabTurn(msgspec.Struct):
    role: str
    text: list[str] | str
    movies: _Names = []
    item: _Names | str | None = None
    movie: _Names = []
    entity: _Names = []
    word: list[str] = []
    target: list[Any] = []


class _Crslab(msgspec.Struct):
    dialog: list[_CrslabTurn] | None = None
    messages: list[_CrslabTurn] | None = None
    conv_id: int | str | None = None
    dialog_id: int | str | None = None


_PLACEHOLDER = re.compile(r"@\d+")


def read_crslab(records: Sequence[bytes], layout: FileLayout) -> Draft:
    """Tokens are joined by spaces. `@id` tokens become titles when a turn has one for each of its items."""
    builder = DraftBuilder(layout.options)
    for record in records:
        row = msgspec.json.decode(record, type=_Crslab, strict=False)
        if (turns := row.messages if row.dialog is None else row.dialog) is None:
            raise InputError("the record has no 'dialog'")
        for turn in turns:
            items = [*turn.movies, *turn.movie, *([turn.item] if isinstance(turn.item, str) else turn.item or ())]
            text = turn.text if isinstance(turn.text, str) else " ".join(turn.text)
            titles = [entity.name for entity, _ in labels_of(items)]
            if len(prose := _PLACEHOLDER.split(text)) == len(titles) + 1:
                text = "".join(piece + title for piece, title in zip(prose, [*titles, ""], strict=True))
            builder.say(turn.role, text, labels_of(items, turn.entity), info={"word": turn.word, "goal": turn.target})
        builder.end(row.dialog_id if row.conv_id is None else row.conv_id)
    return builder.draft()
