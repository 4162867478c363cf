"""Where the bundled sample is."""

from pathlib import Path


def sample_folder() -> Path:
    """The folder with the sample's `dialogues.jsonl`, `catalog.csv` and `entity2id.json`."""
    package = Path(__file__).parents[1]
    # A wheel carries the sample inside the package; a checkout has it at the top.
    return package / "sample_data" if (package / "sample_data").is_dir() else package.parent / "datasets" / "sample"
