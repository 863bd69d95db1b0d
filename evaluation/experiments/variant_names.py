"""Variants' names, as they are shown and as they are typed."""

import re
from collections.abc import Sequence


def without_shared_parts(names: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Each name without the parts that all of them have, and those parts. No name becomes blank, or like another."""
    parts = {name: name.split("+") for name in names}
    common = set.intersection(*map(set, parts.values())) if parts else set()
    short = {name: "+".join(part for part in its if part not in common) for name, its in parts.items()}
    if not common or len(set(short.values()) - {""}) < len(short):
        return {name: name for name in names}, []
    return short, [part for part in parts[names[0]] if part in common]


def matching(given: str, names: Sequence[str]) -> list[str]:
    """The names that fit best: in full, as the leaderboard shows them, by whole parts, or by their start."""
    # A start may not end inside a number, or a gate on pr-12, which never ran, would pass on pr-123.
    start = re.compile(re.escape(given) + r"(?!\.?\d)" * given[-1:].isdigit())
    return (
        [name for name in names if name == given]
        or [name for name, short in without_shared_parts(names)[0].items() if short == given]
        or [name for name in names if f"+{given}+" in f"+{name}+"]
        or [name for name in names if start.match(name)]
    )
