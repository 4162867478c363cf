"""The audit's figures, as plain JSON values."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.example_rules import RULES, select_examples
from recwiz_tok.data.feedback import KINDS
from recwiz_tok.data.roles import ASSISTANT
from recwiz_tok.errors import InputError
from recwiz_tok.files.splits import training_files
from recwiz_tok.ragged import Array

_LISTED = 20


def audit(corpora: Mapping[str, Corpus], train: Collection[str] | None = None) -> dict[str, Any]:
    """Count named corpora over one catalogue, and find what leaks between them.

    `train` names those that a model learns from; by default those called "train", else the first that is no test.
    """
    if not corpora:
        raise InputError("there is nothing to audit")
    catalog = next(iter(corpora.values())).catalog
    if any(corpus.catalog != catalog for corpus in corpora.values()):
        raise InputError("these corpora have different catalogues; read them together with read_corpora")
    train = [train] if isinstance(train, str) else list(train or training_files(list(corpora)))
    if strange := [name for name in train if name not in corpora]:
        raise InputError(f"{strange[0]} is given for training but is not among {', '.join(corpora)}")
    learnt = np.concatenate([corpora[name].entity_ids for name in train])
    marks = {name: corpus.fingerprints() for name, corpus in corpora.items()}
    homes: dict[bytes, dict[str, int]] = {}
    for name, corpus in corpora.items():
        for row in np.flatnonzero(np.diff(corpus.turn_offsets)).tolist():
            homes.setdefault(marks[name][row], {}).setdefault(name, row)
    shared = {mark: rows for mark, rows in homes.items() if len(rows) > 1}

    files_of_user = Counter(user for corpus in corpora.values() for user in set(corpus.users) - {None})
    tested = [time for name, corpus in corpora.items() if name not in train for time in corpus.times if time]
    first_test = min(tested, default=None)

    files = {}
    for name, corpus in corpora.items():
        files[name] = _counts(corpus, None if name in train else learnt)
        files[name]["duplicate_dialogues"] = len(corpus) - len(set(marks[name]))
        files[name]["dialogues_in_other_files"] = sum(mark in shared for mark in marks[name])
        users = set(corpus.users) - {None}
        files[name] |= {"users": len(users), "users_in_other_files": sum(files_of_user[user] > 1 for user in users)}
        files[name]["later_than_test"] = None
        if first_test and name in train:
            files[name]["later_than_test"] = sum(time > first_test for time in corpus.times if time)
    listed = [
        [{"file": name, "index": row, "id": corpora[name].dialogue_ids[row]} for name, row in rows.items()]
        for rows in list(shared.values())[:_LISTED]
    ]
    return {
        "catalog": {"entities": len(catalog), "items": len(catalog.item_ids)},
        "train": train,
        "files": files,
        "shared_dialogues": {"count": len(shared), "first": listed},
    }


def _commonest(corpus: Corpus, ids: Array) -> list[dict[str, Any]]:
    distinct, counts = np.unique(ids, return_counts=True)
    top = np.argsort(-counts, kind="stable")[:_LISTED]
    pairs = zip(distinct[top].tolist(), counts[top].tolist(), strict=True)
    return [{"id": entity_id, "name": corpus.catalog.name(entity_id), "count": count} for entity_id, count in pairs]


def _counts(corpus: Corpus, learnt: Array | None) -> dict[str, Any]:
    examples = {rule: select_examples(corpus, rule) for rule in RULES}
    targets, new_targets = (
        examples[rule].targets.take(examples[rule].focus).values for rule in ("recommend", "recommend-new")
    )
    items = corpus.entity_ids[corpus.is_item]
    openers = corpus.roles[corpus.turn_offsets[:-1][np.diff(corpus.turn_offsets) > 0]]
    unseen = None
    if learnt is not None:
        unseen_targets = targets[~np.isin(targets, learnt)]
        unseen = {
            "items": len(np.setdiff1d(items, learnt)),
            "targets": len(unseen_targets),
            "commonest": _commonest(corpus, unseen_targets),
        }
    unknown = sorted(corpus.unknown.items(), key=lambda pair: (-pair[1], pair[0]))
    return {
        "dialogues": len(corpus),
        "turns": corpus.num_turns,
        "mentions": corpus.num_mentions,
        "mentions_without_span": int((corpus.starts < 0).sum()),
        "distinct_items": len(np.unique(items)),
        "opened_by_assistant": int((openers == ASSISTANT).sum()),
        "tool_calls": sum(len(m.get("tool_calls", ())) for logged in filter(None, corpus.logged) for m in logged),
        **{kind: int((corpus.feedback.kinds == number).sum()) for number, kind in enumerate(KINDS)},
        "examples": {rule: len(rows) for rule, rows in examples.items()},
        "targets": len(targets),
        "repeated_targets": len(targets) - len(new_targets),
        "unknown_mentions": corpus.unknown.total(),
        "commonest_unknown": [{"name": name, "count": count} for name, count in unknown[:_LISTED]],
        "commonest_items": _commonest(corpus, items),
        "unseen_in_training": unseen,
        "notes": dict(sorted(Counter(corpus.notes).items())),
    }


def summary_rows(counts: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """One file's figures as (section, label, value), for the terminal and the page alike."""

    def share(part: int, whole: int) -> str:
        return f"{part:,} ({part / whole:.1%})" if part else "0"

    for key in ("dialogues", "turns", "mentions", "mentions_without_span", "distinct_items", "opened_by_assistant"):
        yield "Counts", key.replace("_", " "), f"{counts[key]:,}"
    for key in filter(counts.get, ("users", "tool_calls", *KINDS)):
        yield "Counts", f"items {key}" if key in KINDS else key.replace("_", " "), f"{counts[key]:,}"
    for rule, count in counts["examples"].items():
        yield "Examples", rule, f"{count:,}"
    yield "Repeats", "targets", f"{counts['targets']:,}"
    yield "Repeats", "targets that repeat an earlier mention", share(counts["repeated_targets"], counts["targets"])
    yield "Repeats", "duplicate dialogues", share(counts["duplicate_dialogues"], counts["dialogues"])
    yield "Leaks", "dialogues also in another file", share(counts["dialogues_in_other_files"], counts["dialogues"])
    if counts["users"]:
        yield "Leaks", "users also in another file", share(counts["users_in_other_files"], counts["users"])
    if (later := counts["later_than_test"]) is not None:
        yield "Leaks", "dialogues later than the first test one", share(later, counts["dialogues"])
    if unseen := counts["unseen_in_training"]:
        yield "Leaks", "items unseen in training", share(unseen["items"], counts["distinct_items"])
        yield "Leaks", "targets unseen in training", share(unseen["targets"], counts["targets"])
    unknown = counts["unknown_mentions"]
    yield "Left out", "unknown mentions", share(unknown, unknown + counts["mentions"])
    for note, count in counts["notes"].items():
        yield "Left out", note, f"{count:,}"
