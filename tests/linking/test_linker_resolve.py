import json
import re

import pytest

from recwiz_tok import Catalog, Linker
from recwiz_tok.linking import listed_titles

NAMES = [
    *("31 (2016)", "Iron Man (2008)", "Iron Man 2 (2010)", "Sia (2001)", "Matrix, The (1999)", "Alien (1979)", "$"),
    *("Dune (1984)", "Dune (2021)", "12 Angry Men (1957)", "Frozen II (2019)", "Avengers: Endgame (2019)"),
    *("Blade Runner (1982)", "Blade Runner 2049 (2017)", "The Big Sick (2017)", "Inception (2010)", "1917 (2019)"),
    *("Star Wars: Episode V - The Empire Strikes Back (1980)", "Star Wars: Episode VI - Return of the Jedi (1983)"),
    *("Godfather: Part II, The (1974)", "Lives of Others, The (Das Leben der Anderen) (2006)", "Water (1985 film)"),
    *("The Haunting of Hell House (1999)", "Joker (2019)", "The Joker (1960)", "(500) Days of Summer (2009)"),
    *("C", "C#", "Mother (2017)", "mother! (2017)"),
]
LINKER = Linker(Catalog(NAMES))


def names(ids):
    return [None if entity_id is None else NAMES[entity_id] for entity_id in ids]


def test_every_name_resolves_to_itself():
    assert names(map(LINKER.resolve, NAMES)) == NAMES


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("the matrix", "Matrix, The (1999)"),
        ("Matrix (1999)", "Matrix, The (1999)"),
        ("Dune (1985)", "Dune (1984)"),
        ("Dune, 1984", "Dune (1984)"),
        ("Twelve Angry Men", "12 Angry Men (1957)"),
        ("Frozen 2", "Frozen II (2019)"),
        ("Endgame", "Avengers: Endgame (2019)"),
        ("Blade Runner 2049", "Blade Runner 2049 (2017)"),
        ("Inceptoin", "Inception (2010)"),
        ("Star Wars: The Empire Strikes Back", "Star Wars: Episode V - The Empire Strikes Back (1980)"),
        ("Star Wars (1983)", "Star Wars: Episode VI - Return of the Jedi (1983)"),
        ("The Godfather 2", "Godfather: Part II, The (1974)"),
        ("Das Leben der Anderen", "Lives of Others, The (Das Leben der Anderen) (2006)"),
        ("Inception (Christopher Nolan)", "Inception (2010)"),
        ("Water (1985)", "Water (1985 film)"),
        ("The Joker", "The Joker (1960)"),
        ("500 Days of Summer", "(500) Days of Summer (2009)"),
    ],
)
def test_resolves_other_spellings(title, name):
    assert names([LINKER.resolve(title)]) == [name]


@pytest.mark.parametrize(
    "title",
    [
        *(
            "300",
            "Iron Man 3",
            "Spy",
            "Aliens",
            "Alien: Covenant",
            "Dune (1999)",
            "Frozen",
            "The Big Short",
            "Star Wars",
        ),
        *("The Godfather", "The Godfather Part III", "The Haunting of Hill House", "Blade Runner 2050", "", "?"),
    ],
)
def test_never_settles_for_a_neighbour(title):
    assert LINKER.resolve(title) is None


LISTINGS = [
    "Sony WH-1000XM5 Wireless Noise Canceling Headphones, Black",
    "SanDisk Ultra Flair USB 3.0 Flash Drive, 64GB",
    "SanDisk Ultra Flair USB 3.0 Flash Drive, 128GB",
    "Lodge Pre-Seasoned Cast Iron Skillet with Assist Handle, 12 Inch",
    "Adobe Photoshop Elements 2023 Photo Editing Software for Windows",
    "Bounty Select-A-Size Paper Towels, White, Pack of 8",
    "Harry Potter and the Goblet of Fire",
]


@pytest.mark.parametrize(
    ("title", "row"),
    [
        ("sony wh1000xm5 bluetooth over-ear headset", 0),
        ("WH-1000XM5", 0),
        ("128 GB Sandisk Ultra Flair flash drive (USB 3.0)", 2),
        ('Lodge 12" cast iron skillet, pre-seasoned', 3),
        ("photoshop elements 2023 by adobe (photo editing, windows)", 4),
        ("Bounty paper towels select a size 8 ct", 5),
        ("Sony WH-1000XM4 Wireless Noise Canceling Headphones, Black", None),
        ("Sony WH-1000XM5 Wireless Noise Canceling Headphones, Silver", None),
        ("Hard carrying case for Sony WH-1000XM5", None),
        ("SanDisk Ultra Flair USB 3.0 Flash Drive, 256GB", None),
        ("SanDisk Ultra Flair USB 3.0 Flash Drive", None),
        ("Lodge Pre-Seasoned Cast Iron Skillet with Assist Handle, 10 Inch", None),
        ("Adobe Photoshop Elements 2024 Photo Editing Software for Windows", None),
        ("Bounty Select-A-Size Paper Towels, White, 12 Pack", None),
        ("Harry Potter and the Chamber of Secrets", None),
        ("Stainless steel garlic press", None),
    ],
)
def test_another_shops_title_resolves_if_its_model_and_sizes_agree(title, row):
    assert Linker(Catalog(LISTINGS)).resolve(title) == row


