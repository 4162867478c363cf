"""Recipes are checked when they are made, and take fields from outside."""

import numpy as np
import pytest
from support import BERT, ENTITIES, GPT2, SMOL, pretrained, run_python, sample_corpus

import recwiz_tok as rw
from recwiz_tok.fields import (
    Concepts,
    Context,
    Entities,
    Field,
    ItemMask,
    Output,
    Reply,
    Response,
    Scalars,
    Sequences,
    Turns,
    Windows,
)  # fmt: skip

ONE, TWO = (rw.Source(),), (rw.Source(), rw.Source())
TURNS = ["User: I liked <entity>Up (2009)</entity> a lot", "System: try <entity>It</entity>"]


@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda: rw.Source(truncation_side="up"), "truncation_side='up'"),
        (lambda: rw.Source(max_length=0), "max_length=0"),
        (lambda: rw.Source(special_tokens="<a>"), "special_tokens"),
        (lambda: Context(max_turns=0), "max_turns=0"),
        (lambda: Context(roles="User: "), "roles"),
        (lambda: Context(stream=-1), "stream"),
        (lambda: Reply("A:", max_tokens=0), "max_tokens"),
        (lambda: Response(max_length=2, start_token=True), "3 or more"),
        (lambda: Entities(slots=0), "slots"),
        (lambda: Turns(max_turns=1.5), "max_turns"),
        (lambda: rw.Items("token", token="<item>"), "needs a {}"),
        (lambda: rw.Recipe("r", ONE, ()), "needs fields"),
        (lambda: rw.Recipe("r", ONE, (Context,)), "needs fields"),
        (lambda: rw.Recipe("r", ONE, (Context(),), examples="all"), "examples='all'"),
        (lambda: rw.Recipe("r", ONE, (Context(1),)), "stream 1"),
        (lambda: rw.Recipe("r", ONE, (Context(),), output=1), "output=1"),
        (lambda: rw.Recipe("r", (rw.Source("a"), rw.Source()), (Context(),)), "name of its own"),
        (lambda: rw.Recipe("r", (rw.Source("a b"),), (Context(),)), "must be a word"),
        (lambda: rw.Recipe("r", ONE, (Concepts(), Context())), "must follow"),
        (lambda: rw.Recipe("r", ONE, (Context(), ItemMask())), "items='token'"),
        (lambda: rw.Recipe("r", TWO, (Context(0), Turns(4, stream=1))), "both give 'input_ids'"),
        (lambda: rw.Recipe("r", ONE, (Context(reply=Reply("A:", 9)), Response(9, "labels"))), "both give 'labels'"),
    ],
)
def test_a_mistake_is_refused_at_once(make, cause):
    with pytest.raises(rw.InputError, match=cause):
        make()


def test_a_key_that_only_the_options_repeat_is_refused():
    recipe = rw.Recipe("r", ONE, (Context(), Entities("targets")))
    tok = rw.BaseTokenizer.from_recipe(recipe, entity2id=ENTITIES, tokenizers=pretrained(GPT2))
    with pytest.raises(rw.InputError, match="both called 'targets'"):
        tok.prepare([TURNS], examples="recommend")


OWN_FIELD = """
import numpy as np
from recwiz_tok.fields import Field, Output, Sequences, Windows, register_field

@register_field
class TurnLengths(Field, frozen=True):
    key: str = "turn_lengths"
    cap: int = 99

    def columns(self, job):
        lengths, examples = np.minimum([len(text) for text in job.corpus.texts], self.cap), job.examples
        return [Sequences(self.key, Windows(lengths, examples.first, examples.end - examples.first), Output(pad=-1))]
"""


def test_a_users_field_saves_and_loads_in_another_process(tmp_path, monkeypatch):
    (tmp_path / "own_field.py").write_text(OWN_FIELD)
    monkeypatch.syspath_prepend(tmp_path)
    from own_field import TurnLengths

    recipe = rw.Recipe("own", ONE, (Context(), TurnLengths(cap=20)), "every-turn")
    tok = rw.BaseTokenizer.from_recipe(recipe, entity2id=ENTITIES, tokenizers=pretrained(GPT2))
    tok.save_pretrained(tmp_path / "tok")
    data = rw.BaseTokenizer.from_pretrained(tmp_path / "tok").prepare([TURNS])
    assert tok.pad(list(data))["turn_lengths"] == [[20, -1], [20, 6]]
    assert data.to_arrow()["turn_lengths"].to_pylist() == [[20], [20, 6]]
    printed = run_python(
        f"""
        import pytest, recwiz_tok as rw
        with pytest.raises(rw.StoreError, match="a field called 'turnlengths'; import its class first"):
            rw.BaseTokenizer.from_pretrained("tok")
        import own_field
        print(rw.BaseTokenizer.from_pretrained("tok").prepare([{TURNS}])[1]["turn_lengths"])
        """,
        cwd=tmp_path,
    )
    assert printed == "[20, 6]\n"


