"""Each private name of another library that we rely on is still there, and still does what we need."""

import copy
import inspect

import torch
import transformers
from support import BERT, GPT2, pretrained, run_python
from transformers.tokenization_python import PythonBackend

from recwiz_tok.compat import transformers as compat
from recwiz_tok.compat.torch import collate_by_default
from recwiz_tok.vocab import TOKENIZER_CLASSES


def test_transformers_attributes():
    own = pretrained(BERT)
    assert all(hasattr(own, name) for name in compat.SETTINGS)
    assert all(getattr(own, name) is compat.backend_of(own) for name in compat.BACKEND_ATTRIBUTES)
    assert compat.backend_of(transformers.ByT5Tokenizer()) is None
    assert set(own.special_tokens_map.values()) == {str(token) for token in compat.named_tokens(own) if token}
    assert vars(compat.encoding_of({"a": [1]})) == vars(transformers.BatchEncoding({"a": [1]}))
    other = copy.copy(own)
    compat.set_backend(other, pretrained(GPT2).backend_tokenizer)
    assert other.tokenize(" a") == ["Ġa"]
    assert compat.renamed_copy(own, own.backend_tokenizer, {"[PAD]": "[MASK]"}).pad_token == "[MASK]"


def test_a_late_encoding_fills_the_attributes_that_transformers_reads():
    stock = pretrained(BERT)("a b")
    late = compat.late_encoding(stock.data, (list, stock.encodings))
    assert {name: getattr(late, name) for name in vars(stock)} == vars(stock)
    assert compat.changed_encoding(stock[0], tokens=list("wxyz")).tokens == list("wxyz")


def test_tokenizers_with_code_of_their_own_are_told_apart():
    kinds = (type(pretrained(GPT2)), transformers.ByT5Tokenizer, transformers.NllbTokenizer)
    assert list(map(compat.calls_only_its_backend, kinds)) == [True, False, False]


def test_the_private_methods_that_we_fill_in_are_the_ones_that_transformers_has():
    for kind in (compat.CompositeBase, *TOKENIZER_CLASSES.values()):
        assert all(hasattr(kind.__mro__[-3], name) for name in ("_encode_plus", "_decode"))
    source = inspect.getsource(PythonBackend) + inspect.getsource(transformers.PreTrainedTokenizerBase)
    for name in (
        "_add_tokens", "_save_pretrained", "_convert_token_to_id", "_convert_id_to_token", "_update_total_vocab_size",
        "_added_tokens_decoder", "_added_tokens_encoder", "_auto_map", "_auto_class",
    ):  # fmt: skip
        assert name in source


def test_torchs_default_collate_can_be_taught():
    class Mine(dict):
        pass

    collate_by_default(Mine, lambda rows, **_: len(rows))
    assert torch.utils.data.default_collate([Mine(), Mine()]) == 2


def test_rays_api_server_can_be_held_back():
    """Ray is only imported here. Starting it is tested in a network namespace."""
    run_python(
        """
        import inspect
        from ray._private import node, ray_constants
        from recwiz_tok.compat.ray import on_loopback_only
        assert "self.start_api_server(" in inspect.getsource(node.Node.start_head_processes)
        real = node.Node.start_api_server
        with on_loopback_only():
            assert node.Node.start_api_server is not real and not ray_constants.ENABLE_RAY_CLUSTER
        """
    )
