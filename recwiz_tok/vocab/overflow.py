"""Truncation and overflow, as slices of a text's or a pair's tokens. The rules are those of `tokenizers`."""

from itertools import product

from recwiz_tok.errors import InputError


def windows(
    lengths: list[int], limit: int, strategy: str, side: str, stride: int, overflow: bool
) -> list[tuple[slice, ...]]:
    """A slice for each of one or two sequences, for each row. Without `overflow` there is one row."""
    rooms = _rooms(lengths, limit, strategy)
    return list(product(*(_slices(*sizes, side, stride, overflow) for sizes in zip(lengths, rooms, strict=True))))


def _rooms(lengths: list[int], limit: int, strategy: str) -> list[int]:
    excess = sum(lengths) - limit
    if excess <= 0:
        return lengths
    if strategy == "longest_first":
        if len(lengths) == 1:
            return [limit]
        short = min(*lengths, limit // 2)
        return [short, limit - short] if lengths[0] <= lengths[1] else [limit - short, short]
    cut = int(strategy == "only_second")
    if cut >= len(lengths) or lengths[cut] <= excess:
        raise InputError(f"truncation={strategy!r} cannot bring texts of {lengths} tokens down to {limit}")
    return [length - excess * (index == cut) for index, length in enumerate(lengths)]


def _slices(length: int, room: int, side: str, stride: int, overflow: bool) -> list[slice]:
    starts = range(1)
    if overflow and length > room:
        if stride >= room:
            raise InputError(f"stride={stride} must be less than the {room} tokens that fit in a row")
        starts = range(0, length - stride, room - stride)
    if side == "left":
        return [slice(max(length - start - room, 0), length - start) for start in starts]
    return [slice(start, start + room) for start in starts]
