"""Where the bundled samples are."""

from pathlib import Path

from recwiz_tok.checks import check_choice

_FOLDERS = {"films": "sample", "shop": "shop"}


def sample_folder(name: str = "films") -> Path:
    """The folder of the film dialogues, or of the `"shop"` logs. Each has its `catalog.csv`."""
    check_choice("name", name, _FOLDERS)
    package = Path(__file__).parents[1]
    # A wheel carries the samples inside the package; a checkout has them at the top.
    root = package / "sample_data" if (package / "sample_data").is_dir() else package.parent / "datasets"
    return root / _FOLDERS[name]
