"""The tokenizer's methods that take whole dialogues."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from recwiz_tok.audit.tokens import View, view_of, view_of_text
from recwiz_tok.compat.transformers import encoding_of
from recwiz_tok.data.background import Background
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.dialogue import Dialogue, Turn
from recwiz_tok.data.keys import as_entity_id
from recwiz_tok.errors import InputError
from recwiz_tok.fields.item_lists import ItemList
from recwiz_tok.hf.forwarding import Forwarding
from recwiz_tok.hf.hooks import TEXT_HOOKS
from recwiz_tok.hf.opaque_columns import opaque_columns
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.prepared import Collator, Prepared


class DialogueMethods(Forwarding):
    def pipeline(self, **options: Any) -> Pipeline:
        """The stages of `prepare` with these options, as an object that can be sent to other processes."""
        caller, recipe = self._caller(), self.recipe
        is_strings = recipe.is_strings if recipe else bool(self._wrapped)
        if recipe and not is_strings:
            for name in sorted(caller.overridden - TEXT_HOOKS):
                raise InputError(f"{recipe.name} encodes turn by turn, so it cannot honour an override of {name}")
            if any(map(is_composite, self._wrapped)):
                raise InputError(f"{recipe.name} cannot use a BaseTokenizer inside another; pass that one's tokenizers")
        own_call = partial(opaque_columns, self) if caller.is_opaque and is_strings else None
        return Pipeline.of(caller.engine, recipe, own_call).with_options(**options)

    def prepare(self, dialogues: Any, *, earlier: Any = None, **options: Any) -> Prepared:
        """Encode a `Corpus`, lists of tagged turns, or anything that `read_corpus` reads.

        Args:
            earlier: The training split, when this is a later one. `history` then has its likes too, and negatives
                are drawn by its popularity.
            options: `examples` (the rule), `one_row_per_target`, `for_generation` (inputs with no response), and
                a call's options for truncation, padding, `max_entities` and `return_entity_spans`.

        Returns:
            The examples, as a `Prepared` that can be indexed, batched and saved.
        """
        pipeline = self.pipeline(**options)
        source = pipeline.source_of(dialogues)
        if isinstance(source, Corpus) and pipeline.engine.spec.options.on_unknown != "ignore":
            source.check_mostly_known("the dialogues", "on_unknown='ignore'")
        if earlier is not None:
            before = pipeline.source_of(earlier)
            if not (isinstance(before, Corpus) and isinstance(source, Corpus)):
                raise InputError("earlier= needs corpora or files; tagged turns have no users")
            pipeline = replace(pipeline, background=Background.of(source).after(Background.of(before)))
        return Prepared.of(pipeline.run(source))

    def encode_dialogue(
        self,
        dialogue: Any,
        *,
        tools: Any = None,
        history: Any = None,
        candidates: Any = None,
        return_tensors: str | None = None,
        **options: Any,
    ) -> Any:
        """The inputs for the assistant's next turn, as a batch of one, exactly as `prepare` would give them.

        Args:
            dialogue: A `Dialogue`, its `Turn`s, tagged turns, messages, or a log's record with `messages` and `tools`.
            history: For a recipe that has one, the items that the user liked before, oldest first: ids, keys or names.
            candidates: Likewise, in the order in which the model is to see them.
        """
        if isinstance(dialogue, str) or {"examples", "one_row_per_target"} & options.keys():
            raise InputError("encode_dialogue takes a list of turns, and makes one example of it; see prepare")
        if not isinstance(dialogue, Dialogue | Mapping) and dialogue and isinstance(dialogue[0], Turn | Mapping):
            dialogue = Dialogue(list(dialogue)) if isinstance(dialogue[0], Turn) else {"messages": dialogue}
        if tools is not None:
            if not isinstance(dialogue, Dialogue | Mapping):
                raise InputError("tools= goes with messages or turns, not with tagged text")
            dialogue = (
                dialogue._replace(tools=tools) if isinstance(dialogue, Dialogue) else {**dialogue, "tools": tools}
            )
        pipeline = self.pipeline(**options)
        lists = self._given_lists(history=history, candidates=candidates)
        shard = pipeline.run(pipeline.source_of([dialogue]), live=True, lists=lists)
        return encoding_of(Prepared.of(shard).batches(1, return_tensors=return_tensors)[0])

    def _given_lists(self, **given: Any) -> dict[str, list[int]]:
        fields = {f.variable: f for f in (self.recipe.fields if self.recipe else ()) if isinstance(f, ItemList)}
        if given["candidates"] is None and getattr(fields.get("candidates"), "count", None):
            raise InputError("this tokenizer's training rows had drawn candidates; give the real ones as candidates=")
        lists: dict[str, list[int]] = {"history": []}
        for name, entries in given.items():
            if entries is None:
                continue
            if name not in fields or isinstance(entries, str):
                raise InputError(f"{name}= takes a list, and needs a tokenizer that from_recipe made with {name}=")
            entries = entries.tolist() if hasattr(entries, "tolist") else entries
            lists[name] = [self._entity(entry, name) for entry in entries if entry != self.catalog.pad_id]
        return lists

    def _entity(self, entry: Any, where: str) -> int:
        found = self.catalog.find(entry) if isinstance(entry, str) else as_entity_id(entry)
        if found is None or found not in self.catalog.id2entity:
            cause = "ambiguous; give its key" if self.catalog.is_ambiguous(str(entry)) else "not in the catalogue"
            raise InputError(f"{where}=: {entry!r} is {cause}. Integers are ids, and strings are keys or names")
        return found

    def collator(self, return_tensors: str | None = "pt", **options: Any) -> Collator:
        """Give a `collate_fn` that pads the rows which `prepare` makes with these options."""
        return self.prepare([], **options).collator(return_tensors)

    def inspect(self, example: str | Prepared, index: int = 0, **options: Any) -> View:
        """Show each stream's tokens side by side. Print the result, or display it in a notebook.

        Args:
            example: A tagged string, or the result of this tokenizer's `prepare`.
            index: The number of the prepared example to show.
            options: For a string, options such as `max_length`.
        """
        pipeline = self.pipeline(**{"truncation": True} | options)
        return view_of_text(pipeline, example) if isinstance(example, str) else view_of(pipeline, example, index)
