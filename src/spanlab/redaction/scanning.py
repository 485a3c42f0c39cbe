"""Finding the few places that need a closer look. Nearly all text holds no secret, so this sets redaction's cost."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from spanlab.redaction.rules import RULES, Rule

_FOLD = bytes(range(256)).lower().translate(bytes.maketrans(b"123456789", b"0" * 9))
"""Lower case, with all digits alike, so that one literal stands for ten."""


def _hints_by_literal() -> dict[bytes, dict[str, set[Rule]]]:
    """Rules that share a hint share its cost."""
    hints: dict[bytes, dict[str, set[Rule]]] = {}
    for rule in RULES:
        for literal in rule.literals:
            hints.setdefault(literal.encode().translate(_FOLD), {}).setdefault(rule.hint, set()).add(rule)
    return hints


# The library's vectorised search, which is three times as fast, takes at most 64 literals and no overlaps.
_LITERALS, _HINTS_OF = zip(*sorted((key, [*hints.items()]) for key, hints in _hints_by_literal().items()), strict=True)
_SEARCH = BytesAhoCorasick(_LITERALS, MatchKind.LeftmostFirst, Implementation.DFA)


@cache
def _compiled(hint: str) -> re.Pattern[bytes]:
    return re.compile(hint.encode())


def suspects(texts: Iterable[bytes]) -> dict[int, set[Rule]]:
    """For each text that may hold a secret, its index and the rules that may apply. The texts share one search."""
    whole, ends = bytearray(), []
    for text in texts:  # each is let go at once: orjson's results hold on to far more memory than they fill
        whole += text
        whole += b"\0"
        ends.append(len(whole))
    found: dict[int, set[Rule]] = {}
    for literal, start, _ in _SEARCH.find_matches_as_indexes(whole.translate(_FOLD)):
        for hint, rules in _HINTS_OF[literal]:
            if _compiled(hint).match(whole, start):
                found.setdefault(bisect_right(ends, start), set()).update(rules)
    return found
