"""How closely `word_tokenizer` follows NLTK's `word_tokenize` on ReDial's messages.

python -m nltk.downloader punkt_tab
python benchmarks/word_agreement.py DATA/redial/test_data.jsonl
"""

import argparse
import html
import json
import re
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

from nltk import word_tokenize

from recwiz_tok.vocab import word_tokenizer

# NLTK rewrites " as an opening or a closing pair.
QUOTES = {"``": '"', "''": '"'}


def messages(path: Path) -> list[str]:
    """Each message with its titles spelled out and its HTML unescaped."""
    texts = []
    for line in path.read_bytes().splitlines():
        dialogue = json.loads(line)
        titles = {f"@{id}": title for id, title in (dialogue["movieMentions"] or {}).items() if title}
        for message in dialogue["messages"]:
            parts = re.split(r"(@\d+)", message["text"])
            texts.append(html.unescape("".join(titles.get(part, part) for part in parts)))
    return texts


def compare(ours: list[list[str]], theirs: list[list[str]]) -> tuple[int, Counter[tuple[str, str]]]:
    """How many tokens are equal once aligned, and the runs that are not."""
    equal, differences = 0, Counter[tuple[str, str]]()
    for a, b in zip(ours, theirs, strict=True):
        for kind, a0, a1, b0, b1 in SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
            if kind == "equal":
                equal += a1 - a0
            else:
                differences[" ".join(a[a0:a1]), " ".join(b[b0:b1])] += 1
    return equal, differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("redial", type=Path)
    parser.add_argument("--show", type=int, default=10, help="how many of the commonest differences to list")
    args = parser.parse_args()
    texts = messages(args.redial)
    for lowercase in (False, True):
        tokenizer = word_tokenizer(texts, lowercase=lowercase)
        ours = [row.tokens for row in tokenizer(texts).encodings]
        theirs = [word_tokenize(text.lower() if lowercase else text) for text in texts]
        total = max(sum(map(len, ours)), sum(map(len, theirs)))
        strict, _ = compare(ours, theirs)
        equal, differences = compare(*([[QUOTES.get(t, t) for t in row] for row in rows] for rows in (ours, theirs)))
        print(
            f"lowercase={lowercase}: {len(texts):,} messages, {total:,} tokens; {equal / total:.3%} agree, "
            f"{strict / total:.3%} if NLTK's rewritten quotes count as different"
        )
        for (a, b), times in differences.most_common(args.show):
            print(f"  {times:5}  here {a!a:30} NLTK {b!a}")


if __name__ == "__main__":
    main()
