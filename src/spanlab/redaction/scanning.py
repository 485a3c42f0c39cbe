"""Finding the few places that need a closer look. Nearly all text holds no secret, so this sets redaction's cost."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from spanlab.redaction.rules import RULES, Rule

# The library's vectorised search, which is three times as fast, takes at most 64 literals and no overlaps.
_LITERALS = sorted({literal for rule in RULES for literal in rule.literals})
_RULES_OF = [[rule for rule in RULES if literal in rule.literals] for literal in _LITERALS]
_SEARCH = BytesAhoCorasick(map(str.encode, _LITERALS), MatchKind.LeftmostFirst, Implementation.DFA)


@cache
def _hint(rule: Rule) -> re.Pattern[bytes]:
    return re.compile(rule.hint.encode())


def suspects(texts: Iterable[bytes]) -> dict[int, set[Rule]]:
    """For each text that may hold a secret, its index and the rules that may apply. The texts share one search."""
    whole, ends = bytearray(), []
    for text in texts:  # each is let go at once: orjson's results hold on to far more memory than they fill
        whole += text
        whole += b"\0"
        ends.append(len(whole))
    found: dict[int, set[Rule]] = {}
    for literal, start, _ in _SEARCH.find_matches_as_indexes(whole.lower()):
        for rule in _RULES_OF[literal]:
            if _hint(rule).match(whole, start):
                found.setdefault(bisect_right(ends, start), set()).add(rule)
    return found
