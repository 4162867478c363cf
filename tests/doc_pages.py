"""Runs a page of the manual as a reader would, and compares what it prints with what the page shows.

Python blocks and `recwiz-tok` lines run in order, in the current folder. A block titled "Output" shows what the block
before it prints, and a block with any other title is a file to save under that name. It needs no test tools, so that it
also runs where only the wheel is installed: `python doc_pages.py PAGE`.
"""

import contextlib
import io
import re
import shlex
import sys
from pathlib import Path

from recwiz_tok.cli import main

BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def run_block(language, code, page, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)
        elif language in ("sh", "bash"):
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("recwiz-tok "):
                    assert main(shlex.split(line, comments=True)[1:]) == 0, line
    return "".join(line.rstrip() + "\n" for line in printed.getvalue().splitlines())


def run_page(page):
    """Gives the number of outputs that were compared."""
    namespace, printed, compared = {"__name__": page.stem}, None, 0
    for language, title, content in BLOCK.findall(page.read_text("utf-8")):
        if title == "Output":
            assert printed == content, f"{page.name} shows\n{content}\nbut its example prints\n{printed}"
            compared += 1
        elif title:
            Path(title).write_text(content, "utf-8")
        else:
            printed = run_block(language, content, page, namespace)
    return compared


if __name__ == "__main__":
    print(run_page(Path(sys.argv[1])))
