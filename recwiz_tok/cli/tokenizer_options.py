"""The options that choose a tokenizer and its examples, shared by the commands that encode."""

import argparse
from collections.abc import Iterator

from recwiz_tok.data.example_rules import RULES
from recwiz_tok.data.item_styles import STYLES


class _RecipeNames:
    """The recipes import the whole engine, so they load only for `--recipe` or `--help`."""

    def __iter__(self) -> Iterator[str]:
        from recwiz_tok.recipes import RECIPES

        return iter(RECIPES)


def _count_or_shown(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def add_tokenizer_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tokenizer")
    add = group.add_argument
    add("--recipe", choices=_RecipeNames(), metavar="NAME", help="one of: %(choices)s")
    add(
        "--tokenizer",
        action="append",
        default=[],
        metavar="[NAME=]ID",
        help="a folder or hub id: a saved recwiz tokenizer, or a tokenizer to wrap or to replace the recipe's",
    )
    add("--trust-remote-code", action="store_true", help="let a saved tokenizer import the subclass that it names")
    add("--max-length", action="append", default=[], metavar="[NAME=]N", help="the limit in tokens, for all or one")
    add("--max-entities", type=int, metavar="N", help="keep the latest N mentions")
    add("--link", action="store_const", const=True, help="also find the catalogue's entities in unmarked text")
    add(
        "--on-unknown",
        choices=("warn", "ignore", "error"),
        help="for a mention outside the catalogue; by default it is counted, and the command stops if most are",
    )
    add("--items", choices=STYLES, help="how items are written")
    add("--codes", metavar="FILE", help="semantic ids: a JSON table of key or entity id to tokens")
    add("--words", metavar="FILE", help="a JSON word table; by default the training split's words")
    add("--concepts", metavar="FILE", help="KGSF's JSON table of word to concept id")
    add("--system-prompt", metavar="TEXT", help="for chat recipes, where a dialogue has none")
    add("--loss-on-context", action="store_const", const=True, help="for unicrs-gen: learn the context too")
    add("--feedback", action="store_const", const=True, help="also give the entities that the user liked and disliked")
    add("--history", type=int, metavar="N", help="also give the last N items that the user liked in earlier dialogues")
    add(
        "--candidates",
        type=_count_or_shown,
        metavar="N|shown",
        help="also give the targets among negatives, or the items shown",
    )
    add("--negatives", choices=("uniform", "popularity"), help="how negatives are drawn (default uniform)")
    add("--seed", type=int, metavar="N", help="for those draws (default 0)")
    add("--prompt-template", metavar="JINJA", help="writes history and candidates into a chat's system prompt")
    add("--item-template", metavar="JINJA", help="for retrieval: an item's text, as in '{{ item }} {{ item.brand }}'")
    add("--upstream", action="store_const", const=True, help="for KBRD and KGSF: match the published checkpoints")
    add("--entity-rows", type=int, metavar="N", help="for KGSF: the length of its multi-hot entity vectors")
    add = parser.add_argument_group("examples").add_argument
    add("--examples", choices=RULES, help="which rows a dialogue gives (default: the recipe's rule)")
    add("--one-row-per-target", action=argparse.BooleanOptionalAction, help="rec_labels in place of targets")
    add("--for-generation", action="store_true", help="inputs to continue, with no response or labels")
    add("--entity-spans", action="store_true", help="also give each mention's token range")
