"""Catalogues that are not films: shops, places, music, and Chinese."""

import gzip
import json
import re
from collections import Counter

import pytest

from recwiz_tok import Catalog, Corpus, Dialogue, InputError, Linker, Mention, Turn

GOODS = {
    "Sony WH-1000XM5 Wireless Noise Canceling Headphones, Black": "HP-20431",
    "Sony WH-1000XM4 Wireless Noise Canceling Headphones, Black": "17",
    "Makita Cordless Drill Driver Kit XFD131 with 3.0Ah Battery (Teal)": "drill",
    "Hard Travel Case for Bose QC45X Headphones (Made in USA)": None,
    "Hydro Flask Wide Mouth Bottle with Straw Lid, 32oz - Assorted Colors": "9780141439518",
    "Apple AirPods Pro (2nd Generation)": None,
    "Anker PowerCore 10000 Portable Charger, 128GB Bundle [Renewed]": None,
    "Acme Kitchen Timer AT1130 with Loud Alarm and Magnet": None,
}
SHOP = Linker(Catalog(GOODS, keys=list(GOODS.values()), attributes={"brand": [name.split()[0] for name in GOODS]}))
PLACES = Linker(
    Catalog(
        [
            *("Copper Kettle Steakhouse", "Zanzibar Kitchen & Bar", "Marlowe's", "Golden Lotus - Fresno"),
            *("Golden Lotus - Modesto", "Blue Heron Inn", "Blue Heron Marina Cafe", "Olive Branch (Reno)", "Kiln"),
        ]
    )
)
SONGS = Linker(
    Catalog(
        ["Circles", "Circles", "Circles", "Stay", "Castle", "Lorde", "Good Days"],
        attributes={"artist": ["Mac Miller", "Post Malone", "Atlantic Starr", "Rihanna", "Halsey", None, "SZA"]},
        popularity=[9, 5, 1, 5, 5, 5, 5],
    )
)
CHINESE = Linker(
    Catalog(["长城", "西湖", "想你", "人生", "海底捞(西单店)", "海底捞(望京店)", "老舍茶馆(前门店)", "上海博物馆"])
)


def check(linker, *turns, **context):
    """The last turn has each mention that is expected as [words|id]."""
    plain = [re.sub(r"\[([^\[]*?(?:\[.*?\])?)\|\d+\]", r"\1", turn) for turn in turns]
    text = plain[-1]
    for start, end, entity_id, _ in reversed(linker.find(plain, **context)[-1]):
        text = f"{text[:start]}[{text[start:end]}|{entity_id}]{text[end:]}"
    assert text == turns[-1]


@pytest.mark.parametrize(
    ("linker", "text"),
    [
        (PLACES, "Book a table at [Copper Kettle|0] for two."),
        (PLACES, "I want to eat at [Zanzibar|1] tonight."),
        (PLACES, "How about [Olive Branch|7]?"),
        (SHOP, "Is the [Hydro Flask Wide Mouth|4] any good?"),
        (SHOP, "I bought the [Makita XFD131|2] last week"),
        (SHOP, "is the [xfd-131|2] in stock?"),
        (SHOP, "[WH 1000 XM5|0] or [sony wh1000xm4|1]?"),
        (SHOP, "Are the [airpods pro|5] any good?"),
        (SHOP, "I like my [1000XM4|1]."),
        (SHOP, "Please send [HP-20431|0] and [9780141439518|4]."),
    ],
)
def test_part_of_a_name_that_picks_out_one_entity_links(linker, text):
    check(linker, text)


@pytest.mark.parametrize(
    ("linker", "text"),
    [
        *((PLACES, text) for text in ("Is there anything in Fresno?", "I live in Reno.", "Try Blue Heron.")),
        *((PLACES, text) for text in ("Let's eat at Golden Lotus.", "I want a steakhouse or a kitchen & bar.")),
        *((SHOP, text) for text in ("I want it in Assorted Colors", "Is it Made in USA?", "I like Teal.")),
        *((SHOP, text) for text in ("Have you anything by Makita?", "Try the Sony.", "I need 128GB or 32oz.")),
        *((SHOP, text) for text in ("I own a Bose QC45X.", "Is the WH-1000XM6 out?", "Is the XFD1310 out?")),
        *((SHOP, text) for text in ("I need 17 of the drill.", "Come at 11 30.", "Is it the 2nd Generation?")),
    ],
)
def test_a_fragment_that_names_nothing_never_links(linker, text):
    check(linker, text)


