"""Filling the page templates. Every value is escaped on its way in."""

from pathlib import Path
from typing import Any

from recwiz_tok.errors import InputError
from recwiz_tok.files.display import printable, showable


def render(template: str, longest_text: int | None = None, **values: Any) -> str:
    import jinja2
    from markupsafe import Markup

    def shown(value: Any) -> Any:
        if isinstance(value, int | float):
            return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"
        if isinstance(value, Markup):
            return value
        text = str(value)
        return showable(text if len(text) <= (longest_text or len(text)) else text[:longest_text] + "…")

    loader = jinja2.PackageLoader(__package__ or "")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, finalize=shown, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["printable"] = printable
    return environment.get_template(template).render(values)


def check_page_name(path: Path | None) -> None:
    """Otherwise `stats --html train.jsonl test.jsonl` would write over the first file."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--html takes the page to write, ending in .html, not {path}")
