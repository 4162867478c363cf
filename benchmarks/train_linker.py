#!/usr/bin/env python3
"""Train the linker's scorer and write recwiz_tok/linking/model.npz.

Usage: train_linker.py DATA [--leave-one-out]. DATA holds redial/ and domains/. It needs torch.

The linker's own search runs over labelled dialogues with the right answers, and each span that it weighs becomes an
example. ReDial's workers picked titles from a menu, so those are rewritten the way people type titles. Names are also
swapped between domains, and catalogues are thinned, lower-cased and padded with everyday words, so that the scorer
learns from the text and the catalogue and not from the data set.
"""

import argparse
import json
import math
import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import linker_data as sources
import linking
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from linker_data import Dialogue
from safetensors import safe_open
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.linking.features import NUM_FEATURE_VALUES, PLACES, REACH, NetworkInputs
from recwiz_tok.linking.finding import Finder, outputs_that_apply
from recwiz_tok.linking.history import DialogueSoFar
from recwiz_tok.linking.index import Entry, NameIndex
from recwiz_tok.linking.lexicon import EDGE_TOKEN, rarities
from recwiz_tok.linking.model import MODEL_FILE, OUTPUTS, SCALE, Model
from recwiz_tok.linking.name_forms import KEY, LEADING, MODEL, parse_name
from recwiz_tok.linking.scoring import Span, SpanScorer
from recwiz_tok.linking.spotting import SpanColumns
from recwiz_tok.linking.tokens import Tokens
from recwiz_tok.linking.words import is_unspaced, keys_of, split_article, words_of

CREDIT = "Derived from the sources that the NOTICE file of recwiz-tok lists. CC BY-SA 4.0."
FOLDS = 4
RAREST_PAIR = 2e-7
ENGLISH_WORDS, CHINESE_WORDS = 12_000, 600
# A word's vector has some numbers from BERT's, and some that are learned here for the commonest words.
BORROWED, LEARNED, MIN_USES = 32, 8, 60
NEAR, FAR_AXES = 2, 8
HIDDEN, EPOCHS, BATCH = 64, 4, 512
WORD_DROPOUT, DROPOUT, DECAY = 0.25, 0.3, 0.2
WEIGHTS = ("word_vectors", "place_weights", "feature_weights", "output_weights")

# For each span: its words, its features, which outputs apply to it, and whether it is a mention.
Examples = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Lesson(NamedTuple):
    """Dialogues, and the catalogue to link them against."""

    dialogues: list[Dialogue]
    names: list[str]
    # Names that are no items, such as people and genres.
    others: frozenset[str] = frozenset()
    # Whether a name written just as the catalogue has it may lack its label.
    has_gaps: bool = False
    # The dialogues whose phrases must not count as ordinary, since unseen text will not have been counted.
    fold: int | None = None
    # The sets that its dialogues and names come from, other than ReDial.
    domains: tuple[str, ...] = ()


def key_of(text: str) -> str:
    return "".join(keys_of(text))


def proper_words() -> set[str]:
    """GPT-2 numbers its tokens by frequency, which shows whether a word is usually capitalised."""
    ranks = json.loads(Path(hf_hub_download("openai-community/gpt2", "vocab.json")).read_text("utf-8"))
    capitalised = (token for token in ranks if re.fullmatch("Ġ[A-Z][a-z]{2,}", token))
    words = {token[1:].lower() for token in capitalised if ranks[token] < ranks.get("Ġ" + token[1:].lower(), math.inf)}
    return {word for word in words if rarities("en").get(word, 9) < 6.5}


