"""The dialogues that the linker's scorer learns from, and the catalogues to link them against."""

import csv
import html
import json
import random
import re
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

from recwiz_tok.linking.lexicon import rarities
from recwiz_tok.linking.name_forms import HEAD, KEY, MODEL, parse_name
from recwiz_tok.linking.words import is_unspaced, split_article, words_of

DOMAINS = ("restaurants_en", "songs_en", "music_reddit_en", "places_zh", "music_zh")
PRODUCTS = "products_resolve_en"
# Every third dialogue of a domain is kept for measuring.
HELD_OUT_STEP = 3
PRONOUNS = ("it", "it", "it", "that", "this", "this one", "that one", "them", "something else", "another")


class Name(NamedTuple):
    """A mention: its entity's name in the catalogue, and its words."""

    name: str
    typed: str


# Plain text and names in turn, starting and ending with text.
Message = list
Dialogue = list[Message]


def read_domain(data: Path, domain: str, *, held_out: bool) -> tuple[list[str], list[list[dict]]]:
    """The catalogue's names, and the turns of the dialogues that are, or are not, held out."""
    names, lines = (
        (data / "domains" / domain / f).read_text("utf-8").splitlines() for f in ("catalog.txt", "dialogues.jsonl")
    )
    return names, [json.loads(line)["turns"] for n, line in enumerate(lines) if (n % HELD_OUT_STEP == 0) == held_out]


def marked(turn: dict) -> Message:
    """A turn whose labels have no positions. Each takes its closest spelling: the whole name, or its leading words."""
    text, spans = turn["text"], []
    for name in sorted(turn["items"], key=len, reverse=True):
        words = name.split()
        for size, flags in ((size, flags) for size in range(len(words), 0, -1) for flags in (0, re.IGNORECASE)):
            pattern = re.escape(" ".join(words[:size])).replace("'", "['’]")
            found = re.finditer(rf"(?<![a-zA-Z0-9]){pattern}(?![a-zA-Z0-9])", text, flags)
            if free := [m for m in found if all(m.end() <= start or end <= m.start() for start, end, _ in spans)]:
                spans += [(*m.span(), name) for m in (free[-1:] if flags else free)]
                break
    message, done = [], 0
    for start, end, name in sorted(spans):
        message += [text[done:start], Name(name, text[start:end])]
        done = end
    return [*message, text[done:]]


def read_redial(folder: Path) -> list[Dialogue]:
    dialogues = []
    for file in ("test_data.jsonl", "ievalm_valid.jsonl"):
        for record in map(json.loads, (folder / file).read_text("utf-8").splitlines()):
            names = record["movieMentions"] or {}
            messages = [re.split(r"@(\d+)", html.unescape(message["text"])) for message in record["messages"]]
            messages = [parts for parts in messages if all(names.get(number) for number in parts[1::2])]
            for parts in messages:
                parts[1::2] = [Name(" ".join(names[number].split()), "") for number in parts[1::2]]
            dialogues.append(messages)
    return dialogues


def read_films(folder: Path) -> list[str]:
    with (folder / "movies_with_mentions.csv").open(encoding="utf-8", newline="") as file:
        return [" ".join(row["movieName"].split()) for row in csv.DictReader(file)]


def read_people(folder: Path) -> list[str]:
    items = set(json.loads((folder / "ievalm_item_ids.json").read_text("utf-8")))
    entities = json.loads((folder / "ievalm_entity2id.json").read_text("utf-8"))
    return [name for name, number in entities.items() if number not in items and re.fullmatch(r"\w+ \w+", name)]


def names_in(dialogues: list[Dialogue]) -> list[str]:
    return [name.name for dialogue in dialogues for message in dialogue for name in message[1::2]]


def plain_texts(dialogues: list[Dialogue]) -> list[str]:
    return [text for dialogue in dialogues for message in dialogue for text in message[::2]]


def phrases(text: str) -> Iterator[list[str]]:
    for clause in re.split(r"[.,!?。，！？、]", text):
        words = words_of(clause)
        for size in (1, 2, 3, 4):
            yield from (words[start : start + size] for start in range(len(words) - size + 1))


