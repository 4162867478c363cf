"""The model's words in a line of answers, which may hold them as text, as messages, or in one of OpenAI's objects."""

from collections import Counter
from typing import Any

from recwiz_tok.data.messages import content_text
from recwiz_tok.errors import InputError
from recwiz_tok.generation.reading import last_answer

# A text, or titles that are already a ranked list.
Answer = str | list[str]
_USUAL_KEYS = ("response", "completion", "prediction", "output")
_FAILED = "failed requests and empty answers, scored as misses"
_CUT_SHORT = "answers that the token limit cut short"


def answer_in(record: dict[str, Any], key: str | None, notes: Counter[str]) -> Answer:
    if key is None and "answer" not in record and _is_response(record):
        answer = _words(record, notes)
    else:
        answer = _words(record[_key_of(record, key)], notes)
    notes[_FAILED] += not answer
    return answer


def _key_of(record: dict[str, Any], given: str | None) -> str:
    if (given or "answer") in record:
        return given or "answer"
    found = [] if given else [key for key, value in record.items() if key in _USUAL_KEYS or _is_response(value)]
    if len(found) != 1:
        problem = f"{found[0]!r} or {found[1]!r} could be the answer" if found else f"there is no {given or 'answer'!r}"
        raise InputError(f"{problem} among {', '.join(record)[:200] or 'no keys'}; name its key with --answer-key")
    return found[0]


def _is_response(value: Any) -> bool:
    return isinstance(value, dict) and (isinstance(value.get("choices"), list) or value.get("object") == "response")


def _words(value: Any, notes: Counter[str]) -> Answer:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and all(isinstance(title, str) for title in value):
        return value
    try:
        return _said(value, notes)
    except (AttributeError, LookupError, TypeError):
        raise InputError(
            f"an answer must be text, a list of titles, messages or an OpenAI response, not {value!r:.80}"
        ) from None


def _said(value: Any, notes: Counter[str]) -> str:
    if isinstance(value, list):
        return last_answer([message for message in value if message["role"]])
    if "body" in value:
        # A line of a batch's output.
        return _said(value["body"], notes) if value.get("status_code", 200) == 200 else ""
    if "choices" in value:
        first, *others = value["choices"] or [{"text": ""}]
        notes["further choices, left out: only the first is scored"] += len(others)
        notes[_CUT_SHORT] += first.get("finish_reason") == "length"
        return content_text(first["message"] if "message" in first else {"content": first["text"]})
    if "output" in value:
        notes[_CUT_SHORT] += value.get("status") == "incomplete"
        return last_answer([item for item in value["output"] if item["type"] == "message"])
    return "" if value.get("error") else content_text({"content": value["content"]})