def word_vectors() -> tuple[list[str], np.ndarray]:
    """The commonest words, with the main axes of BERT's vectors, so that "film" teaches "novel" too."""
    bert = "google-bert/bert-base-uncased"
    pieces = Path(hf_hub_download(bert, "vocab.txt")).read_text("utf-8").splitlines()
    rows = {piece: row for row, piece in enumerate(pieces)}
    with safe_open(hf_hub_download(bert, "model.safetensors"), "np") as file:
        table = file.get_tensor("bert.embeddings.word_embeddings.weight")
    english = sorted((w for w in pieces if w.isascii() and w.isalpha()), key=lambda w: rarities("en").get(w, 9))
    shortened = [word for word, rarity in rarities("en").items() if "'" in word and rarity < 4.5 and word[-2:] != "'s"]
    characters: Counter[str] = Counter()
    for word, rarity in rarities("zh").items():
        characters.update(dict.fromkeys(filter(is_unspaced, word), 10**-rarity))
    marks = [*"!\"#$%&'()+,-./:;=?@[]|~…\n", "'s", "1", "<year>", "<number>", EDGE_TOKEN]
    words = [
        "<other>",
        *marks,
        *sorted(shortened),
        *english[:ENGLISH_WORDS],
        *dict(characters.most_common(CHINESE_WORDS)),
    ]
    stand_ins = {"<year>": "1999", "<number>": "12", "\n": ".", "'s": "s"}
    found = np.array([0 if is_unspaced(w) else rows.get(stand_ins.get(w, w.split("'")[0] or w), 0) for w in words])
    vectors = table[found] - table[found[found > 0]].mean(axis=0)
    vectors = vectors @ np.linalg.svd(vectors[found > 0], full_matrices=False)[2][:BORROWED].T
    return words, (found > 0)[:, None] * vectors / vectors[found > 0].std(axis=0) / 4


def word_pairs() -> dict[str, float]:
    """Pairs of everyday words that go together, such as "special effects", with their share of running text."""
    name = "distilbert/distilgpt2"
    tokenizer, network = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)
    tokens = {token[1:]: n for token, n in tokenizer.get_vocab().items() if re.fullmatch("Ġ[a-z]+", token)}
    words = sorted(word for word in tokens if 2.9 < rarities("en").get(word, 9) < 5.6)
    ids, opening, pairs = torch.tensor([tokens[word] for word in words]), tokenizer(" about the").input_ids, {}
    for at in range(0, len(words), BATCH):
        with torch.no_grad():
            logits = network(torch.tensor([[*opening, n] for n in ids[at : at + BATCH]]), logits_to_keep=1).logits
        shares = torch.tensor([10 ** -rarities("en")[word] for word in words[at : at + BATCH]])[:, None]
        shares = shares * logits[:, 0].softmax(dim=1)[:, ids]
        pairs |= {
            f"{words[at + a]} {words[b]}": shares[a, b].item() for a, b in (shares > RAREST_PAIR).nonzero().tolist()
        }
    return pairs


class OrdinaryPhrases:
    """In how many of ReDial's dialogues each phrase is plain text. The lowest levels are for pairs that it lacks."""

    def __init__(self, dialogues: list[Dialogue]) -> None:
        self.pairs = word_pairs()
        self.by_fold, marked = [Counter() for _ in range(FOLDS)], Counter()
        for number, dialogue in enumerate(dialogues):
            keyed = (
                [key_of(word) for word in words]
                for text in sources.plain_texts([dialogue])
                for words in sources.phrases(text)
            )
            self.by_fold[number % FOLDS].update({"".join(keys) for keys in keyed if keys[0] and keys[-1]})
            forms = [form for name in sources.names_in([dialogue]) for form, _ in parse_name(name)[1]]
            marked.update({key_of(split_article(form)[1]) for form in forms})
        counts = sum(self.by_fold, Counter())
        # Where these are plain text, they are probably titles that no one marked.
        self.titles = {key for key, count in marked.items() if count * 1.5 >= counts[key]}

    def levels(self, without: int | None = None) -> dict[str, object]:
        folds = [counts for fold, counts in enumerate(self.by_fold) if fold != without]
        counts = {k: n for k, n in sum(folds, Counter()).items() if n >= 3 and k not in self.titles and len(k) <= 20}
        levels = {key_of(pair): min(int(math.log(share / RAREST_PAIR, 5)) + 1, 3) for pair, share in self.pairs.items()}
        levels |= {key: min(max(int(math.log2(n * FOLDS / len(folds))), 2) + 2, 11) for key, n in counts.items()}
        return {"phrases": sorted(levels), "phrase_levels": np.array([levels[key] for key in sorted(levels)], np.int8)}


