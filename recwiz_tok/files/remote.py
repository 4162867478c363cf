"""fsspec URLs."""

from typing import Any

from recwiz_tok.errors import LoadError


def is_url(location: object) -> bool:
    return "://" in str(location)


def open_url(url: object) -> tuple[Any, str]:
    """The file system that a URL names, and the path on it."""
    import fsspec

    try:
        return fsspec.url_to_fs(str(url))
    except (ImportError, ValueError, OSError) as error:
        raise LoadError(f"cannot open {url}: {error}") from error


def locate(location: str) -> tuple[Any, str]:
    """As `open_url`, for a URL or a path. The file system is None for a local file."""
    system, path = open_url(location) if is_url(location) else (None, location)
    return None if getattr(system, "local_file", False) else system, path
