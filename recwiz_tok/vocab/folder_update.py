"""Changing several files of a folder together, and leaving its other files alone."""

import os
import shutil
import tempfile
from pathlib import Path

from recwiz_tok.files.atomic import staged, write_bytes, writing


def update_folder(folder: Path, files: dict[str, bytes]) -> None:
    """All of `files` are written, or none. In a folder that exists, they are renamed into place in order."""
    if not folder.exists():
        with staged(folder) as new_folder:
            new_folder.mkdir()
            for name, content in files.items():
                (new_folder / name).write_bytes(content)
        return
    with writing(folder), tempfile.TemporaryDirectory(".partial", ".", folder) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        old.mkdir()
        for name, content in files.items():
            write_bytes(new / name, content)
            if (folder / name).exists():
                shutil.copymode(folder / name, new / name)
                # A link is replaced and its target left alone: in the hub's cache, other revisions share it.
                shutil.copy2(folder / name, old / name, follow_symlinks=False)
        try:
            for name in files:
                os.replace(new / name, folder / name)
        except BaseException:
            for name in files:
                if (new / name).exists():
                    break
                if os.path.lexists(old / name):
                    os.replace(old / name, folder / name)
                else:
                    (folder / name).unlink()
            raise
