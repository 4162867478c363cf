"""A catalogue name taken apart: its year, and the forms in which people write it."""

import re

from recwiz_tok.linking.listings import COLOURS
from recwiz_tok.linking.model_numbers import model_numbers

# How a form relates to its name, most faithful first. From MODEL on, a form may fit several names and so mean none.
# LEADING is any run of a name's first words. A SERIES form means the work only with its year, or as "the new" one.
KINDS = FULL, ALTERNATIVE, SHORTENED, KEY, MODEL, SUBTITLE, HEAD, SERIES, LEADING = range(9)

YEAR = r"(?:18[89]\d|19\d\d|20\d\d)"
_LAST_BRACKET = re.compile(r"[(（\[]([^()（）\[\]]*)[)）\]]$")
_DATED = re.compile(rf"\s*({YEAR})(?:\s*[-–]\s*\d*|\s.*)?$")
_QUALIFIER = re.compile(r"(?i)\b(?:film|movie|series|novel|book|album|song|band|game|edition|version|TV)\b")
_SECOND_TITLE = re.compile(r"\((?:a\.k\.a\.|aka|The) [^()]*\)$")
_DESCRIBES = re.compile(rf"(?i)\bmade in\b|\b(?:colou?rs?|pack|count|size|{'|'.join(sorted(COLOURS))})$")
_PRODUCT_YEAR = re.compile(rf"(?i)\({YEAR} (?:edition|model|version|release)\)")
_INVERTED = re.compile(r"(.+?), (The|An?|L[ae]s?|L'|Los|El|Il|Der|Die|Das|Une?)(?=$|:| - | \()")
_DIVIDER = re.compile(r": |：| [-–—] |, or |; | or(?=:| \()")
_NUMBER = r"(?:\d{1,2}|[IVX]{1,4}|One|Two|Three|Four|Five|Six)"
_INSTALMENT = re.compile(rf"(?i:\b(?:part|chapter|vol|volume|episode|book)\b)\.? ({_NUMBER})\b")
_NUMBERED = re.compile(rf"(.+?) ({_NUMBER})$")
_EPISODE_OF = re.compile(r"(\S+ \S+) (?:and|&) the (\S+ \S.*)")
_OWNED = re.compile(r"\S+ \S+['’]s (\S+ \S.*)")
_VERSUS = re.compile(r"(?i) (?:(v)|vs|versus)\.? ")
# Most titles have one form, and this spares them the work.
_MAY_VARY = re.compile(
    r"[:：;(]|['’]s | (?:[-–—] |or |and the |& the |[vV][s. e]|[Pp]art |Chapter |Episode |Book |Vol|[2-9]$|I[IV]I?$)"
)
_MAX_BRACKETS = 4
_MAX_VARIED_LENGTH = 300
# A longer name is a listing, whose parts describe the thing and do not name it.
_MAX_TITLE_WORDS = 10


def parse_name(name: str, *, is_work: bool = False) -> tuple[int | None, list[tuple[str, int]]]:
    """The year, and each form with its kind. The first form is the full title.

    A work, which a name with a year mostly is, may go by its subtitle or by a second title in brackets.
    """
    bare = undated = name.strip()
    year, brackets = None, list[str]()
    for _ in range(_MAX_BRACKETS):
        if not bare.endswith((")", "）", "]")) or not (bracket := _LAST_BRACKET.search(bare, 1)):
            break
        bare, inside = bare[: bracket.start()].rstrip(), bracket[1].removeprefix("a.k.a. ").removeprefix("aka ")
        if year is None and (dated := _DATED.match(inside)):
            year, undated = int(dated[1]), undated if brackets else bare
        else:
            brackets.append(inside)
    others = [(undated, ALTERNATIVE)] if brackets else []
    details = [inside for inside in brackets if not (_QUALIFIER.search(inside) or _is_lower_case(inside, bare))]
    title = _article_first(bare)
    is_work = is_work or bool(not _PRODUCT_YEAR.search(name) if year else _SECOND_TITLE.search(name))
    if len(title) <= _MAX_VARIED_LENGTH and _MAY_VARY.search(title):
        others += _short_forms(title, is_work=is_work)
    others += [(number, MODEL) for number in model_numbers(undated)]
    if details and not is_work:
        # The brackets tell a branch, an edition or a colour from its fellows, and name nothing alone.
        return year, [(undated, FULL), (title, HEAD), *others[1:]]
    if title.count(" ") < _MAX_TITLE_WORDS:
        others += [(_article_first(inside), SUBTITLE) for inside in details]
    return year, [(title, FULL), *others]


def _is_lower_case(inside: str, title: str) -> bool:
    """Whether brackets hold a kind of thing, as in "Prince (musician)"."""
    return inside.islower() and not title.islower()


def _article_first(title: str) -> str:
    inverted = _INVERTED.match(title) if ", " in title else None
    return f"{inverted[2]} {inverted[1]}{title[inverted.end() :]}".replace("L' ", "L'") if inverted else title


def _short_forms(title: str, *, is_work: bool) -> list[tuple[str, int]]:
    forms = []
    if versus := _VERSUS.search(title):
        forms.append((_VERSUS.sub(" vs " if versus[1] else " v ", title), ALTERNATIVE))
    if title.endswith(" or"):
        forms.append((title.removesuffix(" or"), ALTERNATIVE))
    head, *rest = _DIVIDER.split(title)
    subtitle = rest[-1] if rest and not _INSTALMENT.fullmatch(rest[-1]) else None
    if instalment := _INSTALMENT.search(title, 1):
        series, number = title[: instalment.start()].rstrip(" :,-–—"), instalment[1]
        forms += [(f"{series} {number}", SHORTENED), (title[: instalment.end()], SHORTENED)]
        forms.append((f"{series} part {number}", SHORTENED))
        if subtitle:
            forms += [(f"{series} {subtitle}", SHORTENED), (series, SERIES)]
        if number in ("1", "I", "One"):
            forms += [(series, HEAD), (f"{series} 1", SHORTENED)]
        if len(rest) > 1 and not subtitle:
            forms += [(" ".join(rest), SUBTITLE), (rest[0], HEAD)]
    elif subtitle and (numbered := _NUMBERED.match(head)):
        forms += [(head, SHORTENED), (f"{numbered[1]} {subtitle}", SHORTENED)]
    elif numbered := _NUMBERED.match(title):
        forms += [(f"{numbered[1]} part {numbered[2]}", SHORTENED), (numbered[1], SERIES)]
    elif subtitle:
        forms.append((head, HEAD))
    if subtitle:
        # After a dash, a name that is no work's has a town or a size.
        is_short = title.count(" ") < _MAX_TITLE_WORDS
        if is_work or instalment or (re.search("[:：]", title) and is_short and not _DESCRIBES.search(subtitle)):
            forms.append((subtitle, SUBTITLE))
    elif episode := _EPISODE_OF.match(title):
        forms += [(episode[2], SUBTITLE), (f"{episode[1]} {episode[2]}", SHORTENED), (episode[1], HEAD)]
    if is_work and (owned := _OWNED.match(title)):
        forms.append((owned[1], SUBTITLE))
    return forms