@pytest.mark.parametrize(
    ("linker", "text"),
    [
        (PLACES, "A table for 4 at [Kiln|8] in Fresno, please."),
        (PLACES, "Your booking at [Marlowe's|2] is confirmed."),
        (PLACES, "Book the [Blue Heron Inn|5] 4 star room, or eat at [copper kettle steakhouse|0]."),
        (PLACES, "we stayed at the [blue heron inn|5] last year"),
        (SONGS, "Play the song [Stay|3] in the kitchen."),
        (SONGS, "Anything like [Castle|4] by Halsey, or something by [Lorde|5]?"),
        (SONGS, "i keep playing [good days|6] by sza"),
        (SONGS, "We stay in a castle and walk in circles."),
    ],
)
def test_exact_names_win_unless_they_are_ordinary_words_in_an_ordinary_place(linker, text):
    check(linker, text)


@pytest.mark.parametrize(
    "text", ["I need folders in assorted colors", "Is it Made in USA?", "A table in Fremont.", "I like Navy Blue."]
)
def test_nor_does_a_fragment_after_a_colon_or_before_a_products_year(text):
    names = ["Pens: Assorted Colors", "Ruler: Made in USA", "Jade Palace: Fremont", "Diary - Navy Blue (2024 Edition)"]
    check(Linker(Catalog(names)), text)


def test_a_product_line_needs_no_brand_but_its_tier_must_agree():
    phones = [
        "Apple iPhone 15 Pro, 256GB, Blue",
        "Apple iPhone 15, 128GB, Black",
        "Samsung Galaxy S24 Ultra Phone, 512GB",
    ]
    linker = Linker(Catalog(phones))
    check(linker, "Is the [iPhone 15|1] or the [iphone 15 pro|0] as good as the [Galaxy S24 Ultra|2]?")
    check(linker, "Have you the iPhone 15 Plus, the iPhone 14 or anything by Samsung?")


def test_attributes_choose_among_namesakes():
    check(SONGS, "Play [Circles|0].")
    check(SONGS, "Play [Circles|1] by Post Malone, then Atlantic Starr's [Circles|2].")
    check(SONGS, "I love post malone.", "Then try [Circles|1].")
    check(SONGS, "Play Circles by Post Malone.", "No, [Circles|2] by Atlantic Starr.")
    chain = Linker(Catalog(["Pizza Express"] * 3, attributes={"city": ["Leeds", "York", "New York"]}))
    check(chain, "Book [Pizza Express|2] in New York.")
    bistro = Linker(Catalog(["Bistro Lulu"], attributes={"city": ["Reno"]}))
    check(bistro, "Is there a bistro in Reno?")
    check(chain, "I am in York.", "Noted.", "Try [Pizza Express|1].")


def test_the_rest_of_a_name_chooses_a_branch():
    check(PLACES, "Book [Golden Lotus|4] in Modesto.")
    check(PLACES, "I am in Fresno.", "Try [Golden Lotus|3].")
    check(CHINESE, "我想去望京的[海底捞|5]吃饭。")


def test_what_was_shown_or_mentioned_comes_first():
    check(SONGS, "Here are some.", "Play [Circles|2].", shown=[[3, 2], []])
    check(PLACES, "Try the Blue Heron Marina Cafe.", "Is [Blue Heron|6] open late?")
    turns = [Turn("assistant", "Here are some.", shown=[3, 2]), Turn("user", "Play Circles, then the first one.")]
    corpus = Corpus.from_dialogues([Dialogue(turns), Dialogue(turns[1:])], SONGS.catalog)
    assert SONGS.link(corpus).entity_ids.tolist() == [2, 3, 0]
    with pytest.raises(InputError, match="not in the catalogue"):
        SONGS.find(["hi"], shown=[[99]])


def test_a_retired_entity_links_but_a_live_namesake_comes_first():
    linker = Linker(
        Catalog(["Trail Runner Pro", "Trail Runner Pro", "Summit Parka"], retired=[0, 2], popularity=[9, 1, 1])
    )
    check(linker, "I bought the [Trail Runner Pro|1] and the [Summit Parka|2].")
    assert linker.resolve("Trail Runner Pro") == 1