class Recorder(Finder, SpanScorer):
    """Runs the linker's own search with the right answers, and keeps the inputs of each span that it weighs."""

    def __init__(self, lesson: Lesson, model: Model, unmarked: set[str], rng: random.Random) -> None:
        self.lesson, self.unmarked, self.rng = lesson, unmarked, rng
        self.names = names = list(dict.fromkeys([*lesson.names, *sorted(lesson.others)]))
        items = [row for row, name in enumerate(names) if name not in lesson.others]
        # The same catalogue as other owners would write it.
        style = rng.choices([str, str.lower, lambda name: re.sub(r" \(\d{4}\)$", "", name)], [65, 12, 23])[0]
        index = NameIndex(Catalog(map(style, names), items=items), model, "en")
        SpanScorer.__init__(self, index, model)
        Finder.__init__(self, index, self, 0.5)
        self.examples: list[tuple[int, list[int], bool]] = []

    def read(self) -> Examples:
        self.texts, self.mentions, self.labelled, openings = [], [], [], set()
        for dialogue in self.lesson.dialogues:
            openings.add(len(self.texts))
            labelled = set(sources.names_in([dialogue]))
            for message in dialogue:
                parts = [part if isinstance(part, str) else part.typed for part in message]
                ends = np.cumsum(list(map(len, parts))).tolist()
                self.texts.append("".join(parts))
                self.mentions.append([(ends[n - 1], ends[n], message[n].name) for n in range(1, len(parts), 2)])
                self.labelled.append(labelled)
        self.find(self.texts, openings, {}, {})
        columns, outputs, labels = zip(*self.examples, strict=True)
        applies = np.array([[output in each for output in OUTPUTS] for each in outputs])
        words, features = (part[:, columns].T.astype(np.int16) for part in self.inputs[:2])
        return words, features, applies, np.array(labels)

    def odds(self, tokens: Tokens, spans: SpanColumns, inputs: NetworkInputs) -> np.ndarray:
        """Each span's odds are its number, by which `judge` knows it."""
        self.inputs = inputs
        return np.arange(len(spans.first), dtype=float)[:, None].repeat(len(OUTPUTS), axis=1)

    def judge(self, span: Span, entry: Entry, history: DialogueSoFar) -> float:
        text, name = self.texts[span.text], self.names[entry.row]
        words = text[span.start : span.end]
        is_right, is_known = False, entry.kind not in (KEY, MODEL)
        for start, end, meant in self.mentions[span.text]:
            if start <= span.start and span.end <= end:
                rest = words_of(text[start : span.start] + " " + text[span.end : end])
                is_right = all(re.fullmatch(r"(?i)the|an?|from|\d{4}|s", word) for word in rest)
                if is_right and entry.kind == LEADING:
                    is_right = key_of(words) in key_of(meant) and key_of(name)[:20] == key_of(meant)[:20]
                break
        else:
            is_exact = words == entry.text and not words.islower() and entry.kind != LEADING and span.start > 0
            is_gap = name in self.labelled[span.text] and (span.words > 1 or span.capitals)
            if is_unspaced(words):
                is_gap = is_gap or (span.words > 2 and words not in rarities("zh"))
            else:
                is_gap = is_gap or (is_exact and span.words > 1)
            is_known = is_known and not (self.lesson.has_gaps and is_gap) and key_of(words) not in self.unmarked
        if is_known:
            self.examples.append((int(span.odds[0]), outputs_that_apply(span, entry, history), is_right))
        # Now and then it errs, as the linker will, so that the scorer does not take a repeat for proof.
        return 9.0 if is_right or (span.words == 1 and self.rng.random() < 0.02) else -9.0


@cache
def everyday_words(language: str) -> list[str]:
    return [
        word for word, rarity in rarities(language).items() if 3.3 < rarity < 5 and word.isalpha() and len(word) > 1
    ]


def film_lessons(
    data: Path, redial: list[Dialogue], sentences: sources.Sentences, rng: random.Random
) -> Iterator[Lesson]:
    films, mentioned = sources.read_films(data / "redial"), sources.names_in(redial)
    titles = {name: split_article(parse_name(name)[1][0][0])[1].lower() for name in mentioned}
    # Titles that are also everyday words teach the most about context.
    one_word = [name for name in mentioned if rarities("en").get(titles[name], 9) < 4.5]
    words = [titles[name] for name in mentioned if 3.5 < rarities("en").get(titles[name], 9) < 5.5]
    pool = mentioned + films + one_word * 8
    for number in range(4 * FOLDS):
        dialogues = [[sources.retyped(m, rng) for m in dialogue] for dialogue in redial[number % FOLDS :: FOLDS]]
        idioms = rng.sample(sentences.idioms, 150) + rng.sample(everyday_words("en"), 300)
        fakes = [rng.choice(["", "", "The "]) + idiom.title() for idiom in idioms]
        own, plain = pool + [f"{name} (2001)" for name in fakes] * 3, rng.sample(words, 300) + idioms
        dialogues += sentences.dialogues("films", 300, own, rng, word=plain)
        dialogues += sentences.dialogues("anything", 30, own, rng, word=plain)
        fakes += [
            *sources.decoys(dialogues, sentences.pairs, rng, any_case=True),
            *map(str.title, sources.PRONOUNS[3:]),
        ]
        fakes += rng.sample(sentences.slots["first"], 150) + rng.sample(sentences.slots["last"], 100)
        # Some titles are missing from any catalogue, and their parts are then no mentions.
        names = [name for name in films if rng.random() < 0.93]
        yield Lesson(dialogues, names + [f"{name} (2001)" for name in fakes], fold=number % FOLDS)
    for number in range(4):
        people = rng.sample(sentences.slots["person"], 500)
        genres = [genre.lower() if number % 2 else genre for genre in sentences.slots["genre"]]
        dialogues = sentences.dialogues(
            "films", 200, pool, rng, linked=("person", "genre"), word=words, person=people, genre=genres
        )
        yield Lesson(dialogues, films + people, frozenset(genres + people * (number < 2)))


