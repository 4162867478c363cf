"""What a set of dialogue files holds, and what in it would flatter a model."""

from recwiz_tok.audit.counts import audit
from recwiz_tok.audit.page import render_page

__all__ = ["audit", "render_page"]