def test_a_place_picks_from_the_last_list():
    offer = "I have Kiln, Marlowe's and Zanzibar Kitchen & Bar."
    check(PLACES, offer, "[The second one|2], please.")
    check(PLACES, offer, "Is the first one open?", "It is.", "Then not [the last option|1] but [the 1st one|8].")
    check(PLACES, offer, "Or else Blue Heron Inn or Copper Kettle.", "I'll take [the second one|0].")
    check(PLACES, "These are near you.", "I'll take [the third one|7].", shown=[[0, 1, 7], []])
    check(CHINESE, "推荐您去长城或者上海博物馆。", "那就[第二个|7]吧。")


@pytest.mark.parametrize(
    "turns",
    [
        ["The second one, please."],
        ["Try Kiln or Marlowe's.", "The third one, please."],
        ["Try Kiln or Marlowe's.", "Or else the Blue Heron Inn.", "The second one, please."],
        ["Try Kiln or Marlowe's.", "The last one I visited was dull."],
        ["Try Kiln or Marlowe's.", "I have two more. The first one is [Blue Heron Inn|5]."],
    ],
)
def test_a_place_needs_a_list_to_pick_from(turns):
    check(PLACES, *turns)


@pytest.mark.parametrize(
    "text",
    [
        *("推荐您去[长城|0]看看。", "附近有[西湖|1]、[上海博物馆|7]等。", "我在上海，博物馆很多。", "让我想想。你呢？"),
        *("这个人生病了。", "去[老舍茶馆（前门店）|6]吧。", "我想去[老舍茶馆|6]。", "我家在前门店旁边。"),
    ],
)
def test_chinese(text):
    check(CHINESE, text)


@pytest.mark.parametrize(
    "name",
    [
        *("Apple AirPods Pro (2nd Generation)", "Anker Charger [Renewed]", "(500) Days of Summer", "Mamma Mia!"),
        *(
            "Heat (1995 film)",
            "Bear Creek Brewing Co.",
            'Oak Shelf, 36"',
            "Matrix, The (1999)",
            "Gel Pens (pack of 12)",
        ),
    ],
)
def test_a_span_is_the_whole_name(name):
    text = f"Have you tried {name} yet (or not)?"
    (mention,) = Linker(Catalog([name])).find([text])[0]
    assert text[mention.start : mention.end] == name


def test_a_bracket_that_the_mention_did_not_open_stays_outside():
    check(PLACES, "Somewhere quiet (such as [Blue Heron Inn|5]) would do.")


def test_a_mention_with_no_span_gets_one_and_is_not_doubled():
    label = Mention(None, None, 3, 0.9)
    assert SONGS.find(["If you stay, I will play Stay."], known=[[label]]) == [[Mention(25, 29, 3, 0.9)]]
    assert SONGS.find(["Play something."], known=[[label]]) == [[label]]
    assert SONGS.find(["Play Circles."], known=[[label._replace(entity_id=2)]]) == [[Mention(5, 12, 2, 0.9)]]
    strict = Linker(SONGS.catalog, min_confidence=1)
    assert strict.find(["If you stay, I will play Stay."], known=[[label]]) == [[Mention(25, 29, 3, 0.9)]]
    picked = SONGS.find(["Here.", "The second one."], known=[[], [label]], shown=[[4, 3], []])
    assert picked[1] == [Mention(0, 14, 3, 0.9)]


def test_a_shops_titles(data):
    items = json.loads(gzip.decompress((data / "amazon/office_items.json.gz").read_bytes()))
    titles = list(dict.fromkeys(item["title"] for item in items.values()))
    linker = Linker(Catalog(titles))

    def linked(dialogues):
        turns = [[Turn(("user", "assistant")[n % 2], text) for n, text in enumerate(each)] for each in dialogues]
        return [
            turn.mentions
            for dialogue in linker.link(Corpus.from_dialogues(map(Dialogue, turns)))
            for turn in dialogue.turns
        ]

    whole = linked([f"Try the {title} for that."] for title in titles)
    assert [[m[:3] for m in each] for each in whole] == [[(8, 8 + len(title), n)] for n, title in enumerate(titles)]
    openings = [" ".join(title.split()[:5]) for title in titles]
    counts = Counter(map(str.lower, openings))
    unique = [n for n, opening in enumerate(openings) if counts[opening.lower()] == 1]
    short = linked([f"Do you have the {openings[n]} in stock?"] for n in unique)
    assert sum([m.entity_id for m in each] == [n] for n, each in zip(unique, short, strict=True)) > 0.97 * len(unique)
    lines = (data / "domains/restaurants_en/dialogues.jsonl").read_bytes().splitlines()
    others = linked([turn["text"] for turn in json.loads(line)["turns"]] for line in lines)
    assert sum(map(bool, others)) < 0.002 * len(others)
