"""`grammar`: the catalogue's constraint, for a server."""

import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any

from recwiz_tok.checks import check_choice, check_whole
from recwiz_tok.errors import InputError
from recwiz_tok.generation.grammar_text import Rules, literal
from recwiz_tok.hf.answering import Answering

_LINE_BREAK = re.compile(r"\s*[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]\s*")
_FROM_A_NUMBER = re.compile(r"(?<=.)\d.*")


def grammar(
    tok: Any,
    ids: Iterable[int] | None = None,
    *,
    k: int | None = None,
    free_text: bool = False,
    syntax: str = "gbnf",
) -> str:
    """A grammar under which an answer names only items, written as the recipe writes them. By default it is one item.

    Args:
        ids: The entity ids to choose from; by default all. Padding and ids of what is no item are left out.
        k: The answer is a numbered list of this many lines.
        free_text: The answer is any text. Its items are marked, or are written as tokens.
        syntax: `"gbnf"` for llama.cpp and xgrammar. `"lark"` for llguidance, whose GBNF cannot name an added token.
    """
    check_whole("k", k, 1, optional=True)
    check_choice("syntax", syntax, ("gbnf", "lark"))
    answering = Answering.of(tok)
    tokens = answering.item_tokens
    if free_text and k is not None:
        raise InputError("an answer is either a list of k items or free text; give one of the two")
    if free_text and not tokens:
        raise InputError("nothing shows where a title begins in free text; use items='marked', 'token' or codes=")
    rules, has_tokens = Rules(lark=syntax == "lark"), syntax == "lark" and bool(tokens)
    item = _item(answering, _chosen(answering, ids), rules, by_token=has_tokens, on_one_line=k is not None)
    if free_text:
        text = rules.text_without(_stems(answering, tokens))
        # "@12" and a following "3" must not read as "@123".
        gap = ' " "' if any(token[-1].isalnum() for token in tokens) else ""
        # llguidance's lexer never goes back, so text and items must be one expression, unless tokens part them.
        text = rules.rule(f"{text}+") if has_tokens else text
        return rules.text(rules.rule(f"({text} | {item}{gap})*", has_tokens=has_tokens))
    space = '" "?' if answering.spacing.drops_space_before else '" "'
    lines = ' "\\n" '.join(f'"{number}." {space} {item}' for number in range(1, (k or 0) + 1))
    opening = '" "? ' if _may_open_with_a_space(answering) else ""
    return rules.text(rules.rule(opening + (lines or item), has_tokens=has_tokens))


def _may_open_with_a_space(answering: Answering) -> bool:
    """After a plain prompt it usually does. After a template's, it does if training wrote one there."""
    if not answering.has_tokenizer or not (frame := answering.frame):
        return answering.has_tokenizer
    ids = answering.tokenizer.encode(f"{frame.header}{frame.before}a", add_special_tokens=False)
    return answering.tokenizer.decode(ids).endswith(" a")


def _chosen(answering: Answering, ids: Iterable[int] | None) -> list[int]:
    try:
        chosen = answering.nameable if ids is None else answering.nameable_among(map(operator.index, ids), "ids")
    except TypeError:
        raise InputError("ids must be one list of integer entity ids; for a key, use catalog.id_of_key") from None
    if not chosen:
        raise InputError("there is no item to put in the grammar; retired entities and padding do not count")
    return sorted(chosen)


def _item(answering: Answering, chosen: Sequence[int], rules: Rules, *, by_token: bool, on_one_line: bool) -> str:
    items = answering.items
    if by_token and items.writes_tokens:
        id_of = answering.tokenizer.convert_tokens_to_ids
        return rules.one_of_tokens(tuple(id_of(list(items.tokens[entity_id]))) for entity_id in chosen)
    spellings = [items.spelling(entity_id).strip() for entity_id in chosen]
    if "" in spellings:
        raise InputError(f"item {chosen[spellings.index('')]} has a blank name; give it one, or leave it out with ids=")
    title = rules.one_of((_LINE_BREAK.sub(" ", text) for text in spellings) if on_one_line else spellings)
    if items.items.style != "marked":
        return title
    opening, closing = (
        f"<[{answering.tokenizer.convert_tokens_to_ids(marker)}]>" if by_token else literal(marker)
        for marker in items.items.markers
    )
    title = rules.rule(f'" "? {title}') if answering.spacing.adds_space_after else title
    return rules.rule(f"{opening} {title} {closing}", has_tokens=by_token)


def _stems(answering: Answering, tokens: list[str]) -> set[str]:
    """How the tokens begin. Free text may not hold that, or it could spell an item that there is not."""
    items = answering.items.items
    if items.style == "token":
        return {items.token.partition("{")[0] or token[0] for token in tokens}
    return {_FROM_A_NUMBER.sub("", token) if items.style == "codes" else token for token in tokens}
