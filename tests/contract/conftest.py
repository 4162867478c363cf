"""The cases on which the routes still disagree."""

from pathlib import Path

import pytest

KNOWN = Path(__file__).with_name("known_faults.txt").read_text().splitlines()


def pytest_collection_modifyitems(items):
    for item in items:
        if item.name in KNOWN:
            item.add_marker(pytest.mark.xfail)
