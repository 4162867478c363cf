"""How public data sets spell entity names."""

import re
import unicodedata
from urllib.parse import unquote

_DBPEDIA = re.compile(r"<?https?://dbpedia\.org/resource/([^\s<>]+)>?")


def one_spaced(text: str) -> str:
    return " ".join(text.split())


def name_key(name: str) -> str:
    """Equal for names that look the same: spacing, and how accents are stored, do not count."""
    return unicodedata.normalize("NFC", one_spaced(name))


def dbpedia(name: str) -> tuple[str, str] | None:
    """If the name is a DBpedia URI: its title, and the URI in the one spelling used as an outside id."""
    if not (match := _DBPEDIA.fullmatch(name)):
        return None
    return one_spaced(unquote(match[1]).replace("_", " ")) or name, f"<http://dbpedia.org/resource/{match[1]}>"


def redial_aliases(title: str) -> list[str]:
    """A few ReDial titles are percent-encoded, as in "Why Him%3F". The title stays as models met it."""
    return [decoded] if "%" in title and (decoded := unquote(title)) != title else []
