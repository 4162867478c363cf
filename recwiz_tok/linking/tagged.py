"""Linking inside tagged strings: what the linker finds becomes tags, as if the caller had written them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from recwiz_tok.data.corpus import Mention
from recwiz_tok.data.markup import BOS, CLOSE, EOS, GUARD, OPEN, ROLE_PREFIX, SEP, name_in, split_tags, tag, unpin
from recwiz_tok.linking import Linker

# What the linker must not read as words.
_MARKUP = re.compile(f"{BOS}|{EOS}|{SEP}|{GUARD}")


def link_turns(turns: Sequence[str], linker: Linker) -> list[str]:
    """One dialogue's tagged turns, with tags added around the entities in their untagged text."""
    catalog = linker.catalog
    heads, bodies, texts, known = [], [], [], []
    for number, turn in enumerate(turns):
        prefix = ROLE_PREFIX.match(turn)
        heads.append(prefix[0] if prefix else "")
        parts = split_tags(turn[len(heads[-1]) :], f"turn {number}")
        mentions, position, shown = [], 0, []
        for at, part in enumerate(parts):
            words, pinned = unpin(part) if at % 2 else (part, None)
            words = _MARKUP.sub(lambda match: " " * len(match[0]), words)
            if at % 2:
                entity_id = catalog.id_of(name_in(part)) if pinned is None else pinned
                if entity_id in catalog.id2entity and words:
                    mentions.append(Mention(position, position + len(words), entity_id))
                else:
                    words = " " * len(words)
            shown.append(words)
            position += len(words)
        bodies.append((parts, shown))
        texts.append("".join(shown))
        known.append(mentions)

    linked = []
    for head, (parts, shown), found in zip(heads, bodies, linker.find(texts, known=known), strict=True):
        out, position, remaining = [head], 0, list(reversed(found))
        for at, (part, words) in enumerate(zip(parts, shown, strict=True)):
            inside = []
            while remaining and (remaining[-1].start or 0) < position + len(words):
                start, end, entity_id, _ = remaining.pop()
                if start is not None and end is not None and end <= position + len(words):
                    inside.append(Mention(start - position, end - position, entity_id))
            out.append(OPEN + part + CLOSE if at % 2 else tag(part, inside, catalog.entity2id, words=str))
            position += len(words)
        linked.append("".join(out))
    return linked
