#!/usr/bin/env python3
"""Train the linker's scorer and write recwiz_tok/linking/model.json.

Usage: train_linker.py DATA, where DATA/redial holds test_data.jsonl, ievalm_valid.jsonl,
movies_with_mentions.csv, ievalm_entity2id.json and ievalm_item_ids.json. It needs SciPy.

ReDial's workers picked titles from a menu, so the places of titles are known but not their spelling. Each is
rewritten here the way people type titles. linker_sentences.txt adds what ReDial has little of, such as plots
and casts. The scorer is a logistic regression over the features of recwiz_tok.linking.evidence.
"""

import csv
import html
import json
import math
import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from huggingface_hub import hf_hub_download
from scipy import optimize, sparse, special

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.linking import model as model_module
from recwiz_tok.linking.finding import Finder
from recwiz_tok.linking.index import NameIndex
from recwiz_tok.linking.lexicon import rarities
from recwiz_tok.linking.model import Model
from recwiz_tok.linking.name_forms import SERIES, parse_name
from recwiz_tok.linking.passage import History, Passage, Span
from recwiz_tok.linking.words import split_words, word_keys, words_of

CREDIT = (
    "Derived from ReDial (Li et al. 2018, CC BY 4.0), iEvaLM's entity table for it (MIT), GPT-2's vocabulary (MIT), "
    "wordfreq (Speer 2022, data CC BY-SA 4.0) and model-written sentences."
)
FOLDS, PASSES = 5, 4
WRITTEN_DIALOGUES = 300
MIN_FEATURE_COUNT = 12
PENALTY = 6.0

# A message is plain text and catalogue names in turn: [text, name, text, ...].
Message = list[str]
Dialogue = list[Message]
WORD_KEYS = word_keys()


def read_redial(folder: Path) -> list[Dialogue]:
    dialogues = []
    for file in ("test_data.jsonl", "ievalm_valid.jsonl"):
        for record in map(json.loads, (folder / file).read_text("utf-8").splitlines()):
            names = record["movieMentions"] or {}
            messages = [re.split(r"@(\d+)", html.unescape(message["text"])) for message in record["messages"]]
            messages = [parts for parts in messages if all(names.get(number) for number in parts[1::2])]
            for parts in messages:
                parts[1::2] = [" ".join(names[number].split()) for number in parts[1::2]]
            dialogues.append(messages)
    return dialogues


def read_people(folder: Path) -> list[str]:
    items = set(json.loads((folder / "ievalm_item_ids.json").read_text("utf-8")))
    entities = json.loads((folder / "ievalm_entity2id.json").read_text("utf-8"))
    return [name for name, number in entities.items() if number not in items and re.fullmatch(r"\w+ \w+", name)]


def proper_words() -> set[str]:
    """GPT-2 numbers its tokens by frequency, which shows whether a word is usually capitalised."""
    ranks = json.loads(Path(hf_hub_download("openai-community/gpt2", "vocab.json")).read_text("utf-8"))
    capitalised = (token for token in ranks if re.fullmatch("Ġ[A-Z][a-z]{2,}", token))
    words = {token[1:].lower() for token in capitalised if ranks[token] < ranks.get("Ġ" + token[1:].lower(), math.inf)}
    return {word for word in words if rarities("en").get(word, 9) < 6.5}


def phrases(text: str) -> Iterator[list[str]]:
    for clause in re.split(r"[.,!?]", text):
        words = words_of(clause)
        for size in (1, 2, 3, 4):
            yield from (words[start : start + size] for start in range(len(words) - size + 1))


def key_of(words: list[str]) -> str:
    return "".join(map(WORD_KEYS.__getitem__, words))


def ordinary_counts(dialogues: list[Dialogue], index: NameIndex) -> tuple[Counter[str], set[str]]:
    """In how many dialogues each phrase is plain text; and the phrases that are then probably unmarked titles."""
    plain: Counter[str] = Counter()
    marked: Counter[str] = Counter()
    for dialogue in dialogues:
        texts = [text for message in dialogue for text in message[::2]]
        plain.update(
            {key_of(words) for text in texts for words in phrases(text) if key_of(words[:1]) and key_of(words[-1:])}
        )
        names = {name for message in dialogue for name in message[1::2]}
        marked.update({index.key_of(form) for name in names for form, _ in parse_name(name)[1]})
    return plain, {key for key, count in marked.items() if count * 1.5 >= plain[key]}


def chat_levels(plain: Counter[str], unmarked_titles: set[str], scale: float) -> dict[str, int]:
    return {
        key: min(int(math.log2(count * scale)), 9)
        for key, count in sorted(plain.items())
        if count >= 3 and key not in unmarked_titles and len(key) <= 20
    }


