"""Tools that build and edit vocabularies. Each loads transformers or sentencepiece only when it is called."""

from recwiz_tok.vocab.words import word_tokenizer

__all__ = ["word_tokenizer"]
