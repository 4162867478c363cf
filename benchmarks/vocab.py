"""Times each vocabulary tool on ReDial's messages, beside the library call that it builds on.

python benchmarks/vocab.py DATA/redial/test_data.jsonl
"""

import argparse
import tempfile
import timeit
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from nltk.tokenize import NLTKWordTokenizer
from sentencepiece import SentencePieceProcessor
from word_agreement import messages

from recwiz_tok import vocab

GPT2 = "openai-community/gpt2"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("redial", type=Path)
    parser.add_argument("--repeat", type=int, default=3, help="the best of this many runs is shown, after a warm-up")
    args = parser.parse_args()
    texts = messages(args.redial)

    def timed(label: str, work: Callable[[], Any]) -> Any:
        result = work()
        print(f"{label:<56} {1000 * min(timeit.repeat(work, number=1, repeat=args.repeat)):9.1f} ms", flush=True)
        return result

    print(f"{len(texts):,} messages, {sum(map(len, texts)):,} characters")
    timed("word_tokenizer", partial(vocab.word_tokenizer, texts))
    split = NLTKWordTokenizer().tokenize
    timed("  counting with NLTK's word rules", lambda: Counter(word for text in texts for word in split(text)))
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("unigram", "bpe"):
            options = {"vocab_size": 2000, "model_path": Path(folder, kind), "model_type": kind}
            path = timed(f"train_sentencepiece, {kind}", partial(vocab.train_sentencepiece, texts, **options))
            timed("  encoding with SentencePiece", partial(SentencePieceProcessor(model_file=path).Encode, texts))
            for label, build in {
                "from_sentencepiece": partial(vocab.from_sentencepiece, path),
                "from_sentencepiece, fast": partial(vocab.from_sentencepiece, path, fast=True),
                "with_command_tokens": partial(vocab.with_command_tokens, path),
            }.items():
                tokenizer = timed(f"{label}, {kind}", build)
                timed("  encoding", partial(tokenizer, texts))
                timed("  encoding with offsets", partial(tokenizer, texts, return_offsets_mapping=True))
        # A local copy keeps the hub out of the timing.
        source = Path(folder, "gpt2")
        vocab.replace_last_token(GPT2, "<|endoftext|>", source)
        timed("replace_last_token, gpt2", lambda: vocab.replace_last_token(source, "<x>", tempfile.mkdtemp(dir=folder)))


if __name__ == "__main__":
    main()
