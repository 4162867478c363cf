"""Tools that build and edit vocabularies. Each loads transformers or sentencepiece only when it is called."""

from recwiz_tok.vocab.classes import TOKENIZER_CLASSES
from recwiz_tok.vocab.command_layout import CommandToken
from recwiz_tok.vocab.commands import CommandLayoutWarning, with_command_tokens
from recwiz_tok.vocab.replace_token import replace_last_token
from recwiz_tok.vocab.spm_convert import from_sentencepiece
from recwiz_tok.vocab.spm_train import train_sentencepiece
from recwiz_tok.vocab.words import word_tokenizer

__all__ = [
    "TOKENIZER_CLASSES",
    "CommandLayoutWarning",
    "CommandToken",
    "from_sentencepiece",
    "replace_last_token",
    "train_sentencepiece",
    "with_command_tokens",
    "word_tokenizer",
]
