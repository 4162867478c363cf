"""Installed in a clean environment outside the checkout, the command prepares the sample and the tutorials run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import sample_corpus

import recwiz_tok as rw

ROOT = Path(__file__).parents[2]


def test_from_a_wheel_and_from_git(tmp_path):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*arguments):
        done = subprocess.run(list(map(str, arguments)), cwd=tmp_path, env=clean, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done

    def check():
        command = tmp_path / "venv/bin/recwiz-tok"
        done = run(command, "prepare", "sample", "--recipe", "unicrs-rec", "--link", "-o", "out", "--overwrite")
        assert "examples from 40 dialogues" in done.stdout
        (package,) = tmp_path.glob("venv/lib/*/site-packages/recwiz_tok")
        assert (package / "sample_data/shop/logs.jsonl").exists()
        assert (package / "py.typed").exists() and not (package.parent / "torch").exists()

    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT)
    run(sys.executable, "-m", "venv", "venv")
    pip = tmp_path / "venv/bin/pip"
    run(pip, "install", "--no-compile", *tmp_path.glob("dist/*.whl"))
    check()
    runner = shutil.copy(ROOT / "tests/doc_pages.py", tmp_path)
    for name in ("redial", "shop", "recwizard"):
        page = shutil.copy(ROOT / f"docs/tutorials/{name}.md", tmp_path)
        outputs_compared = int(run(tmp_path / "venv/bin/python", runner, page).stdout)
        assert outputs_compared >= 3
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    run(pip, "uninstall", "--yes", "recwiz-tok")
    run(pip, "install", f"git+file://{ROOT}")
    check()


def test_a_store_opens_beside_transformers_4(tmp_path):
    """The steps of docs/huggingface.md, for a model that needs the older library."""
    tok = rw.BaseTokenizer.from_recipe("unicrs-rec", catalog=sample_corpus().catalog)
    data = tok.prepare(sample_corpus())
    data.save(tmp_path / "store")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    for requirements in (["transformers<5", "numpy", "msgspec", "xxhash"], ["--no-deps", ROOT]):
        subprocess.run([tmp_path / "venv/bin/pip", "install", "-q", "--no-compile", *requirements], check=True)
    code = """
import recwiz_tok as rw, transformers
from transformers import AutoTokenizer
print(transformers.__version__[0], next(rw.load_prepared("store").batches(4, return_tensors=None)))
"""
    printed = subprocess.run([tmp_path / "venv/bin/python", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout == f"4 {next(data.batches(4, return_tensors=None))}\n", printed.stderr
