"""Less usual inputs, folders and collators."""

import datasets
import pandas
import transformers
from support import BERT, ENTITIES, GPT2, pretrained

import recwiz_tok as rw

TURNS = ["User: I liked <entity>Up (2009)</entity>", "System: try <entity>It</entity>"]


def test_a_prefixed_save_is_what_auto_tokenizer_finds(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(GPT2)).save_pretrained(tmp_path, filename_prefix="p")
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).entity2id == ENTITIES


def test_collators_on_class_labels_and_named_streams():
    tok = rw.BaseTokenizer(ENTITIES, tokenizers={"a": pretrained(GPT2), "b": pretrained(BERT)}, max_entities=3)
    rows = [dict(tok(text), labels=[0, 1, 0]) for text in ("a", "a b")]
    assert transformers.DataCollatorWithPadding(tok, pad_to_multiple_of=8)(rows)["labels"].tolist() == [[0, 1, 0]] * 2
    batch = transformers.DataCollatorForLanguageModeling(tok, mlm=False)([tok("a"), tok("a b")])
    assert batch["labels"].tolist() == [[64, -100], [64, 275]]
    assert tok.pad([tok("a")], padding="max_length", max_length=4)["entities"] == [[8, 8, 8]]
    assert tok.pad(tok([]))["a_input_ids"] == []


def test_other_inputs():
    tok = rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(BERT))
    assert tok(pandas.Series(TURNS)) == tok(TURNS)
    assert tok([""], is_split_into_words=True)["input_ids"] == [101, 102]
    outer = rw.BaseTokenizer(
        tokenizers=rw.BaseTokenizer(tokenizers=[pretrained(GPT2), pretrained(BERT)]), model_max_length=4
    )
    assert len(outer("a b c d e f", truncation=True)["tokenizer1_input_ids"]) == 4
    table = datasets.Dataset.from_dict({"text": ["a"] * 1001 + TURNS})
    assert table.map(tok, batched=True, fn_kwargs={"return_entity_spans": True})[-1]["entity_spans"] == [[4, 5]]
