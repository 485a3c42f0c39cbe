"""Finding the few places that need a closer look. Nearly all text holds no secret, so this sets redaction's cost."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from ahocorasick_rs import BytesAhoCorasick, Implementation

from spanlab.redaction.rules import RULES, Rule

_LITERALS = [(literal.encode(), rule) for rule in RULES for literal in rule.literals]
_SEARCH = BytesAhoCorasick([literal for literal, _ in _LITERALS], implementation=Implementation.DFA)


@cache
def _hint(rule: Rule) -> re.Pattern[bytes]:
    return re.compile(rule.hint.encode())


def suspects(texts: Sequence[bytes]) -> dict[int, set[Rule]]:
    """For each text that may hold a secret, its index and the rules that may apply.

    The search releases the GIL, and getting it back from a busy program takes milliseconds, so texts share one.
    """
    whole = b"\0".join(texts)
    ends = list(accumulate(len(text) + 1 for text in texts))
    found: dict[int, set[Rule]] = {}
    for literal, start, _ in _SEARCH.find_matches_as_indexes(whole.lower(), overlapping=True):
        rule, index = _LITERALS[literal][1], bisect_right(ends, start)
        if rule not in found.get(index, ()) and _hint(rule).match(whole, start):
            found.setdefault(index, set()).add(rule)
    return found
