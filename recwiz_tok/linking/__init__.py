"""Plain text to catalogue ids."""

from recwiz_tok.linking.answers import listed_titles
from recwiz_tok.linking.linker import Linker
from recwiz_tok.linking.titles import Candidate

__all__ = ["Candidate", "Linker", "listed_titles"]
