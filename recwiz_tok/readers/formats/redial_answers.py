"""ReDial's questionnaires: whether each film was suggested, seen and liked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from recwiz_tok.data.feedback import DISLIKED, LIKED, FeedbackTable
from recwiz_tok.errors import InputError
from recwiz_tok.files.json_values import BAD_JSON, parse_json
from recwiz_tok.ragged import first_occurrences, owners
from recwiz_tok.readers.draft import Draft


class _Answer(msgspec.Struct, rename="camel", gc=False):
    # 0 for no, 1 for yes, and 2 if the user did not say.
    liked: int | None = None
    movie_id: int | str = ""


_ANSWERS = msgspec.json.Decoder(dict[str, _Answer] | list[_Answer] | None, strict=False)
_NO_ANSWER = _Answer()


class Questionnaires(msgspec.Struct, gc=False):
    """Each side's suggested, seen and liked answers. Few callers want them, so they stay JSON until called for."""

    initiator: bytes
    respondent: bytes

    def __call__(self) -> dict[str, Any]:
        info = {}
        for key, written in (("initiatorQuestions", self.initiator), ("respondentQuestions", self.respondent)):
            try:
                answers = parse_json(written, key)
            except InputError:
                # The file was accepted long ago, so what cannot be decoded is handed over as text.
                answers = written.decode(errors="replace")
            if isinstance(answers, list):
                answers = {str(row.pop("movieId", "")): row for row in answers if isinstance(row, dict)}
            info[key] = answers or {}
        return info


def with_answers(draft: Draft, questionnaires: Sequence[msgspec.Raw]) -> Draft:
    """A film is liked or disliked at the user's first turn since it came up; if there is none, at the last turn."""
    corpus, entities = draft
    answers: list[dict[str, _Answer]] = []
    for written in questionnaires:
        try:
            own = _ANSWERS.decode(written)
        except BAD_JSON:
            own = None
            corpus.notes["questionnaires that cannot be read, left in info"] += 1
        answers.append(own if isinstance(own, dict) else {str(answer.movie_id): answer for answer in own or ()})
    turns = owners(corpus.mention_offsets)
    dialogues = owners(corpus.turn_offsets)[turns]
    first = first_occurrences(dialogues, corpus.entity_ids)
    turns, dialogues, places = turns[first], dialogues[first], corpus.entity_ids[first]
    keys = [entity.redial for entity in entities]
    said = [answers[d].get(keys[p], _NO_ANSWER).liked for d, p in zip(dialogues.tolist(), places.tolist(), strict=True)]
    kinds = np.array([LIKED if liked == 1 else DISLIKED if liked == 0 else -1 for liked in said], np.int64)
    turns = np.minimum(turns + corpus.roles[turns], corpus.turn_offsets[dialogues + 1] - 1)
    return Draft(replace(corpus, feedback=FeedbackTable(turns, kinds, places).take(kinds >= 0)), entities)
