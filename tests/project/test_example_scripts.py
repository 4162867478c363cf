import re
import subprocess
import sys
from pathlib import Path

import recwiz_tok as rw


def figures(script, *arguments):
    path = Path(__file__).parents[2] / "examples" / script
    out = subprocess.run([sys.executable, path, *arguments], check=True, capture_output=True, text=True).stdout
    return [float(figure) for figure in re.findall(r": (\d[\d.]*)", out)]


def test_the_recommender_on_the_sample():
    popularity, model = figures("train_recommender.py", "-k", "10", "--epochs", "60")
    assert model > popularity


def test_the_recommender_beats_popularity_on_redial(data):
    popularity, model = figures("train_recommender.py", data / "redial/test_data.jsonl")
    assert model > popularity > 0.1


def test_the_unicrs_step():
    losses = figures("unicrs_step.py")
    assert losses[-1] < losses[0]


def test_chat_fine_tuning():
    before, after = figures("chat_finetune.py", "--steps", "3")
    assert after < before


def test_preprocessing(tmp_path):
    counts = figures("preprocess_dataset.py", tmp_path)
    assert counts == [len(rw.load_prepared(tmp_path / name)) for name in ("train", "valid", "test")] and min(counts) > 0
    assert rw.BaseTokenizer.from_pretrained(tmp_path).recipe.name == "kbrd-gen"
