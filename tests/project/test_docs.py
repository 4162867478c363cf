"""The examples in the README and docs/ run, and their links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

import recwiz_tok as rw
from recwiz_tok.cli import main
from recwiz_tok.fields.base import FIELDS
from recwiz_tok.readers import FORMATS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def forget_what_the_examples_register():
    with mock.patch.dict(FIELDS), mock.patch.dict(FORMATS):
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(rw.sample_folder(), tmp_path / "sample")
    shutil.copytree(rw.sample_folder("shop"), tmp_path / "shop")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": page.stem}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        elif language in ("sh", "bash"):
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("recwiz-tok "):
                    assert main(shlex.split(line, comments=True)[1:]) == 0, line


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []
