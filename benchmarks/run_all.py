"""Run every benchmark, one after another. Exits 1 if any misses a target.

Usage: python benchmarks/run_all.py [--scale]   With RECWIZ_TEST_DATA set, it uses and adds the public data.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--scale", action="store_true", help="also run on ten million turns")
data = os.environ.get("RECWIZ_TEST_DATA")
redial = [f"{data}/redial/test_data.jsonl"] if data else []
runs = [["headline.py", *redial], ["features.py"], ["recipes.py", *redial], ["reading.py"], ["logs.py"], ["serving.py"]]
runs += [["training_rows.py"]]
runs += [["catalog.py", *[data] * bool(data)]]
runs += [["linking.py", data], ["constrained.py"], ["vocab.py", *redial]] if data else []
runs += [["scale.py"]] * parser.parse_args().scale

failed = []
for script, *arguments in runs:
    print(f"\n== {script}", flush=True)
    if subprocess.run([sys.executable, Path(__file__).parent / script, *arguments]).returncode:
        failed.append(script)
print(f"\nmissed a target: {', '.join(failed)}" if failed else "\nevery benchmark met its targets")
sys.exit(bool(failed))