def kind_words(names: list[str]) -> frozenset[str]:
    """The words that say what kind of thing many of these names are, such as "Restaurant". People leave them out."""
    counts = Counter(word for name in names for word in name.split()[1:] if rarities("en").get(word.lower(), 0) > 3.6)
    return frozenset(word for word, count in counts.items() if count > max(len(names) / 300, 5))


def as_typed(name: str, careless: bool, kinds: Container[str], rng: random.Random) -> str:
    """The name as someone might type it."""
    year, forms = parse_name(name)
    if is_unspaced(name):
        return next((form for form, kind in forms if kind == HEAD and rng.random() < 0.3), name)
    short = [form for form, kind in forms if kind <= HEAD and kind not in (KEY, MODEL)]
    title = rng.choice(short) if rng.random() < 0.4 else forms[0][0]
    words = title.split()
    if len(words) > 7 and not year and rng.random() < 0.7:
        title = " ".join(words[: rng.randint(2, 7)]).rstrip(",-")
    elif (cuts := [at for at in range(1, len(words)) if words[at] in kinds]) and not year and rng.random() < 0.35:
        title = re.sub(r"(?i)\W+(?:and|the|of|&)?$|^the$", "", " ".join(words[: rng.choice(cuts)])) or title
    elif len(words) > 1 and rng.random() < (0.02 if year else 0.08):
        leading = words[: rng.randrange(1, len(words))]
        title = " ".join(leading).rstrip(",:") if rarities("en").get(leading[-1].lower(), 9) > 5 else title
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
    elif slip < 0.10 and " " in title:
        title = re.sub(r"(?<=\w{3})s\b", "", title, count=1)
    uneven = " ".join(rng.choice([word.lower(), word.capitalize()]) for word in title.split())
    weights = [20, 62, 12, 1, 5] if careless else [87, 4, 4, 2, 3]
    weights[3] += 60 * (len(title) < 3)
    title = rng.choices([title, title.lower(), title.capitalize(), title.upper(), uneven], weights)[0]
    if rng.random() < (0.02 if careless else 0.1):
        title = f'"{title}"'
    if year and rng.random() < 0.03:
        title += rng.choice([f" ({year})", f" from {year}", f" {year}"])
    return title


def retyped(message: Message, rng: random.Random, kinds: Container[str] = ()) -> Message:
    """The message with each name as its writer might have typed it."""
    text = "Title".join(message[::2]).strip()
    carelessness = 0.8 if text[:1].islower() or " i " in text else 0.03 if text.endswith((".", "!", "?")) else 0.25
    careless, message = rng.random() < carelessness, list(message)
    for at in range(1, len(message), 2):
        typed = as_typed(message[at].name, careless, kinds, rng)
        opens = at == 1 and not message[0] and not careless
        message[at] = Name(message[at].name, typed[:1].upper() + typed[1:] if opens else typed)
    return message


def renamed(dialogue: Dialogue, names: list[str], kinds: Container[str], rng: random.Random) -> Dialogue:
    """The dialogue about other things, so that the scorer cannot tie a way of talking to a kind of name."""
    swaps = {name: Name(rng.choice(names), "") for name in names_in([dialogue])}
    return [retyped([part if isinstance(part, str) else swaps[part.name] for part in m], rng, kinds) for m in dialogue]


def lower_cased(dialogue: Dialogue) -> Dialogue:
    return [[p.lower() if isinstance(p, str) else Name(p.name, p.typed.lower()) for p in m] for m in dialogue]


