"""Two values as a short diff that a person can read."""

import difflib
import itertools
import operator
from collections.abc import Iterator, Sequence

from spanlab.model import Json
from spanlab.recordings.comparable import canonical

MAX_LINES = 24
WIDTH = 160


def diff_lines(before: Json, after: Json) -> list[str]:
    """Lines that start with `- `, `+ ` or two spaces. A long line is cut down to where it differs."""
    old, new = list(_lines(before)), list(_lines(after))
    if old == new:
        old, new = [canonical(before)], [canonical(after)]
    start = max(_shared_start(old, new) - 1, 0)
    # Matching is quadratic, and only the first few changes are shown.
    old, new = old[start : start + 300], new[start : start + 300]
    lines: list[str] = []
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(1):
        for tag, old_from, old_to, new_from, new_to in group:
            removed, added = old[old_from:old_to], new[new_from:new_to]
            if tag == "equal":
                lines += [f"  {_excerpt(line, '')}" for line in removed]
                continue
            for sign, these, others in (("-", removed, added), ("+", added, removed)):
                pairs = zip(these, itertools.chain(others, itertools.repeat("")), strict=False)
                lines += [f"{sign} {_excerpt(line, other)}" for line, other in pairs]
    return lines if len(lines) <= MAX_LINES else [*lines[:MAX_LINES], "  …"]


def _lines(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.split("\n")
    elif isinstance(value, list):
        yield from map(_item, value)
    elif isinstance(value, dict):
        yield from (f"{key}: {canonical(item)}" for key, item in sorted(value.items()))
    elif value is not None:
        yield canonical(value)


def _item(item: Json) -> str:
    """An entry of a conversation reads best without its braces."""
    if isinstance(item, dict) and item:
        return ", ".join(f"{key}: {value if key == 'answers' else canonical(value)}" for key, value in item.items())
    return canonical(item)


def _excerpt(line: str, other: str) -> str:
    if len(line) <= WIDTH:
        return line
    start = max(_shared_start(line, other) - WIDTH // 3, 0)
    return ("…" if start else "") + line[start : start + WIDTH] + ("…" if start + WIDTH < len(line) else "")


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, one, other, strict=False)))
