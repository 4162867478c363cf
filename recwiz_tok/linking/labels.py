"""Spans for the mentions that a source gave without one."""

from collections.abc import Iterable, Sequence

from recwiz_tok.data.dialogue import Mention


def with_labels(
    labels: Sequence[Mention],
    known: Sequence[Mention],
    found: Sequence[Mention],
    doubtful: Iterable[Mention],
    size: int,
) -> list[Mention]:
    """All of a turn's mentions, in order. Labels that get no span come last.

    A label takes the place of the best mention that was `found` for its entity, or else of the best `doubtful` one
    that overlaps nothing. `size` is the length of the text.
    """
    used = bytearray(size)

    def take(mention: Mention) -> bool:
        start, end = mention.start or 0, mention.end or 0
        if is_free := used.find(1, start, end) < 0:
            used[start:end] = b"\1" * (end - start)
        return is_free

    for mention in (*known, *found):
        take(mention)
    sure, unsure = _by_entity(found), _by_entity(doubtful)
    placed, unplaced = list(known), []
    for label in labels:
        options = unsure.get(label.entity_id, [])
        best = sure[label.entity_id].pop() if sure.get(label.entity_id) else None
        while options and not best:
            best = option if take(option := options.pop()) else None
        if best:
            placed.append(best._replace(confidence=label.confidence))
        else:
            unplaced.append(label)
    return sorted(placed + [mention for others in sure.values() for mention in others]) + unplaced


def _by_entity(mentions: Iterable[Mention]) -> dict[int, list[Mention]]:
    """The best last."""
    by_entity: dict[int, list[Mention]] = {}
    for mention in sorted(mentions, key=lambda mention: mention.confidence):
        by_entity.setdefault(mention.entity_id, []).append(mention)
    return by_entity