def test_attributes_and_keys_resolve_namesakes():
    artists = {"artist": ["Adele", "Lionel Richie", "Beyoncé"]}
    linker = Linker(Catalog(["Hello", "Hello", "Halo"], keys=["T-1001", "T-1002", "3"], attributes=artists))
    titles = ["Hello by Lionel Richie", "Lionel Richie - Hello", "T-1002", "Hello by Beyonce", "3"]
    assert list(map(linker.resolve, titles)) == [1, 1, 1, None, None]
    answer = '1. **Hello** by Lionel Richie\n2. "Hello" - Adele\n3. "Hello" by Beyoncé\n4. T-1002'
    assert linker.resolve_answer(answer) == [1, 0, None, 1]
    assert linker.resolve_answer('[{"title": "Hello", "artist": "Lionel Richie"}]') == [1]


def test_candidates_show_what_resolve_passes_over():
    best, other = LINKER.candidates("Dune (1984)")
    assert names([best.entity_id, other.entity_id]) == ["Dune (1984)", "Dune (2021)"]
    assert 1 == best.score > other.score
    assert len(LINKER.candidates("Star Wars")) == 2
    assert len(LINKER.candidates("Star Wars", limit=1)) == 1


def test_popularity_then_recency_settles_a_shared_title():
    assert names([LINKER.resolve("Dune")]) == ["Dune (2021)"]
    assert Linker(Catalog(["Dune (1984)", "Dune (2021)"], popularity=[2, 1])).resolve("Dune") == 0


@pytest.mark.parametrize(
    ("answer", "titles"),
    [
        ("1. 12 Angry Men\n2) 300\n(3) 1917\n4.Up", ["12 Angry Men", "300", "1917", "Up"]),
        ("12 Angry Men\n21 Jump Street\n3:10 to Yuma\n2001: A Space Odyssey", None),
        ("12 Angry Men", None),
        ("1 Heat\n2 12 Angry Men", ["Heat", "12 Angry Men"]),
        ("Sure! Try these:\n\n- Heat\n- 8 Mile\n\nEnjoy!", ["Heat", "8 Mile"]),
        ("Try: 1. Iron Man 2, 2. Apollo 13 3. Up", ["Iron Man 2", "Apollo 13", "Up"]),
        ("1. **Dune** (1984) - sand\n   - Why: worms\n**2. Heat**: a heist", ["Dune (1984)", "Heat"]),
        ('1. "Emma" by Jane Austen\n2. Dune by Frank Herbert\n3. Stand by Me', ["Emma", "Dune", "Stand by Me"]),
        ("1. Alien: Covenant - a crew finds something\n2. Heat: robbers meet their match", ["Alien: Covenant", "Heat"]),
        ("1. Dune (2021), with sand", ["Dune (2021)"]),
        (
            '1. "Crocodile" Dundee\n2. M*A*S*H\n3. Death by Hanging',
            ['"Crocodile" Dundee', "M*A*S*H", "Death by Hanging"],
        ),
        ("1、《英雄》\n2、活着", ["英雄", "活着"]),
        ("", []),
    ],
)
def test_listed_titles(answer, titles):
    assert listed_titles(answer) == (answer.splitlines() if titles is None else titles)


def test_an_answer_keeps_its_ranks():
    answer = "Here you go:\n1. 12 Angry Men\n2. Iron Man 3\n3. **The Matrix** - a classic"
    assert names(LINKER.resolve_answer(answer)) == ["12 Angry Men (1957)", None, "Matrix, The (1999)"]


LIST = "1. Dune (1984)\n2. Spy Kids\n3. Alien"


