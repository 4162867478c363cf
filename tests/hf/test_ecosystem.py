"""Collators, DataLoader, Trainer, datasets and pipelines."""

import datasets
import pytest
import torch
import transformers
from datasets.fingerprint import Hasher
from support import BERT, ENTITIES, GPT2, PAD, ROBERTA, SMOL, T5, as_lists, pretrained, sample_corpus
from torch.utils.data import DataLoader

import recwiz_tok as rw
from recwiz_tok.prepared.collator import Selection

TEXTS = ["User: I liked <entity>Up (2009)</entity><sep>System: try <entity>It</entity>", "hi", "<entity>It</entity>"]


def single(name):
    return rw.BaseTokenizer(ENTITIES, tokenizers=pretrained(name))


@pytest.fixture(scope="module")
def unicrs():
    corpus = sample_corpus()
    tok = rw.BaseTokenizer.from_recipe("unicrs-rec", catalog=corpus.catalog)
    return tok, tok.prepare(corpus)


@pytest.mark.parametrize(
    "kwargs", [{}, {"padding_side": "left"}, {"pad_to_multiple_of": 8}, {"padding": "max_length", "max_length": 30}]
)
def test_pad_equals_a_padded_call(kwargs):
    tok = rw.BaseTokenizer(ENTITIES, tokenizers={"a": pretrained(GPT2), "b": pretrained(BERT)})
    asked = {"return_entity_spans": True, "return_special_tokens_mask": True}
    expected = as_lists(tok(TEXTS, **{"padding": True} | asked | kwargs))
    rows = [tok(text, **asked) for text in TEXTS]
    assert (
        as_lists(tok.pad(rows, **kwargs))
        == as_lists(tok.pad(tok(TEXTS, **asked), return_tensors="pt", **kwargs))
        == expected
    )
    assert dict(tok.pad(rows[0], **kwargs)) == dict(tok(TEXTS[0], **{"padding": True} | asked | kwargs))
    tensors = [{key: torch.tensor(value, dtype=torch.int64) for key, value in row.items()} for row in rows]
    assert tok.pad(tensors, **kwargs)["entities"].tolist() == expected["entities"]


def test_stock_collators():
    tok = single(ROBERTA)
    rows = [tok(text) for text in TEXTS]
    entities = [[0, 2], [PAD, PAD], [2, PAD]]
    batch = transformers.DataCollatorWithPadding(tok)([dict(row, label=1.5) for row in rows])
    assert batch["entities"].tolist() == entities and batch["labels"].tolist() == [1.5] * 3
    batch = transformers.DataCollatorForLanguageModeling(
        tok, mlm_probability=1.0, mask_replace_prob=1.0, random_replace_prob=0.0
    )(rows)
    assert batch["entities"].tolist() == entities and batch["input_ids"][1].tolist()[:4] == [0, tok.mask_token_id, 2, 1]
    tok = single(T5)
    batch = transformers.DataCollatorForSeq2Seq(tok)(
        [tok(a, text_target=b) for a, b in zip(TEXTS, reversed(TEXTS), strict=True)]
    )
    assert batch["entities"].tolist() == entities and batch["labels"][0].tolist()[:3] == [94, 1, -100]


@pytest.mark.parametrize("context", [None, "fork", "spawn"])
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_data_loader(unicrs, context, tmp_path):
    unicrs[1].save(tmp_path / "store")
    data = rw.load_prepared(tmp_path / "store")
    workers = {"num_workers": 2, "multiprocessing_context": context} if context else {}
    expected = [as_lists(batch) for batch in data.batches(8)]
    assert [as_lists(batch) for batch in DataLoader(data, batch_size=8, **workers)] == expected
    assert [as_lists(batch) for batch in DataLoader(data.batches(8), batch_size=None, **workers)] == expected


class Recommender(torch.nn.Module):
    def __init__(self, entities):
        super().__init__()
        self.bag = torch.nn.EmbeddingBag(entities, entities)

    def forward(self, entities, rec_labels, **_):
        return {"loss": torch.nn.functional.cross_entropy(self.bag(entities), rec_labels)}


@pytest.mark.parametrize("own_collator", [True, False])
def test_trainer_steps_and_a_checkpoint(unicrs, own_collator, tmp_path, monkeypatch):
    tok, data = unicrs
    arguments = transformers.TrainingArguments(
        str(tmp_path),
        max_steps=4,
        save_steps=4,
        per_device_train_batch_size=len(data),
        learning_rate=0.1,
        logging_steps=1,
        use_cpu=True,
    )
    collator = data.collator() if own_collator else None
    trainer = transformers.Trainer(Recommender(tok.num_entities), arguments, collator, data, processing_class=tok)
    with monkeypatch.context() as patch:
        patch.setattr(Selection, "rows", property(lambda _: pytest.fail("a batch was split into rows")))
        trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert losses[-1] < losses[0]
    reloaded = transformers.AutoTokenizer.from_pretrained(tmp_path / "checkpoint-4")
    assert list(reloaded.prepare(sample_corpus())) == list(data)