def as_typed(name: str, careless: bool, rng: random.Random) -> str:
    year, forms = parse_name(name)
    title = rng.choice([form for form, kind in forms if kind != SERIES]) if rng.random() < 0.4 else forms[0][0]
    if rng.random() < 0.5:
        title = re.sub(r"^(The|An?) ", lambda article: rng.choice(["", article[0].lower()]), title)
    if rng.random() < 0.6:
        title = re.sub(r"[:,.!']", "", title).replace("-", rng.choice([" ", ""]))
    if rng.random() < 0.5:
        title = title.replace(" III", " 3").replace(" II", " 2").replace(" & ", " and ")
    slip = rng.random()
    if slip < 0.05 and len(title) > 6:
        at = rng.randrange(2, len(title))
        title = title[:at] + rng.choice(["", rng.choice("aeious"), title[at] * 2]) + title[at + 1 :]
    elif slip < 0.06:
        title = title.replace(" ", "", 1)
    elif slip < 0.08:
        title = re.sub(r"(?<=\w{3})(man|men|land|game|ball|heart|house|book|pool|side|fall)\b", r" \1", title)
    uneven = " ".join(rng.choice([word.lower(), word.capitalize()]) for word in title.split())
    weights = [20, 62, 12, 1, 5] if careless else [87, 4, 4, 2, 3]
    weights[3] += 60 * (len(title) < 3)
    title = rng.choices([title, title.lower(), title.capitalize(), title.upper(), uneven], weights)[0]
    if rng.random() < (0.02 if careless else 0.1):
        title = f'"{title}"'
    if year and rng.random() < 0.03:
        title += rng.choice([f" ({year})", f" from {year}", f" {year}"])
    return title


def carelessness(text: str) -> float:
    """The chance that whoever typed this does not trouble to capitalise titles."""
    if text[:1].islower() or " i " in text:
        return 0.8
    return 0.03 if text.endswith((".", "!", "?")) else 0.25


class Recorder(Finder):
    """Runs the linker's own search with the right answers, and keeps the features of each span it weighs."""

    def __init__(self, index: NameIndex, model: Model, unmarked_titles: set[str]) -> None:
        super().__init__(index, model, "en", 0.5)
        self.unmarked_titles = unmarked_titles
        self.examples: list[tuple[list[str], bool]] = []
        self.titles: list[tuple[int, int, str]] = []

    def read(self, dialogue: Dialogue, rng: random.Random) -> None:
        history = History()
        for message in dialogue:
            careless = rng.random() < carelessness("Title".join(message[::2]).strip())
            text, self.titles = message[0], []
            for name, following in zip(message[1::2], message[2::2], strict=True):
                typed = as_typed(name, careless, rng)
                typed = typed if text or careless else typed[:1].upper() + typed[1:]
                self.titles.append((len(text), len(text) + len(typed), name))
                text += typed + following
            self.find(text, (), history)

    def judge(self, passage: Passage, span: Span, history: History) -> float:
        parts = split_words(passage.text)
        start, end = len("".join(parts[: 2 * span.first + 1])), len("".join(parts[: 2 * span.last + 2]))
        right = False
        for low, high, name in self.titles:
            if low <= start and end <= high:
                rest = words_of(passage.text[low:start] + " " + passage.text[end:high])
                right = all(re.fullmatch(r"(?i)the|an?|from|\d{4}", word) for word in rest)
                if right and span.approximate:
                    right = self.index.key_of(parse_name(name)[1][0][0]) == span.key
                break
        else:
            if span.key in self.unmarked_titles:
                return 0.0
        self.examples.append((self.evidence.features(passage, span, history), right))
        return float(right)


def written_dialogues(mentioned: list[str], people: list[str], rng: random.Random) -> list[Dialogue]:
    lines = Path(__file__).with_name("linker_sentences.txt").read_text("utf-8").splitlines()
    sentences = [line for line in lines if line and not line.startswith(("#", "="))]
    choices = {line[1:].split(":")[0]: line.split(":")[1].strip().split("|") for line in lines if line.startswith("=")}
    choices |= {"person": people, "first": [name.split()[0] for name in people]}
    choices |= {"last": [name.split()[1] for name in people], "year": list(map(str, range(1960, 2024)))}
    titles = [re.sub("^(the|an?) ", "", parse_name(name)[1][0][0].lower()) for name in mentioned]
    choices["word"] = [title for title in titles if 3.5 < rarities("en").get(title, 9) < 5.5]
    dialogues = []
    for _ in range(WRITTEN_DIALOGUES):
        titles, dialogue = rng.sample(mentioned, 5), []
        careless = rng.random() < 0.15
        for sentence in rng.sample(sentences, 16):
            filled = re.sub(r"\{(\w+)\}", lambda slot: rng.choice(choices[slot[1]]), sentence)
            filled = filled.rstrip(".") if rng.random() < 0.3 else filled
            texts = (filled.lower() if careless else filled).split("@")
            names = rng.sample(titles, len(texts))
            dialogue.append([part for pair in zip(texts, names, strict=True) for part in pair][:-1])
        dialogues.append(dialogue)
    return dialogues