@pytest.mark.parametrize(
    "answer",
    [
        f"<think>\nNot these:\n1. Inception\n2. Joker\n</think>\n\n{LIST}",
        f"They want space.\n1. Inception is out.\n</think>{LIST}",
        f"They liked:\n1. Inception\n2. Joker\n\n**Final answer:**\n{LIST}",
        f"1. Joker is too dark.\n<answer>\n{LIST}\n</answer>",
        f"# Picks\n{LIST}\n\nThey share:\n- sand\n- dread",
        "Sure!\nI think that you will like these.\nDune (1984)\nSpy Kids\nAlien\nEnjoy the show! 🍿",
        "```text\nDune (1984)\nSpy Kids\nAlien\n```",
        '["Dune (1984)", "Spy Kids", "Alien"]',
        'Here you go: ["Dune (1984)", "Spy Kids", "Alien", "Incep',
        '```json\n{"why": "space", "picks": [\n {"rank": 1, "title": "Dune", "year": 1984},\n {"rank": 2, "title": '
        '"Spy Kids"},\n {"rank": 3, "title": "Alien", "year": 1979}]}\n```',
        '{"movie": "Dune", "year": 1984}\n{"movie": "Spy Kids"}\n{"movie": "Alien"}',
        '{"1": "Dune (1984)", "2": "Spy Kids", "3": "Alien"}',
        "| # | Genre | Film | Year |\n|--|:--|--|--|\n| 31 | Epic | **Dune** | 1984 |\n| 32 | Fun | Spy Kids | 2001 |\n"
        "| 33 | Fear | Alien | 1979 |\nHave fun!",
        "## Picks\n### Dune\n- Year: 1984\n### Spy Kids\n- Why: gadgets\n### Alien\n- Why: dread",
        "**Dune** (1984)\n- Why: sand\n\n**Spy Kids**\n- Why: gadgets\n\n**Alien**\n- Why: dread",
        "### Light\n- Dune (1984)\n- Spy Kids\n### Dark\n- Alien",
        "1. Light\n   - Dune (1984)\n   - Spy Kids\n2. Dark\n   - Alien",
        "['Dune (1984)', 'Spy Kids', 'Alien']",
        "Based on your taste I picked these films\n<item>Dune (1984)</item>\nSpy Kids\nAlien (Sci-Fi)",
        f"They liked:\n- Inception\n- Joker\n- Frozen II\nSo I recommend:\n{LIST}\n\nAll are older than Joker (2019)",
        "1. Dune (1984): epic\n2. Spy Kids\n3. Alien - like Inception (2010), with teeth",
        "- Dune (1984)\n  - sand\n- Spy Kids\n  - gadgets\n- Alien",
        "1. [Dune](https://example.com/dune) (1984)\n2. `Spy Kids`\n3. Title: Alien",
    ],
)
def test_an_answer_in_any_layout_gives_one_entry_for_each_item(answer):
    assert names(LINKER.resolve_answer(answer)) == ["Dune (1984)", None, "Alien (1979)"]


@pytest.mark.parametrize(
    "entry",
    [
        *("Dune - YEAR", "Dune [YEAR]", "YEAR - Dune", "(YEAR) Dune", "Dune (David Lynch, YEAR)", "Dune | YEAR | epic"),
        *("**Dune** - sand and worms (YEAR)", "Dune, directed by David Lynch (YEAR)", '"Dune", released in YEAR'),
    ],
)
def test_a_year_counts_anywhere_in_an_entry(entry):
    answer = "\n".join(f"- {entry.replace('YEAR', year)}" for year in ("1984", "2021", "1999"))
    assert names(LINKER.resolve_answer(answer)) == ["Dune (1984)", "Dune (2021)", None]


def test_reasoning_that_was_cut_short_recommends_nothing():
    assert LINKER.resolve_answer("<think>Perhaps\n1. Alien\n2. Inception") == []


@pytest.mark.parametrize("layout", ["{}", "1. {}", "- {}", "1. **{}**", "1. {} - you will surely like this one"])
def test_an_entry_that_is_exactly_a_name_resolves(layout):
    odd = ["Hello by Lionel Richie", "Hello", "(500) Days", "Days", "Pens: pack with twelve colours", "1. Outside"]
    odd += ["Here is what we know:", "Mug (2019) - Blue", "Mug (2019)", '"Heroes" (Live)', "Enjoy!"]
    linker = Linker(Catalog(odd))
    assert linker.resolve_answer("\n".join(map(layout.format, odd))) == list(range(len(odd)))


def test_an_answer_in_prose_gives_its_mentions():
    ids = LINKER.resolve_answer("You might like Inception or The Matrix.")
    assert names(ids) == ["Inception (2010)", "Matrix, The (1999)"]


def test_real_answers(data):
    linker = Linker(Catalog.from_file(data / "linking/films.txt"))
    resolved = 0
    for record in map(json.loads, (data / "llm-answers/gpt4_inspired.jsonl").read_bytes().splitlines()):
        answer = record["resp"]["choices"][0]["message"]["content"]
        titles, ids = listed_titles(answer), linker.resolve_answer(answer)
        assert len(titles) == len(ids) == 20
        for title, entity_id in zip(titles, ids, strict=True):
            if entity_id is not None:
                resolved += 1
                if sequel := re.search(r" ([23])$", title):
                    spellings = {"2": "2|II|Two", "3": "3|III|Three"}[sequel[1]]
                    assert re.search(rf"\b({spellings})\b", linker.catalog.name(entity_id))
    assert resolved > 0.93 * 228 * 20