@pytest.mark.parametrize("kwargs", [{}, {"padding": True}, {"return_entity_spans": True}])
def test_map_when_the_first_rows_have_no_entities(kwargs):
    tok = single(GPT2)
    table = datasets.Dataset.from_dict({"text": ["hi"] * 2100 + TEXTS})
    mapped = table.map(tok, input_columns="text", batched=True, num_proc=2, fn_kwargs=kwargs)
    assert mapped[2100]["entities"] == [0, 2] and mapped[0]["entities"] == []
    assert mapped.features["entities"] == datasets.List(datasets.Value("int64"))


def test_map_takes_the_tokenizer_itself_and_single_rows():
    tok, table = single(GPT2), datasets.Dataset.from_dict({"text": ["hi"] * 1100 + TEXTS})
    assert table.map(tok, batched=True, num_proc=2)[1100]["entities"] == table.map(tok)[1100]["entities"] == [0, 2]


def test_the_fingerprint_ignores_use_and_follows_the_catalogue():
    def build(table):
        return rw.BaseTokenizer(table, tokenizers=[pretrained(GPT2), pretrained(BERT)], link=True, on_unknown="ignore")

    assert Hasher.hash(rw.BaseTokenizer(ENTITIES)) != Hasher.hash(rw.BaseTokenizer({"New": 20}))
    tok = build(ENTITIES)
    before = Hasher.hash(tok)
    (
        tok([*TEXTS, "<entity>?</entity>"], padding=True),
        tok("a", "b", truncation=True, max_length=9),
        tok.prepare([TEXTS]),
        tok.tokenizers,
    )
    assert Hasher.hash(tok) == before == Hasher.hash(build(ENTITIES)) != Hasher.hash(build(ENTITIES | {"New": 20}))


def test_datasets_in_and_out(unicrs, tmp_path):
    tok, data = unicrs
    source = datasets.Dataset.from_list(
        [{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}]
    )
    assert len(tok.prepare(source, examples="respond")) == 1
    data.to_parquet(tmp_path / "rows.parquet")
    assert list(datasets.Dataset.from_parquet(str(tmp_path / "rows.parquet"), cache_dir=str(tmp_path))) == list(data)
    spans = tok.prepare(sample_corpus(), return_entity_spans=True, padding_side="left")
    assert as_lists(spans.collator()(list(spans.to_dataset()))) == as_lists(next(spans.batches(len(spans))))


def test_a_stock_model_takes_one_stream():
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tok = rw.BaseTokenizer(ENTITIES, tokenizers={"context": pretrained(GPT2), "prompt": pretrained(BERT)})
    inputs = tok.model_inputs(tok("I liked <entity>Up (2009)</entity>", return_tensors="pt"), "context")
    expected = model.generate(**pretrained(GPT2)("I liked Up (2009)", return_tensors="pt"), max_new_tokens=6)
    assert (
        model.generate(**inputs, max_new_tokens=6, stop_strings="zzz", tokenizer=tok.stream()).tolist()
        == expected.tolist()
    )

    for tokenizer in (single(GPT2), tok.stream("context")):
        generate = transformers.pipeline("text-generation", model, tokenizer=tokenizer)
        out = generate("I liked <entity>Up (2009)</entity>", max_new_tokens=6, do_sample=False, return_full_text=False)
        assert out[0]["generated_text"] == tok.decode(expected[0, -6:])


def test_a_chat_pipeline_and_constrained_generation():
    corpus = sample_corpus()
    tok = rw.BaseTokenizer.from_recipe(
        "chat-prompt", catalog=corpus.catalog, tokenizers=pretrained(SMOL), items="token"
    )
    config = transformers.GPT2Config(
        vocab_size=len(tok), n_embd=16, n_layer=1, n_head=2, bos_token_id=1, eos_token_id=2
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    batch = next(tok.prepare(corpus).batches(6, return_tensors="pt"))
    processor = tok.logits_processor(free_text=False, exclude=batch["entities"])
    out = model.generate(**tok.model_inputs(batch), logits_processor=[processor], max_new_tokens=3, pad_token_id=2)
    for row, mentioned in zip(out[:, batch["input_ids"].shape[1] :], batch["entities"].tolist(), strict=True):
        (mention,) = tok.decode_turn(row).mentions
        assert mention.entity_id in corpus.catalog and mention.entity_id not in mentioned
    chat = transformers.pipeline("text-generation", model, tokenizer=tok)
    answer = chat([{"role": "user", "content": "<entity>Up (2009)</entity>"}], max_new_tokens=2)
    assert answer[0]["generated_text"][-1]["role"] == "assistant"
