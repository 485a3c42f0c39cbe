"""Is B better than A, and should a build fail? Scores run from 0 to 1, and a difference is B minus A."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from spanlab.stats.corrections import holm
from spanlab.stats.distributions import ALPHA, Z, two_sided_p
from spanlab.stats.exact import TIE, permutation_test, sign_flip
from spanlab.stats.rates import Interval

type Outcome = Literal["better", "worse", "cannot tell"]

PADDING = 2
"""Made-up cases, half at each extreme. They stand for rare large differences that the sample may have missed."""
GATE_ALPHA = 0.04
"""The gate's nominal level. Lopsided scores put nearly all their error in one tail, so 5% needs this margin."""
_UNSEEN_LOSSES = 1.5
_POWER = 2.8  # standard errors between no gap and one that is found four times in five


@dataclass(frozen=True, slots=True)
class Difference:
    mean: float
    interval: Interval
    p: float
    outcome: Outcome
    size: int
    """The paired cases or, for one prompt, the runs on each side."""
    standard_error: float

    @property
    def detectable(self) -> float:
        """The smallest gap that a sample like this one would find four times in five. 1 means that none would be."""
        return min(_POWER * self.standard_error, 1.0) if self.size >= 6 else 1.0

    @property
    def more_needed(self) -> int | None:
        """About how many more cases would settle a gap of the size seen. None when settled, or when there is no gap."""
        if self.outcome != "cannot tell" or abs(self.mean) < TIE:
            return None
        variance = self.standard_error**2 * (self.size + PADDING)
        return max(math.ceil(variance * (_POWER / self.mean) ** 2) - self.size, 6 - self.size, self.size // 4, 1)


def direction(mean: float, *, settled: bool) -> Outcome:
    return "cannot tell" if not settled else "better" if mean > 0 else "worse"


def around(centre: float, margin: float, mean: float) -> Interval:
    """An interval for a difference. Padding pulls its centre towards zero, but it always holds the mean."""
    return max(min(centre - margin, mean), -1.0), min(max(centre + margin, mean), 1.0)


def case_differences[K](a: Mapping[K, Sequence[float]], b: Mapping[K, Sequence[float]]) -> dict[K, float]:
    """B's mean minus A's, for each case that both have scores for."""
    return {case: fmean(b[case]) - fmean(scores) for case, scores in a.items() if scores and b.get(case)}


def lopsidedness(differences: Sequence[float]) -> float:
    """How many times wider the standard error must be when a lead is many small gains against few large losses.

    A sample that happens to miss the losses shows both too high a mean and too little spread. This is the first-order
    correction for that skew. It is 1 when the gains are as large as the losses, as they are with pass/fail scores.
    """
    lead = math.copysign(1, math.fsum(differences))
    against = _UNSEEN_LOSSES - lead * math.fsum(d * d * d for d in differences)
    return 1 + max(against, 0) / math.pow(math.fsum(d * d for d in differences) + PADDING, 1.5)


def paired_test(differences: Sequence[float]) -> Difference:
    """One difference a case. The exact sign-flip test and the padded interval must agree."""
    total, size = math.fsum(differences), len(differences) + PADDING
    centre = total / size
    variance = (math.fsum(d * d for d in differences) + PADDING) / size - centre**2
    mean = total / len(differences) if differences else 0.0
    error = math.sqrt(variance / size) * lopsidedness(differences)
    return _decide(mean, centre, error, sign_flip(differences), len(differences))


def unpaired_test(a: Sequence[float], b: Sequence[float]) -> Difference:
    """Runs of one prompt: Fisher's test or a permutation test, and a padded interval, must agree."""
    if not a or not b:
        return paired_test([])
    (centre_a, variance_a), (centre_b, variance_b) = _padded_mean(a), _padded_mean(b)
    size = min(len(a), len(b))
    by_rank = [y - x for x, y in zip(_quantiles(a, size), _quantiles(b, size), strict=True)]
    error = math.sqrt(variance_a + variance_b) * lopsidedness(by_rank)
    return _decide(fmean(b) - fmean(a), centre_b - centre_a, error, permutation_test(a, b), size)


def adjusted[K](differences: Mapping[K, Difference]) -> dict[K, Difference]:
    """Several comparisons as one family, so that the chance of any false winner stays at 5%."""
    corrected = holm([difference.p for difference in differences.values()])
    return {
        key: replace(difference, p=p, outcome=direction(difference.mean, settled=p <= ALPHA))
        for (key, difference), p in zip(differences.items(), corrected, strict=True)
    }


def regression_test[K](differences: Mapping[K, Difference]) -> dict[K, Difference]:
    """A gate over several metrics, each a `paired_test` of new minus baseline. `worse` is a supported regression."""
    drops = holm([d.p / 2 if d.mean < 0 else 1.0 for d in differences.values()])
    return {
        key: replace(difference, p=p, outcome="worse" if p <= GATE_ALPHA else "cannot tell")
        if difference.mean < 0
        else difference
        for (key, difference), p in zip(adjusted(differences).items(), drops, strict=True)
    }


def _quantiles(scores: Sequence[float], count: int) -> list[float]:
    ordered = sorted(scores)
    return [ordered[(2 * rank + 1) * len(ordered) // (2 * count)] for rank in range(count)]


def _padded_mean(scores: Sequence[float]) -> tuple[float, float]:
    size = len(scores) + PADDING
    centre = (math.fsum(scores) + PADDING / 2) / size
    return centre, ((math.fsum(score * score for score in scores) + PADDING / 2) / size - centre**2) / size


def _decide(mean: float, centre: float, error: float, exact_p: float, size: int) -> Difference:
    p = max(exact_p, two_sided_p(centre / error)) if mean * centre > 0 else 1.0
    return Difference(mean, around(centre, Z * error, mean), p, direction(mean, settled=p <= ALPHA), size, error)
