"""The examples in the README and docs/ print what they show, links lead somewhere, and public names are documented."""

import re
import shutil
from pathlib import Path
from unittest import mock

import pytest
from doc_pages import run_page

import recwiz_tok as rw
from recwiz_tok.fields.base import FIELDS
from recwiz_tok.readers import FORMATS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture(autouse=True)
def forget_what_the_examples_register():
    with mock.patch.dict(FIELDS), mock.patch.dict(FORMATS):
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(rw.sample_folder(), tmp_path / "sample")
    shutil.copytree(rw.sample_folder("shop"), tmp_path / "shop")
    monkeypatch.chdir(tmp_path)
    assert run_page(page) == page.read_text("utf-8").count('title="Output"')


def test_a_wrong_output_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('```python\nprint(1 + 1)\n```\n\n```text title="Output"\n3\n```\n')
    with pytest.raises(AssertionError, match="but its example prints\n2"):
        run_page(page)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    pages = [page.relative_to(ROOT) for page in PAGES[1:] if page.parent.name != "reference" and page.stem != "index"]
    assert [page for page in pages if f"({page.as_posix()})" not in PAGES[0].read_text("utf-8")] == []
