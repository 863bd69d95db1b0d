"""Counts, money, lists of names and long text, as messages and reports write them."""

from collections.abc import Sequence
from difflib import get_close_matches

_MOST_LISTED = 8
_LONGEST_NAME = 100


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or round(amount, 2) == amount else f"${amount:.3g}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(repr(name[:_LONGEST_NAME]) for name in names[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)


def suggestion(given: str, names: Sequence[str]) -> str:
    """The end of a message that says `given` is not among the names."""
    if near := [name for name in names if given.lower() in name.lower()] or get_close_matches(given, names):
        return f"; the nearest are {listed(near)}"
    return f"; there are {listed(names)}" if names else ""
