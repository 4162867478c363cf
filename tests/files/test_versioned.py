"""The one reader of versioned files."""

import msgspec
import pytest

import recwiz_tok as rw
from recwiz_tok.files.versioned import VersionedFormat


class Third(msgspec.Struct):
    sizes: list[int]


FORMAT = VersionedFormat(
    Third, {1: lambda old: old.update(size=old.pop("length")), 2: lambda old: old.update(sizes=[old.pop("size")])}
)


@pytest.mark.parametrize("content", [b'{"length": 4}', b'{"version": 2, "size": 4}', b'{"version": 3, "sizes": [4]}'])
def test_every_earlier_version_is_brought_up_to_date(content):
    assert FORMAT.read(content, "a.json") == Third([4])


@pytest.mark.parametrize(
    "content, cause",
    [
        (b'{"version": 4}', "has format version 4, and this release reads up to 3"),
        (b'{"version": 0}', "has format version 0"),
        (b'{"version": 1, "size": 4}', "is damaged"),
        (b'{"version": 3, "sizes": 4}', "is damaged"),
        (b"[", "is damaged"),
    ],
)
def test_what_cannot_be_read_is_named(content, cause):
    with pytest.raises(rw.StoreError, match=rf"a\.json {cause}"):
        FORMAT.read(content, "a.json")
