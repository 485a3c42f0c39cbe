"""Two-sided tests that count arrangements instead of assuming a distribution."""

import itertools
import math
import random
from collections.abc import Sequence

from spanlab.stats.distributions import two_sided_p

TIE = 1e-9
"""Scores closer than this differ only by floating-point rounding."""
# Past these sizes the normal curve gives the same answer in far less time.
_MOST_SIGNS, _MOST_FOR_FISHER, _MOST_TO_DEAL = 300, 500, 40
_MOST_SPLITS = 4000


def sign_flip(differences: Sequence[float]) -> float:
    """The chance of a sum this far from zero if each difference were as likely to have the other sign."""
    moved = [difference for difference in differences if abs(difference) > TIE]
    if not moved:
        return 1.0
    # Rounding the sizes to a grid ignores their signs, so the test stays exact and needs no sampling.
    # Both grids hold halves to sixths and tenths, which covers pass/fail with repeats and the usual scales.
    step = max(map(abs, moved)) / (840 if len(moved) <= 40 else 60)
    steps = [max(round(abs(difference) / step), 1) for difference in moved]
    unit = math.gcd(*steps)
    sizes = [size // unit for size in steps]
    total, gained = sum(sizes), sum(size for size, difference in zip(sizes, moved, strict=True) if difference > 0)
    smaller = min(gained, total - gained)
    if len(sizes) > _MOST_SIGNS:
        return two_sided_p(max(total - 2 * smaller - 1, 0) / math.hypot(*sizes))
    return min(2 * _subsets_up_to(sizes, smaller) / (1 << len(sizes)), 1.0)


def _subsets_up_to(sizes: Sequence[int], most: int) -> int:
    """How many subsets add up to `most` or less.

    One big integer holds the count for each sum as a digit, so a shift and an addition take in the next size.
    """
    digit = len(sizes) + 1
    counts, kept = 1, (1 << digit * (most + 1)) - 1
    for size in sorted(sizes):
        counts = (counts + (counts << digit * size)) & kept
    return counts % ((1 << digit) - 1)  # the sum of the digits, as in casting out nines


def fisher_exact(passes_a: int, runs_a: int, passes_b: int, runs_b: int) -> float:
    """The chance of a split of the passes that is at most as likely as this one."""
    passes = passes_a + passes_b
    ways = [math.comb(runs_a, k) * math.comb(runs_b, passes - k) for k in range(min(runs_a, passes) + 1)]
    return sum(count for count in ways if count <= ways[passes_a]) / sum(ways)


def permutation_test(a: Sequence[float], b: Sequence[float]) -> float:
    """The chance of means this far apart if the runs were dealt out at random. Sampled, seeded, when they are many."""
    pooled = [*a, *b]
    pass_fail = all(value in (0, 1) for value in pooled)
    if pass_fail and len(pooled) <= _MOST_FOR_FISHER:
        return fisher_exact(round(sum(a)), len(a), round(sum(b)), len(b))
    expected = sum(pooled) * len(a) / len(pooled)
    seen = abs(sum(a) - expected) - TIE
    if len(pooled) > _MOST_TO_DEAL:
        mean = expected / len(a)
        variance = (
            math.fsum((value - mean) ** 2 for value in pooled) * len(a) * len(b) / len(pooled) / (len(pooled) - 1)
        )
        return two_sided_p(max(seen - 0.5 * pass_fail, 0) / math.sqrt(variance)) if variance else 1.0
    if math.comb(len(pooled), len(a)) <= _MOST_SPLITS:
        sums = [sum(hand) for hand in itertools.combinations(pooled, len(a))]
    else:
        deal = random.Random(0).sample
        sums = [sum(a), *(sum(deal(pooled, len(a))) for _ in range(_MOST_SPLITS - 1))]
    return sum(abs(total - expected) >= seen for total in sums) / len(sums)
