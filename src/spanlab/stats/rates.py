"""One pass rate or mean score, and how well it is known."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from spanlab.stats.distributions import Z, t_quantile

type Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Estimate:
    mean: float
    interval: Interval
    """95%."""


def wilson(rate: float, size: float) -> Interval:
    """The 95% interval for a rate seen in `size` independent trials. With no trials it is the whole range."""
    if size <= 0:
        return 0.0, 1.0
    pull = Z * Z / size
    centre, spread = rate + pull / 2, Z * math.sqrt(rate * (1 - rate) / size + pull / (4 * size))
    return 0.0 if rate == 0 else (centre - spread) / (1 + pull), 1.0 if rate == 1 else (centre + spread) / (1 + pull)


class RunningMean:
    """The mean of scores from 0 to 1, taken case by case in constant memory. Each case weighs the same."""

    def __init__(self) -> None:
        self.cases = self.runs = 0
        self._sum = self._squares = 0.0
        self._pass_fail = True

    def add(self, repeats: Sequence[float], times: int = 1) -> None:
        """One case's scores, or those of several alike. A case with none is left out."""
        if not repeats:
            return
        mean = sum(repeats) / len(repeats)
        self.cases += times
        self.runs += len(repeats) * times
        self._sum += mean * times
        self._squares += mean * mean * times
        self._pass_fail = self._pass_fail and all(value in (0, 1) for value in repeats)

    def estimate(self) -> Estimate | None:
        if not self.cases:
            return None
        mean = round(self._sum / self.cases, 12)
        return Estimate(mean, wilson(mean, self._effective_size(mean)) if self._pass_fail else self._padded(mean))

    def _effective_size(self, mean: float) -> float:
        """How many independent runs the repeats are worth: between one a case and all of them."""
        spread = self._squares - self._sum**2 / self.cases
        if self.runs == self.cases or spread < 1e-9:
            return self.cases
        variance = spread / (self.cases - 1) / self.cases
        return min(max(mean * (1 - mean) / variance * (Z / t_quantile(self.cases - 1)) ** 2, self.cases), self.runs)

    def _padded(self, mean: float) -> Interval:
        """Two made-up cases at each end of the scale stand for rare extremes that the sample may have missed."""
        size = self.cases + 4
        centre = (self._sum + 2) / size
        margin = Z * math.sqrt(((self._squares + 2) / size - centre**2) / size)
        return max(min(centre - margin, mean), 0.0), min(max(centre + margin, mean), 1.0)


def estimate_mean(cases: Iterable[Sequence[float]]) -> Estimate | None:
    """The mean and its interval, from each case's repeats. None when there are no scores."""
    running = RunningMean()
    for repeats in cases:
        running.add(repeats)
    return running.estimate()


def pass_hat_k(cases: Iterable[Sequence[bool]]) -> dict[int, float]:
    """For each k, the chance that k runs of a case all pass, over the cases that ran at least k times."""
    tallies = Counter((sum(repeats), len(repeats)) for repeats in cases)
    chances = {}
    for k in range(1, max((runs for _, runs in tallies), default=0) + 1):
        enough = [(passes, runs) for passes, runs in tallies if runs >= k]
        each = [math.comb(passes, k) / math.comb(runs, k) for passes, runs in enough]
        chances[k] = fmean(each, [tallies[tally] for tally in enough])
    return chances