def test_a_users_fractions_survive_a_store_and_an_export(tmp_path):
    class Shares(Field, frozen=True):
        def columns(self, job):
            rows = np.arange(len(job.examples))
            each = Windows(rows / 4 + 0.25, 0 * rows, rows + 1)
            return [Scalars("share", Output(), rows / 2), Sequences("shares", each, Output(pad=-1))]

    tok = rw.BaseTokenizer.from_recipe(rw.Recipe("own", (), (Shares(),), "every-turn"), entity2id=ENTITIES)
    tok.prepare([TURNS]).save(tmp_path / "store")
    data = rw.load_prepared(tmp_path / "store")
    assert data.batches(2, return_tensors=None)[0] == {"share": [0, 0.5], "shares": [[0.25, -1], [0.25, 0.5]]}
    assert data.to_arrow().to_pydict() == {"share": [0, 0.5], "shares": [[0.25], [0.25, 0.5]]}


def test_a_field_cannot_take_anothers_name():
    class Entities(Field, frozen=True):
        pass

    with pytest.raises(rw.InputError, match="already has a field called 'entities'"):
        rw.fields.register_field(Entities)


@pytest.mark.parametrize("side, kept", [("right", "I liked"), ("left", " a lot")])
def test_a_grid_is_truncated_on_the_side_that_is_asked_for(side, kept):
    tok = rw.BaseTokenizer.from_recipe("redial-rec", entity2id=ENTITIES, truncation_side=side)
    data = tok.prepare([TURNS], max_length=4)
    assert tok.decode(data[0]["input_ids"][0]) == f"<s>{kept}</s>"
    assert data.summary.notes == {
        f"truncated: turns of input_ids over 4 tokens lost their {'end' if side == 'right' else 'start'}": 1
    }


@pytest.mark.parametrize(
    "name, side", [("redial-rec", {"padding_side": "left"}), ("chat-sft", {"truncation_side": "right"})]
)
def test_a_side_that_a_field_cannot_honour_is_refused(name, side):
    tok = rw.BaseTokenizer.from_recipe(name, entity2id=ENTITIES, tokenizers=pretrained(SMOL), **side)
    with pytest.raises(rw.InputError, match=f"leave {min(side)} as"):
        tok.prepare([TURNS])


def test_the_training_split_in_every_form():
    corpus = sample_corpus()
    rows = [{"messages": [{"role": t.role, "content": t.text} for t in d.turns]} for d in corpus]
    expected = rw.BaseTokenizer.from_recipe("kbrd-rec", corpus=corpus)
    for given in ([corpus], (corpus[:9], corpus[9:]), iter([corpus])):
        tok = rw.BaseTokenizer.from_recipe("kbrd-rec", corpus=given)
        assert (tok.get_vocab(), tok.catalog) == (expected.get_vocab(), corpus.catalog)
    for given in (iter(rows), list(corpus), iter(corpus)):
        tok = rw.BaseTokenizer.from_recipe("kbrd-rec", corpus=given, catalog=corpus.catalog)
        assert tok.get_vocab() == expected.get_vocab()
    assert list(expected.prepare([corpus[:9], corpus[9:]])) == list(expected.prepare(corpus))
    with pytest.raises(rw.InputError, match="different catalogues"):
        rw.BaseTokenizer.from_recipe("kbrd-rec", corpus=[corpus, rw.read_corpus(rows)])


def test_with_options_keeps_the_options_that_it_is_not_given():
    tok = rw.BaseTokenizer.from_recipe("unicrs-rec", entity2id=ENTITIES, model_max_length=4)
    pipeline = tok.pipeline(truncation=False, for_generation=True).with_options(examples="dialogue")
    assert pipeline.for_generation and pipeline.run([TURNS]).lengths(None)[0] > 4


def test_inspect_and_pad_follow_what_an_output_is_and_not_its_name():
    fields = (Context(), Response(9, "labels", stream=1, pad=-100), Entities("seen"))
    recipe = rw.Recipe("own", TWO, fields, output=1)
    tok = rw.BaseTokenizer.from_recipe(recipe, entity2id=ENTITIES, tokenizers=[pretrained(BERT), pretrained(GPT2)])
    data = tok.prepare([TURNS, ["User: a", "System: b"]])
    view = tok.inspect(data)
    assert not any(token.learnt for token in view.streams["input_ids"])
    assert [(t.text, t.learnt) for t in view.streams["labels"]] == [
        ("try", True),
        (" It", True),
        ("<|endoftext|>", True),
    ]
    assert view.facts == {"seen": "0 Up (2009)"}
    assert dict(tok.pad(list(data))) == data.batches(2, return_tensors=None)[0]