def decoys(dialogues: list[Dialogue], people: list[str], rng: random.Random) -> list[str]:
    """A large catalogue is full of obscure works named with everyday words. These stand in for them."""
    texts = [text for dialogue in dialogues for message in dialogue for text in message[::2]]
    counts = Counter(" ".join(words).title() for text in texts for words in phrases(text) if "'" not in "".join(words))
    shares = {1: 0.3, 2: 0.03, 3: 0.002, 4: 0.0003}
    names = [
        phrase
        for phrase, count in counts.items()
        if rng.random() < shares[phrase.count(" ") + 1] * (1 if count > 2 else 0.25)
        and all(rarities("en").get(word, 9) < 6 for word in phrase.lower().split())
    ]
    names += [person.split()[0] for person in rng.sample(people, 150)]
    names += [person.split()[1] for person in rng.sample(people, 100)]
    return [rng.choices(["", "The ", "Zorvath: "], [70, 25, 5])[0] + name for name in names]


def fit(examples: list[tuple[list[str], bool]]) -> dict[str, float]:
    counts = Counter(feature for features, _ in examples for feature in features)
    names = sorted(feature for feature, count in counts.items() if count >= MIN_FEATURE_COUNT)
    columns = {name: column for column, name in enumerate(names)}
    rows = [[columns[feature] for feature in features if feature in columns] for features, _ in examples]
    offsets = np.cumsum([0, *map(len, rows)])
    matrix = sparse.csr_array((np.ones(offsets[-1]), np.concatenate(rows), offsets))
    labels = np.array([right for _, right in examples], float)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = matrix @ weights
        value = np.logaddexp(0, odds).sum() - (odds * labels).sum() + PENALTY * (weights**2).sum() / 2
        return value, matrix.T @ (special.expit(odds) - labels) + PENALTY * weights

    weights = optimize.minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B", options={"maxiter": 250}).x
    return {name: round(float(weight), 2) for name, weight in zip(names, weights, strict=True) if abs(weight) >= 0.04}


def train(folder: Path) -> Model:
    rng = random.Random(0)
    dialogues, people = read_redial(folder), read_people(folder)
    with (folder / "movies_with_mentions.csv").open(encoding="utf-8", newline="") as file:
        films = [" ".join(row["movieName"].split()) for row in csv.DictReader(file)]
    mentioned = [name for dialogue in dialogues for message in dialogue for name in message[1::2]]
    # Titles that are also everyday words teach the most about context.
    one_word = [name for name in mentioned if rarities("en").get(parse_name(name)[1][0][0].lower(), 9) < 4.5]
    proper = proper_words()
    first_names = Counter(person.split()[0].lower() for person in people)
    given = {
        name
        for name, count in first_names.items()
        if count > 1 and (name in proper or rarities("en").get(name, 9) > 4.2)
    }
    word_lists = frozenset(given), frozenset(proper - given)
    film_index = NameIndex(Catalog(films))
    plain, unmarked_titles = ordinary_counts(dialogues, film_index)
    examples = []
    for fold in range(FOLDS):
        # A dialogue is scored with the counts of the others, as unseen text will be.
        own = dialogues[fold::FOLDS]
        levels = chat_levels(plain - ordinary_counts(own, film_index)[0], unmarked_titles, FOLDS / (FOLDS - 1))
        for _ in range(PASSES):
            written = written_dialogues(mentioned + films + one_word * 8, people, rng)
            # Some titles are missing from any catalogue, and their parts are then no mentions.
            names = [name for name in films if rng.random() < 0.93] + decoys(own + written, people, rng)
            recorder = Recorder(NameIndex(Catalog(names)), Model(CREDIT, {}, levels, *word_lists), unmarked_titles)
            for dialogue in own + written:
                recorder.read(dialogue, rng)
            examples += recorder.examples
    print(f"{len(examples):,} spans, {sum(right for _, right in examples):,} of them mentions")
    return Model(CREDIT, fit(examples), chat_levels(plain, unmarked_titles, 1), *word_lists)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    trained = msgspec.json.encode(train(Path(sys.argv[1]) / "redial"), order="deterministic")
    Path(model_module.__file__).with_name("model.json").write_bytes(trained + b"\n")
