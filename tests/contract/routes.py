"""Every way from dialogues of tagged turns to rows of ids. Each is a function of a family, dialogues and options."""

import copy
import pickle
import tempfile
from functools import cache, partial

from support import ENTITIES, pretrained

import recwiz_tok as rw

KEYS = ("input_ids", "attention_mask", "entities")
# It writes a conversation as a call writes the same turns.
TEMPLATE = "{{ messages | map(attribute='content') | join(sep_token or eos_token) }}"


class Preprocess(rw.BaseTokenizer):
    def preprocess(self, text):
        return text


class ProcessEntities(rw.BaseTokenizer):
    def process_entities(self, text):
        return super().process_entities(text)


class Markers(rw.BaseTokenizer):
    def replace_sep_token(self, text, tokenizer):
        return super().replace_sep_token(text, tokenizer)


class Encodes(rw.BaseTokenizer):
    def encodes(self, encode_funcs, texts, *args, **kwargs):
        return super().encodes(encode_funcs, texts, *args, **kwargs)


class Merge(rw.BaseTokenizer):
    @staticmethod
    def mergeEncoding(encodings):
        return rw.BaseTokenizer.mergeEncoding(encodings)


HOOKS = [Preprocess, ProcessEntities, Markers, Encodes, Merge]


def with_own_code(tokenizer):
    """The same tokenizer as one that only its own call can drive."""

    class OwnCode(type(tokenizer)):
        def __call__(self, *args, **kwargs):
            return super().__call__(*args, **kwargs)

    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.__class__ = OwnCode
    return tokenizer


@cache
def built(family, kind):
    own = pretrained(family)
    if kind == "own code":
        return rw.BaseTokenizer(ENTITIES, tokenizers=with_own_code(own), chat_template=TEMPLATE)
    if kind == "nested":
        return rw.BaseTokenizer(ENTITIES, tokenizers=rw.BaseTokenizer(tokenizers=own, chat_template=TEMPLATE))
    if kind == "saved":
        with tempfile.TemporaryDirectory() as folder:
            built(family, rw.BaseTokenizer).save_pretrained(folder)
            return rw.BaseTokenizer.from_pretrained(folder)
    if kind == "pickled":
        return pickle.loads(pickle.dumps(built(family, rw.BaseTokenizer)))
    return kind(ENTITIES, tokenizers=own, chat_template=TEMPLATE)


def rows_of(batch):
    return [dict(zip(KEYS, row, strict=True)) for row in zip(*(batch[key] for key in KEYS), strict=True)]


def one_text(tok, dialogues, **options):
    return [{key: tok("<sep>".join(turns), **options)[key] for key in KEYS} for turns in dialogues]


def batch(tok, dialogues, **options):
    return rows_of(tok(list(map("<sep>".join, dialogues)), **options))


def chat(tok, dialogues, max_entities=None, add_special_tokens=True, **options):
    conversations = [[{"role": "user", "content": turn} for turn in turns] for turns in dialogues]
    more = {"max_entities": max_entities, "add_special_tokens": add_special_tokens}
    return rows_of(tok.apply_chat_template(conversations, tokenizer_kwargs=more, **options))


def prepared(tok, dialogues, **options):
    return [{key: row[key] for key in KEYS} for row in tok.prepare(dialogues, **options)]


spans = partial(batch, return_entity_spans=True)
own_call = partial(batch, return_special_tokens_mask=True)
prepared_spans = partial(prepared, return_entity_spans=True)
KINDS = [rw.BaseTokenizer, *HOOKS, "own code", "nested", "saved", "pickled"]
WAYS = {
    "one text": one_text,
    "batch": batch,
    "spans": spans,
    "own call": own_call,
    "chat": chat,
    "prepare": prepared,
    "prepare spans": prepared_spans,
}
ROUTES = {
    f"{getattr(kind, '__name__', kind)}, {name}": (kind, way)
    for kind in KINDS
    for name, way in WAYS.items()
    # A composite inside another gives no spans.
    if not (kind == "nested" and "spans" in name)
}