def domain_lessons(data: Path, sentences: sources.Sentences, rng: random.Random) -> Iterator[Lesson]:
    sets = {domain: sources.read_domain(data, domain, held_out=False) for domain in sources.DOMAINS}
    catalogs = {domain: names for domain, (names, _) in sets.items()}
    goods = (name.split() for name in sources.read_domain(data, sources.PRODUCTS, held_out=False)[0])
    catalogs["products_en"] = [
        " ".join(w.upper() if re.search(r"\d", w) else w.title() for w in name) for name in goods
    ]
    catalogs["films_en"] = sources.read_films(data / "redial")
    for domain, (names, turns) in sets.items():
        real = [list(map(sources.marked, dialogue)) for dialogue in turns]
        for number in range(6):
            dialogues = [sources.lower_cased(d) if number == 5 else d for d in real]
            kept = list(dict.fromkeys(sources.names_in(real))) if number == 4 else names
            yield Lesson(
                dialogues,
                kept + sources.decoys(real, sentences.pairs, rng) * (number % 2),
                has_gaps=True,
                domains=(domain,),
            )
        for other, others in catalogs.items():
            for _ in range(3 if other == domain else other[-2:] == domain[-2:]):
                kinds = sources.kind_words(others)
                dialogues = [sources.renamed(dialogue, others, kinds, rng) for dialogue in real]
                fakes = [
                    name + " (2001)" * (other == "films_en") for name in sources.decoys(real, sentences.pairs, rng)
                ]
                yield Lesson(dialogues, others + fakes, has_gaps=True, domains=(domain, other))
    for domain, names in catalogs.items():
        language = domain[-2:]
        everyday = everyday_words(language)
        for size in (len(names), len(names), 300, 60, 60, 30, 30):
            own, words = rng.sample(names, size), rng.sample(everyday, min(size // 5, 200))
            slots = {"word" if language == "en" else "词": words}
            words += rng.sample(sentences.idioms, len(words) // 2) * (language == "en")
            fakes = [word.title() + " (2001)" * (domain == "films_en") for word in words]
            if domain == "products_en":
                # A product's title may open with its maker, or with the everyday name of its kind.
                kinds = [
                    " ".join(rng.choice(own).lower().split()[at : at + 2]) for at in (2, 3, 4) for _ in range(size // 8)
                ]
                slots["goods"] = [
                    kind for kind in kinds if kind and all(rarities("en").get(w, 9) < 5.6 for w in kind.split(" "))
                ]
                slots["brand"] = [name.split()[0] for name in own]
                own += [f"{kind.title()} {rng.choice(names)}" for kind in slots["goods"]]
            topic = "anything" if language == "en" else "Chinese"
            dialogues = sentences.dialogues(
                topic,
                min(size // 2, 200),
                own + fakes * (domain != "products_en"),
                rng,
                kinds=sources.kind_words(names),
                **slots,
            )
            fakes += [word.title() + " (2001)" * (domain == "films_en") for word in sources.PRONOUNS]
            yield Lesson(
                dialogues, own + fakes + sources.decoys(dialogues, sentences.pairs, rng)[: size // 3], domains=(domain,)
            )


def fit(model: Model, borrowed: np.ndarray, examples: Sequence[Examples]) -> Model:
    torch.manual_seed(0)
    words, features, applies, labels = (torch.from_numpy(np.concatenate(part)) for part in zip(*examples, strict=True))
    is_common = torch.bincount(words[:, [0, 1, REACH, REACH + 1]].flatten().long(), minlength=len(borrowed)) >= MIN_USES
    # Words further off give only their broad sense, or the scorer would learn sentences by heart.
    may_learn = torch.ones(2, REACH, BORROWED + LEARNED, 1)
    may_learn[:, NEAR:, FAR_AXES:] = 0
    may_learn, fixed = may_learn.flatten(0, 1), torch.from_numpy(borrowed).float()
    shapes = (len(borrowed), LEARNED), (PLACES, BORROWED + LEARNED, HIDDEN), (NUM_FEATURE_VALUES, HIDDEN)
    parts = [torch.nn.Parameter(torch.randn(shape) * 0.05) for shape in (*shapes, (HIDDEN, len(OUTPUTS)))]
    learned, places, by_feature, outputs = parts
    optimizer = torch.optim.AdamW(parts, weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, EPOCHS * (len(labels) // BATCH), pct_start=0.1)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(labels))[: len(labels) // BATCH * BATCH].view(-1, BATCH):
            # Some words are hidden, so that the scorer also copes with words that it does not know.
            seen = words[rows].long() * (torch.rand(BATCH, PLACES) > 2 * WORD_DROPOUT * torch.rand(BATCH, 1))
            vectors = torch.cat([fixed[seen], functional.embedding(seen, learned) * is_common[seen][..., None]], dim=2)
            hidden = vectors.flatten(1) @ (places * may_learn).flatten(0, 1)
            hidden = hidden + functional.embedding_bag(features[rows].long(), by_feature, mode="sum")
            odds = (functional.dropout(hidden.relu(), DROPOUT) * (applies[rows].float() @ outputs.T)).sum(dim=1)
            optimizer.zero_grad()
            functional.binary_cross_entropy_with_logits(odds, labels[rows].float()).backward()
            optimizer.step()
            schedule.step()
    weights = torch.cat([fixed, learned * is_common[:, None]], dim=1), places * may_learn, by_feature, outputs
    whole = [(part.detach() * SCALE).round().numpy().astype(np.int16) for part in weights]
    return replace(model, **dict(zip(WEIGHTS, whole, strict=True)))


def gather(data: Path) -> tuple[Model, np.ndarray, list[tuple[tuple[str, ...], Examples]]]:
    """A model with no weights yet, its borrowed word vectors, and each lesson's domains and examples."""
    rng = random.Random(0)
    redial, people, proper = sources.read_redial(data / "redial"), sources.read_people(data / "redial"), proper_words()
    first_names = Counter(person.split()[0].lower() for person in people)
    given = {name for name, n in first_names.items() if n > 1 and (name in proper or rarities("en").get(name, 9) > 4.2)}
    ordinary, (words, borrowed) = OrdinaryPhrases(redial), word_vectors()
    sentences, untrained = sources.Sentences(people, ordinary.pairs), dict.fromkeys(WEIGHTS, np.zeros(0))
    model = Model(CREDIT, words, frozenset(given), frozenset(proper - given), **ordinary.levels(), **untrained)
    models = {fold: replace(model, **ordinary.levels(fold)) for fold in range(FOLDS)}
    read = []
    for lesson in chain(film_lessons(data, redial, sentences, rng), domain_lessons(data, sentences, rng)):
        unmarked = set() if lesson.fold is None else ordinary.titles
        read.append((lesson.domains, Recorder(lesson, models.get(lesson.fold, model), unmarked, rng).read()))
    return model, borrowed, read


def leave_each_out(
    data: Path, model: Model, borrowed: np.ndarray, read: list[tuple[tuple[str, ...], Examples]]
) -> None:
    for domain in sources.DOMAINS:
        without = fit(model, borrowed, [examples for domains, examples in read if domain not in domains])
        with patch("recwiz_tok.linking.linker.trained_model", return_value=without):
            *_, f1 = linking.domain_scores(data, domain)
        print(f"{domain}, left out: F1 {f1.value:.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--leave-one-out", action="store_true", help="measure each domain with a scorer that lacks it")
    args = parser.parse_args()
    model, borrowed, read = gather(args.data)
    if args.leave_one_out:
        leave_each_out(args.data, model, borrowed, read)
    else:
        fit(model, borrowed, [examples for _, examples in read]).save(MODEL_FILE)
