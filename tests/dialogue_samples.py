"""One small model-written dialogue in each format that the readers know."""

import csv
import io
import json

UP, PIXAR = "<http://dbpedia.org/resource/Up_(2009_film)>", "<http://dbpedia.org/resource/Pixar>"


def jsonl(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def delimited(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return text.getvalue()


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def said(corpus):
    """Each dialogue as (role, text, [(words, entity name)]) for each turn; the words are None with no span."""

    def mention(turn, m):
        return None if m.start is None else turn.text[m.start : m.end], corpus.catalog.name(m.entity_id)

    return [[(t.role, t.text, [mention(t, m) for m in t.mentions]) for t in d.turns] for d in corpus]


def redial(films, *messages, **more):
    """`messages` are (worker, text) or (worker, text, annotations); worker 1 is the user."""
    return {
        "movieMentions": films,
        "messages": [{"senderWorkerId": m[0], "text": m[1], **(m[2] if m[2:] else {})} for m in messages],
        "conversationId": "1",
        "initiatorWorkerId": 1,
        "respondentWorkerId": 2,
        "initiatorQuestions": [],
        "respondentQuestions": [],
    } | more


def chat(*texts, **more):
    roles = ("user", "assistant")
    messages = [{"role": roles[i % 2], **(t if isinstance(t, dict) else {"content": t})} for i, t in enumerate(texts)]
    return {"messages": messages} | more


ROWS = [
    ["dialogue_id", "turn", "speaker", "text", "items"],
    ["007", "1", "user", "I liked Amélie, a lot", "Amélie"],
    ["007", "2", "assistant", 'Try "1917"\nor NA', "1917; NA"],
    ["007", "10", "user", "None", ""],
    ["7", "1", "user", "null", "null"],
    ["7", "2", "assistant", "See up", "Up (2009)|Coco"],
]
ROWS_SAY = [
    [
        ("user", "I liked Amélie, a lot", [("Amélie", "Amélie")]),
        ("assistant", 'Try "1917"\nor NA', [("1917", "1917"), ("NA", "NA")]),
        ("user", "None", []),
    ],
    [("user", "null", [("null", "null")]), ("assistant", "See up", [("up", "Up (2009)"), (None, "Coco")])],
]
_WALK = {"path": [0.5, [["Up", "made_by", "Pixar"]], "Up was made by Pixar"]}
_ACTIONS = [
    {"type": "chat", "sender": "user", "message": "Who made it?"},
    {"type": "action", "sender": "assistant", "action_id": "kgwalk/choose_path", "metadata": _WALK},
    {"type": "chat", "sender": "assistant", "message": "It is by pixar"},
]
_NO_LINKS = {"entity_link": [], "entity_name": [], "movie_link": [], "movie_name": [], "movie": []}
_LINKS = {"entity_link": [PIXAR], "entity_name": ["pixar"], "movie_link": [UP], "movie_name": ["Up"], "movie": []}
_HI = ("user", "hi", [])
_TRY = ("assistant", "Try Up (2009)", [("Up (2009)", "Up (2009)")])

# By file name: the format, the content, and the one dialogue that it holds.
SAMPLES = {
    "redial.jsonl": ("redial", jsonl(redial({"5": "Up  (2009)"}, (1, "hi"), (2, "Try"), (2, " @5"))), [_HI, _TRY]),
    "hub.jsonl": (
        "redial",
        jsonl(redial([{"movieId": "5", "movieName": "Up (2009)"}], (1, "hi"), (2, "Try @5"), conversationId=1)),
        [_HI, _TRY],
    ),
    "ievalm_redial.jsonl": (
        "redial",
        jsonl(redial({"5": "Up (2009)"}, (1, "A Drama?", {"entity": ["drama", "war"]}), (2, "Try @5", {"entity": []}))),
        [("user", "A Drama?", [("Drama", "drama"), (None, "war")]), _TRY],
    ),
    "unicrs_redial.jsonl": (
        "redial",
        jsonl(
            redial(
                {"5": "Up (2009)"},
                (1, "the studio", {"entity": [PIXAR], "entity_name": ["studio"]}),
                (2, "Try @5", {"entity": [], "movie": [UP], "movie_name": ["Up (2009)"]}),
            )
        ),
        [("user", "the studio", [("studio", "Pixar")]), _TRY],
    ),
    "inspired.tsv": (
        "inspired",
        "dialog_id\tutt_id\tspeaker\tturn_id\ttext\tmovies\tgenres\tmovie_dict\texpert_label\n"
        "a\t1\tSEEKER\t1\tA comedy\t\tcomedy\t{\t\n"
        "a\t2\tRECOMMENDER\t1\tTry QUOTATION_MARKupQUOTATION_MARK\tUp (2009)\t\t{}\tencouragement\n",
        [("user", "A comedy", [("comedy", "comedy")]), ("assistant", 'Try "up"', [("up", "Up (2009)")])],
    ),
    "unicrs_inspired.jsonl": (
        "inspired",
        jsonl([{"role": "SEEKER", "text": "hi"} | _NO_LINKS, {"role": "RECOMMENDER", "text": "Up by Pixar"} | _LINKS]),
        [_HI, ("assistant", "Up by Pixar", [("Up", "Up (2009 film)"), ("Pixar", "Pixar")])],
    ),
    "opendialkg.csv": (
        "opendialkg",
        delimited([["Messages", "User Rating"], [json.dumps(_ACTIONS), '{"dialog_rating": "5"}']]),
        [("user", "Who made it?", []), ("assistant", "It is by pixar", [("pixar", "Pixar"), (None, "Up")])],
    ),
    "ievalm_opendialkg.jsonl": (
        "opendialkg",
        jsonl([{"role": "user", "text": "dune by herbert", "entity": ["Dune", "Herbert"], "item": ["Dune"]}]),
        [("user", "dune by herbert", [("dune", "Dune"), ("herbert", "Herbert")])],
    ),
    "durecdial.txt": (
        "durecdial",
        jsonl(
            {
                "conversation": ["[1] 你好", "你好", "[2] 推荐你看英雄吧"],
                "goal_type_list": ["寒暄", "寒暄", "电影 推荐"],
                "goal_topic_list": ["寒暄", "寒暄", "英雄"],
                "knowledge": [[], [], ["英雄", "类型", "武侠"]],
            }
        ),
        [("assistant", "你好", []), ("user", "你好", []), ("assistant", "推荐你看英雄吧", [("英雄", "英雄")])],
    ),
    **{
        f"crslab_{key}.json": (
            "crslab",
            json.dumps([{"dialog": [{"role": "Seeker", "text": ["I", "like", "@5"], key: [UP], "entity": [PIXAR]}]}]),
            [("user", "I like Up (2009 film)", [("Up (2009 film)", "Up (2009 film)"), (None, "Pixar")])],
        )
        for key in ("movies", "item", "movie")
    },
    "example_rows.jsonl": (
        "example_rows",
        jsonl({"context": ["hi"], "resp": "Try Up (2009)", "rec": ["Up (2009)"]}),
        [_HI, _TRY],
    ),
    "cpcd.jsonl": (
        "cpcd",
        jsonl({"turns": [{"user_query": "hi", "system_response": "yo", "liked_results": ["k"]}]}),
        [_HI, ("assistant", "yo", [])],
    ),
    "chat.jsonl": (
        "chat",
        jsonl(chat("hi", {"content": "Try Up (2009)", "mentions": [{"start": 4, "end": 13, "entity": "Up (2009)"}]})),
        [_HI, _TRY],
    ),
    "sharegpt.json": (
        "chat",
        json.dumps([{"conversations": [{"from": "human", "value": "hi"}, {"from": "gpt", "value": "yo"}]}], indent=2),
        [_HI, ("assistant", "yo", [])],
    ),
    "wrapped.json": ("chat", json.dumps({"version": 2, "data": [chat("hi")]}, indent=2), [_HI]),
    "one.json": ("chat", json.dumps(chat("hi"), indent=2), [_HI]),
    "line.txt": ("tagged", "User: hi<sep>System: Try <entity>Up (2009)</entity><sep>System:\n", [_HI, _TRY]),
    "paragraph.txt": ("tagged", "User: hi\nSystem: Try <entity>Up (2009)</entity>\n", [_HI, _TRY]),
    "tagged.jsonl": (
        "tagged",
        jsonl({"messages": ["User: hi", "System: Try <entity>Up (2009)</entity>"]}),
        [_HI, _TRY],
    ),
    "table.csv": ("table", delimited(ROWS[:4]), ROWS_SAY[0]),
    "rows.jsonl": ("table", jsonl(*(dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:4])), ROWS_SAY[0]),
}
