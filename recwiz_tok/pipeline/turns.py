"""A corpus or tagged turns, through the engine's stages as far as the text that the fields encode."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from recwiz_tok.data.corpus import Corpus
from recwiz_tok.data.markup import Where
from recwiz_tok.data.roles import merged_turns, roles_of
from recwiz_tok.encoding.engine import Engine
from recwiz_tok.errors import InputError
from recwiz_tok.fields import Context, model_text
from recwiz_tok.files.limits import MAX_TURNS
from recwiz_tok.ragged import Array, lengths_of, offsets_of

Tagged = Sequence[Sequence[str]]


class LinkedTurns:
    """Dialogues after the link stage. For tagged turns, `corpus` has only their order and speakers.

    Args:
        merges: Take tagged turns' prefixes off and join each speaker's run, as a recipe needs.
        needs_roles: Without it or `merges`, no time is spent on who speaks a tagged turn.
    """

    def __init__(self, source: Corpus | Tagged, engine: Engine, *, merges: bool, needs_roles: bool) -> None:
        self._engine, self.was_tagged = engine, not isinstance(source, Corpus)
        if isinstance(source, Corpus):
            corpus = source.with_catalog(engine.catalog)
            for name in list(corpus.unknown)[:1]:
                engine.tags.report_unknown(name, "a mention in the corpus")
            self.corpus = engine.linker.link(corpus) if engine.linker else corpus
            return
        if max(map(len, source), default=0) > MAX_TURNS:
            raise InputError(f"a dialogue has over {MAX_TURNS:,} turns, which is the limit")
        if merges or needs_roles:
            source = list(map(engine.guard.each_escaped, source))
        roles: list[int] | None
        if merges:
            spoken = list(map(merged_turns, source))
            roles, source = [role for turns in spoken for role, _ in turns], [[t for _, t in turns] for turns in spoken]
        else:
            roles = list(chain.from_iterable(map(roles_of, source))) if needs_roles else None
        texts, offsets = list(chain.from_iterable(source)), offsets_of(lengths_of(source))
        speakers = np.zeros(len(texts), np.int8) if roles is None else np.array(roles, np.int8)
        self.corpus = Corpus.from_columns(engine.catalog, offsets, texts, speakers)
        self.tagged = engine.link(texts, self._where, (range(*bounds) for bounds in pairwise(offsets)))

    @cached_property
    def tagged(self) -> Sequence[str]:
        return model_text.tagged_turns(self.corpus, self._engine)

    def _where(self, turn: int, first: int | None = None) -> str:
        dialogue = int(self.corpus.turn_offsets.searchsorted(turn, "right")) - 1
        opening = int(self.corpus.turn_offsets[dialogue])
        turns = (
            f"turn {turn - opening}" if first in (None, turn) else f"turns {(first or 0) - opening} to {turn - opening}"
        )
        return f"dialogue {dialogue}, {turns}"

    def parsed(self, *, placed: bool, with_hooks: bool = True) -> Corpus:
        """Each turn after `parse`, its items not yet styled. Without `placed`, a tagged mention may have no span."""
        engine = self._engine
        is_hooked = bool(engine.overrides.preprocess or engine.overrides.parse)
        if is_hooked and not with_hooks:
            return self.corpus
        if is_hooked or self.was_tagged:
            parsed = engine.read(self.tagged, self._where, placed=placed or is_hooked, styled=False)
            if engine.overrides.parse and len(engine.catalog):
                engine.catalog.rows(parsed.entities.values)
            prompts = [prompt and engine.guard(prompt) for prompt in self.corpus.system_prompts]
            return replace(model_text.with_parsed(self.corpus, parsed), system_prompts=prompts)
        return model_text.guarded(self.corpus, engine)

    def strings(self, context: Context, first: Array, end: Array) -> tuple[list[str], Where]:
        """These runs of turns, each as one tagged string in the context's form; and how to name one."""
        roles, separator, closing = context.roles, context.separator, context.closing
        turns = [roles[role] + turn for role, turn in zip(self.corpus.roles.tolist(), self.tagged, strict=True)]
        strings = [separator.join(turns[a:b]) + closing for a, b in zip(first.tolist(), end.tolist(), strict=True)]
        return strings, lambda row: self._where(int(end[row]) - 1, int(first[row]))

    def counts(self, context: Context) -> tuple[int, Counter[str]]:
        """Mentions and unknown names, as hooks that are written for whole dialogues find them."""
        offsets = np.unique(self.corpus.turn_offsets)
        parsed = self._engine.read(*self.strings(context, offsets[:-1], offsets[1:]), placed=True, styled=False)
        return len(parsed.entities.values), Counter(name for _, name in parsed.unknown)
