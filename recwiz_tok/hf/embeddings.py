"""A model's token embeddings, grown to fit a tokenizer, with each new token started from its items' words."""

from typing import Any

import numpy as np

from recwiz_tok.checks import check_whole
from recwiz_tok.data.item_styles import ItemWriter
from recwiz_tok.ragged import Ragged, owners

# The key in the model's config that says how many tokens it has rows for. It is saved with the model.
_KNOWN_TOKENS = "recwiz_known_tokens"
# Stock models pad their embeddings to a multiple of this.
_PADDED_TO = 64


def init_embeddings(model: Any, tokenizer: Any, *, first_new_token: int | None = None) -> range:
    """Resize a transformers model for `tokenizer`, and give the ids of the tokens that were new to it.

    An item's token starts as the mean of its name's words, and a code token as the mean over its items. Other new
    tokens start as the mean of all old ones. An output layer that is not tied gets the same from its own rows.

    Args:
        first_new_token: The first id that the model has not learnt. By default this is found from the model.
    """
    import torch

    check_whole("first_new_token", first_new_token, 1, optional=True)
    number = tokenizer.recipe.output if tokenizer.recipe else 0
    size, rows = len(tokenizer.recwiz_state.wrapped[number]), len(model.get_input_embeddings().weight)
    start = min(first_new_token or _first_new_token(model, tokenizer, number, rows, size), rows)
    if size > rows:
        model.resize_token_embeddings(size, mean_resizing=False)
    new = range(start, max(size, start))
    tokens, items, words = _words_of_new_tokens(tokenizer, number, new)

    layers = filter(None, (model.get_input_embeddings(), model.get_output_embeddings()))
    tables = [table for layer in layers for table in (layer.weight, getattr(layer, "bias", None)) if table is not None]
    with torch.no_grad():
        for table in {table.data_ptr(): table for table in tables}.values():
            matrix = table.view(len(table), -1)
            old = matrix[:start].float().cpu()
            bag = torch.nn.functional.embedding_bag
            by_item = bag(torch.from_numpy(words.values), old, torch.from_numpy(words.offsets[:-1]))
            order = np.argsort(tokens, kind="stable")
            offsets = tokens[order].searchsorted(np.array(new, np.int64))
            means = bag(torch.from_numpy(items[order]), by_item, torch.from_numpy(offsets))
            means[torch.from_numpy(np.diff(offsets, append=len(order)) == 0)] = old.mean(0)
            matrix[new.start : new.stop] = means.to(matrix)
    setattr(model.config, _KNOWN_TOKENS, max(size, getattr(model.config, _KNOWN_TOKENS, None) or 0))
    return new


def _first_new_token(model: Any, tokenizer: Any, number: int, rows: int, size: int) -> int:
    if known := getattr(model.config, _KNOWN_TOKENS, None):
        # Rows that someone else added since may have been trained.
        return known if rows == known or rows % _PADDED_TO == 0 else rows
    latest = tokenizer.recipe and tokenizer.recipe.tokenizers[number].first_new_token
    if not latest or rows % _PADDED_TO or rows == size:
        return rows
    last_rows = model.get_input_embeddings().weight.detach()[latest:].float()
    return rows if _look_learnt(last_rows, size - latest) else latest


def _look_learnt(rows: Any, count: int) -> bool:
    """Whether the first `count` of these rows stand apart from the rest, which no token has."""
    if not count or len(spare := rows[count:]) < 2:
        return False
    distances = (rows - spare.mean(0)).norm(dim=1)
    return bool(distances[:count].median() > 2 * distances[count:].max())


def _words_of_new_tokens(tokenizer: Any, number: int, new: range) -> tuple[Any, Any, Ragged]:
    """Pairs of a new token and the place of an item that has it; and for each such item, its name's old tokens."""
    engine = tokenizer.pipeline().engine
    codec, writer = engine.streams[number].codec, ItemWriter(engine.spec.items, engine.catalog)
    own = {i: [codec.vocabulary.get(token, -1) for token in code] for i, code in writer.tokens_of_all.items()}
    own = {i: fresh for i, ids in own.items() if (fresh := [token for token in ids if token in new])}
    words = codec.encoder.encode([engine.guard(f" {engine.catalog.name(i)}") for i in own])
    words = Ragged(words.values.astype(np.int64), words.offsets).where(words.values < new.start)
    pairs = Ragged.from_rows(list(own.values()))
    items = owners(pairs.offsets)
    has_words = words.lengths[items] > 0
    return pairs.values[has_words], items[has_words], words
