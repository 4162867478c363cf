"""Mentions that get no id: how they are counted, and when there are too many to go on."""

from collections import Counter
from collections.abc import Mapping

from recwiz_tok.data.catalog import Catalog
from recwiz_tok.errors import InputError

UNKNOWN = "mentions left as text: not in the catalogue"
AMBIGUOUS = "mentions left as text: ambiguous, as several entities have that name and there is no key"
NOT_ITEMS = "of the mentions left as text, those that are not of items"
# A handful of mentions says little about whether a catalogue is the right one.
_ENOUGH = 50


def ambiguous_among(unknown: Mapping[str, int], catalog: Catalog) -> int:
    return sum(count for name, count in unknown.items() if catalog.is_ambiguous(name))


def check_mostly_known(
    where: str, found: int, unknown: Counter[str], notes: Mapping[str, int], catalog: Catalog, way_on: str
) -> None:
    """Stop if most mentions of items have no id. `way_on` is the option that goes on regardless."""
    left = max(unknown.total(), notes.get(UNKNOWN, 0) + notes.get(AMBIGUOUS, 0))
    lost = left - notes.get(NOT_ITEMS, 0)
    if lost < _ENOUGH or lost <= found or not len(catalog):
        return
    theirs = ", ".join(repr(name[:60]) for name, _ in unknown.most_common(3))
    if 2 * notes.get(AMBIGUOUS, 0) > left:
        cause = f"several entities share each of their names, such as {theirs}, so the dialogues must give keys."
    else:
        some = catalog.item_ids[:3].tolist() or catalog.ids[:3].tolist()
        ours = ", ".join(repr(catalog.name(i)[:60]) + (f" ({key})" if (key := catalog.key(i)) else "") for i in some)
        cause = f"the dialogues have {theirs}, and the catalogue has {ours}. Is it theirs?"
    raise InputError(
        f"{where}: {lost:,} of {lost + found:,} mentions of items get no id from the catalogue: {cause} "
        f"To go on and leave them as text, use {way_on}"
    )
