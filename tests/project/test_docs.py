"""The examples in the README and docs/ print what they show, links lead somewhere, and public names are documented."""

import ast
import inspect
import re
import shutil
from functools import cached_property
from importlib import import_module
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


def public_names():
    """What the package and its documented subpackages export, by name."""
    names = {name: getattr(rw, name) for name in dir(rw)}
    for package in ("audit", "fields", "metrics", "prepared", "readers", "recipes", "vocab"):
        module = import_module(f"recwiz_tok.{package}")
        names |= {name: getattr(module, name) for name in module.__all__}
    return names | {"BatchEncoder": import_module("recwiz_tok.distributed").BatchEncoder}


def undocumented(name, value):
    """An override may rely on the docstring of the method that it overrides, if that is in this package."""
    if not inspect.isclass(value):
        return [name] if inspect.isfunction(value) and not value.__doc__ else []
    # Named tuples and data classes make up a `__doc__`, so the source is asked.
    missing = [] if ast.get_docstring(ast.parse(inspect.getsource(value)).body[0]) else [name]
    documented = {}
    for base in value.__mro__:
        for key, member in vars(base).items() if base.__module__.startswith("recwiz_tok") else ():
            is_code = inspect.isfunction(member) or isinstance(
                member, property | cached_property | classmethod | staticmethod
            )
            if is_code and not key.startswith("_"):
                documented[key] = documented.get(key) or member.__doc__
    return missing + [f"{name}.{key}" for key, docstring in documented.items() if not docstring]


def test_every_public_name_has_a_docstring():
    missing = {found for name, value in public_names().items() for found in undocumented(name, value)}
    assert missing == set()


def test_the_reference_has_every_name_of_the_package():
    pages = "".join(page.read_text("utf-8") for page in PAGES if page.parent.name == "reference")
    assert set(dir(rw)) - set(re.findall(r"^::: .*\.(\w+)$", pages, re.MULTILINE)) == set()
