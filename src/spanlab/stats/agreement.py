"""A judge's verdicts beside people's, and the pass rate once the judge's errors are allowed for."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from spanlab.stats.distributions import Z
from spanlab.stats.rates import Estimate, wilson


@dataclass(frozen=True, slots=True)
class Confusion:
    """People's verdicts are taken as the truth: a false pass is one that the judge passed and a person failed."""

    true_pass: int = 0
    false_pass: int = 0
    false_fail: int = 0
    true_fail: int = 0

    @classmethod
    def of(cls, verdicts: Iterable[tuple[bool, bool]]) -> Confusion:
        """From pairs of (the judge passed it, the person passed it)."""
        count = Counter(verdicts)
        return cls(count[True, True], count[True, False], count[False, True], count[False, False])

    @property
    def total(self) -> int:
        return self.true_pass + self.false_pass + self.false_fail + self.true_fail

    @property
    def agreement(self) -> Estimate | None:
        return _share(self.true_pass + self.true_fail, self.false_pass + self.false_fail)

    @property
    def sensitivity(self) -> Estimate | None:
        """Of what people passed, the share that the judge passed."""
        return _share(self.true_pass, self.false_fail)

    @property
    def specificity(self) -> Estimate | None:
        """Of what people failed, the share that the judge failed."""
        return _share(self.true_fail, self.false_pass)

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa. None when both always give the same one verdict, since chance then explains everything."""
        judge, people = self.true_pass + self.false_pass, self.true_pass + self.false_fail
        by_chance = judge * (self.total - people) + people * (self.total - judge)
        return 1 - self.total * (self.false_pass + self.false_fail) / by_chance if by_chance else None


def corrected_rate(judge_passes: int, judged: int, labels: Confusion) -> Estimate:
    """The rate that people would find, from their labels on a random sample of the same `judged` items."""
    q = judge_passes / judged
    # Where no label falls, the judge's word is the best guess and the interval allows for anything.
    passes = _share(labels.true_pass, labels.false_pass) or Estimate(1.0, (0.0, 1.0))
    fails = _share(labels.false_fail, labels.true_fail) or Estimate(0.0, (0.0, 1.0))
    mean = q * passes.mean + (1 - q) * fails.mean
    from_share = Z * (passes.mean - fails.mean) * math.sqrt(q * (1 - q) / judged)
    below, above = (
        math.hypot(q * (passes.mean - passes.interval[end]), (1 - q) * (fails.mean - fails.interval[end]), from_share)
        for end in (0, 1)
    )
    if q in (0, 1):  # one stratum, so nothing of the judge's narrows the labels' own interval
        return passes if q else fails
    return Estimate(mean, (max(mean - below, 0.0), min(mean + above, 1.0)))


def carried_over_rate(judge_passes: int, judged: int, labels: Confusion) -> Estimate | None:
    """The Rogan-Gladen rate, for labels from another run. It holds only while the judge's error rates do.

    None when the labels do not show the judge to be better than chance.
    """
    sensitivity, specificity = labels.sensitivity, labels.specificity
    if not sensitivity or not specificity or sensitivity.interval[0] + specificity.interval[0] <= 1:
        return None
    q, skill = judge_passes / judged, sensitivity.mean + specificity.mean - 1
    mean = min(max((q + specificity.mean - 1) / skill, 0.0), 1.0)
    judged_rate = wilson(q, judged)
    # The rate rises with the judge's share and its specificity, and falls with its sensitivity.
    below, above = (
        math.hypot(
            q - judged_rate[end],
            (1 - mean) * (specificity.mean - specificity.interval[end]),
            mean * (sensitivity.mean - sensitivity.interval[1 - end]),
        )
        / skill
        for end in (0, 1)
    )
    return Estimate(mean, (max(mean - below, 0.0), min(mean + above, 1.0)))


def _share(yes: int, no: int) -> Estimate | None:
    return Estimate(yes / (yes + no), wilson(yes / (yes + no), yes + no)) if yes + no else None