class Sentences:
    """Dialogues made from linker_sentences.txt, which has what the real ones have little of."""

    def __init__(self, people: list[str], pairs: dict[str, float]) -> None:
        self.pairs = pairs
        self.idioms = [
            pair for pair, share in pairs.items() if share > 4e-7 and min(map(rarities("en").get, pair.split())) > 3.5
        ]
        self.by_topic: dict[str, list[str]] = {}
        self.slots = {"person": people, "year": list(map(str, range(1960, 2024)))}
        self.slots |= {"first": [name.split()[0] for name in people], "last": [name.split()[1] for name in people]}
        for line in Path(__file__).with_name("linker_sentences.txt").read_text("utf-8").splitlines():
            if line.startswith("="):
                self.slots[line[1:].split(":")[0]] = line.split(":", 1)[1].strip().split("|")
            elif line.startswith("["):
                sentences = self.by_topic[line.strip("[]")] = []
            elif line and not line.startswith("#"):
                sentences.append(line)

    def dialogues(
        self,
        topic: str,
        count: int,
        names: list[str],
        rng: random.Random,
        *,
        linked: tuple[str, ...] = (),
        kinds: Container[str] = (),
        **slots: list[str],
    ) -> list[Dialogue]:
        """`slots` adds to the file's. The values of the slots in `linked` are mentions too."""
        slots = self.slots | {"hero": names} | slots
        words = slots.get("word", [])
        usable = [s for s in self.by_topic[topic] if all(slots.get(slot) for slot in re.findall(r"\{(\w+)\}", s))]
        dialogues = []
        for _ in range(count):
            own, dialogue = rng.sample(names, 6), []
            # Talk keeps to a few things, and a work is often named after its hero or its subject.
            heroes = [split_article(parse_name(name)[1][0][0])[1] for name in own]
            slots["hero"] = [hero for hero in heroes if hero.count(" ") < 2] or slots["first"]
            slots["word"] = rng.sample(words, min(len(words), 5)) + [h.lower() for h in heroes if h.lower() in words]
            for sentence in rng.sample(usable, 16):
                if rng.random() < 0.08 and not is_unspaced(sentence.replace("@", "")):
                    sentence = re.sub(r"(?i)(?:the )?@", lambda _: rng.choice(PRONOUNS), sentence, count=1)
                    sentence = sentence[0].upper() + sentence[1:]
                elif rng.random() < 0.12:
                    # A name can stand almost anywhere, so no wording may rule one out.
                    sentence = re.sub(r"\{(?:word|goods|词)\}", "@", sentence, count=1)
                message, picked = [""], rng.sample(own, sentence.count("@"))
                for part in re.split(r"(@|\{\w+\})", sentence.rstrip(".。") if rng.random() < 0.3 else sentence):
                    value = picked.pop() if part == "@" else rng.choice(slots[part[1:-1]]) if part[:1] == "{" else part
                    if part == "@" or part[1:-1] in linked:
                        message += [Name(value, ""), ""]
                    else:
                        message[-1] += value
                dialogue.append(retyped(message, rng, kinds))
            dialogues.append(lower_cased(dialogue) if rng.random() < 0.15 else dialogue)
        return dialogues


def decoys(
    dialogues: list[Dialogue], idioms: Container[str], rng: random.Random, *, any_case: bool = False
) -> list[str]:
    """A large catalogue is full of obscure things named with everyday words. These stand in for them.

    Where labels cover one kind of name only, a phrase in capitals may be a name of another kind, and is left out.
    """
    counts = Counter(" ".join(words) for text in plain_texts(dialogues) for words in phrases(text))
    shares, names = {1: 0.3, 2: 0.03, 3: 0.002, 4: 0.0003}, []
    for phrase, count in counts.items():
        if is_unspaced(phrase):
            word = phrase.replace(" ", "")
            names += [word] * (rarities("zh").get(word, 9) < 4.6 and rng.random() < 0.1)
            continue
        share = 0.2 if phrase in idioms else shares[phrase.count(" ") + 1] * (1 if count > 2 else 0.4)
        is_drawn = rng.random() < share and "'" not in phrase and (any_case or phrase.islower())
        if is_drawn and all(rarities("en").get(word, 9) < 6 for word in phrase.lower().split()):
            names.append(rng.choices(["", "The ", "Zorvath: "], [70, 25, 5])[0] + phrase.title())
    return names
