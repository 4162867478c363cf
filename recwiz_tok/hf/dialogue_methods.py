"""The tokenizer's methods that take whole dialogues."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from recwiz_tok.audit.tokens import View, view_of, view_of_text
from recwiz_tok.compat.transformers import encoding_of
from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.dialogue import Dialogue, Turn
from recwiz_tok.errors import InputError
from recwiz_tok.hf.forwarding import Forwarding
from recwiz_tok.hf.hooks import TEXT_HOOKS
from recwiz_tok.hf.opaque_columns import opaque_columns
from recwiz_tok.hf.wrapped import is_composite
from recwiz_tok.pipeline.prepare import Pipeline
from recwiz_tok.prepared import Collator, Prepared

if TYPE_CHECKING:
    pass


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

    def prepare(self, dialogues: Any, **options: Any) -> Prepared:
        """Encode a `Corpus`, lists of tagged turns, or anything that `read_corpus` reads.

        Args:
            options: `examples` (the rule), `one_row_per_target`, `for_generation` (inputs with no response), and
                a call's options for truncation, padding, `max_entities` and `return_entity_spans`.
        """
        pipeline = self.pipeline(**options)
        source = pipeline.source_of(dialogues)
        if isinstance(source, Corpus) and pipeline.engine.spec.options.on_unknown != "ignore":
            source.check_mostly_known("the dialogues", "on_unknown='ignore'")
        return Prepared.of(pipeline.run(source))

    def encode_dialogue(
        self, dialogue: Any, *, tools: Any = None, return_tensors: str | None = None, **options: Any
    ) -> Any:
        """The inputs for the assistant's next turn, as a batch of one, exactly as `prepare` would give them.

        Args:
            dialogue: A `Dialogue`, its `Turn`s, tagged turns, messages, or a log's record with `messages` and `tools`.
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
        shard = pipeline.run(pipeline.source_of([dialogue]), live=True)
        return encoding_of(Prepared.of(shard).batches(1, return_tensors=return_tensors)[0])

    def collator(self, return_tensors: str | None = "pt", **options: Any) -> Collator:
        """A `collate_fn` for the rows that `prepare` gives with these options."""
        return self.prepare([], **options).collator(return_tensors)

    def inspect(self, example: str | Prepared, index: int = 0, **options: Any) -> View:
        """Each stream's tokens side by side, for a tagged string or for one of this tokenizer's prepared examples."""
        pipeline = self.pipeline(**{"truncation": True} | options)
        return view_of_text(pipeline, example) if isinstance(example, str) else view_of(pipeline, example, index)
