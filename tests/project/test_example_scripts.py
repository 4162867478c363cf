import re
import subprocess
import sys
from pathlib import Path

from support import SMOL, pretrained
from transformers import LlamaConfig, LlamaForCausalLM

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


def test_from_logs_to_a_score(tmp_path):
    base = pretrained(SMOL)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    for part in (base, LlamaForCausalLM(LlamaConfig(vocab_size=len(base), **sizes))):
        part.save_pretrained(tmp_path)
    recall_at_1, recall_at_4, *_ = figures("logs_to_score.py", "--model", tmp_path)
    assert recall_at_1 < recall_at_4 == 1
