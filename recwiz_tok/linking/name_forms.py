"""A catalogue name taken apart: its year, and the forms in which people write it."""

import re

# How a form relates to its name, most faithful first. A SERIES form means the work only along with its year.
FULL, ALTERNATIVE, SHORTENED, SUBTITLE, HEAD, SERIES = range(6)

YEAR = r"(?:18[89]\d|19\d\d|20\d\d)"
_LAST_BRACKET = re.compile(r"[(（\[]([^()（）\[\]]*)[)）\]]$")
_DATED = re.compile(rf"\s*({YEAR})(?:\s*[-–]\s*\d*|\s.*)?$")
_QUALIFIER = re.compile(r"(?i)\b(?:film|movie|series|novel|book|album|song|band|game|edition|version|TV)\b")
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


def parse_name(name: str) -> tuple[int | None, list[tuple[str, int]]]:
    """The year, and each form with its kind. The first form is the full title."""
    title, year, others = name.strip(), None, []
    for _ in range(_MAX_BRACKETS):
        if not title.endswith((")", "）", "]")) or not (bracket := _LAST_BRACKET.search(title, 1)):
            break
        title, inside = title[: bracket.start()].rstrip(), bracket[1].removeprefix("a.k.a. ").removeprefix("aka ")
        if year is None and (dated := _DATED.match(inside)):
            year = int(dated[1])
        elif inside and not _QUALIFIER.search(inside):
            others.append((f"{title} {inside}", ALTERNATIVE))
            if not inside.islower():
                others.append((_article_first(inside), ALTERNATIVE))
    title = _article_first(title)
    if len(title) <= _MAX_VARIED_LENGTH and _MAY_VARY.search(title):
        others += _short_forms(title)
    return year, [(title, FULL), *others]


def _article_first(title: str) -> str:
    inverted = _INVERTED.match(title) if ", " in title else None
    return f"{inverted[2]} {inverted[1]}{title[inverted.end() :]}".replace("L' ", "L'") if inverted else title


def _short_forms(title: str) -> list[tuple[str, int]]:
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
        forms.append((f"{numbered[1]} part {numbered[2]}", SHORTENED))
    elif subtitle:
        forms.append((head, HEAD))
    if subtitle:
        forms.append((subtitle, SUBTITLE))
    elif episode := _EPISODE_OF.match(title):
        forms += [(episode[2], SUBTITLE), (f"{episode[1]} {episode[2]}", SHORTENED), (episode[1], HEAD)]
    if owned := _OWNED.match(title):
        forms.append((owned[1], SUBTITLE))
    return forms
