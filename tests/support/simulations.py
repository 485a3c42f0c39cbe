"""Seeded made-up scores, put through the code that `compare` and the gates use to reach a verdict."""

import math
import random
from statistics import NormalDist, fmean
from typing import NamedTuple

from spanlab.evals.results.baseline import FORMAT, Sample, Snapshot, SuiteSnapshot
from spanlab.experiments.contest import Contest, winner_of

NORMAL = NormalDist()
SPREAD = 1.2
"""How much cases differ in difficulty. It gives repeats the correlation that they have in tau-bench."""


class Rates(NamedTuple):
    winners: float
    any_pair: float
    """How often any pair was called better or worse."""
    calls: float
    """The share of the planned runs that were made."""


def pass_fail(*rates, likeness=0.8):
    """Variants that pass at these rates, and mostly find the same cases hard."""
    levels = [NORMAL.inv_cdf(rate) * math.hypot(1, SPREAD) for rate in rates]
    shared, own = SPREAD * math.sqrt(likeness), SPREAD * math.sqrt(1 - likeness)

    def draw(rng, runs):
        hardness = shared * rng.gauss()
        chances = [NORMAL.cdf(level + hardness + own * rng.gauss()) for level in levels]
        return [[float(rng.random() < chance) for _ in range(runs)] for chance in chances]

    return draw


def lopsided(rare, variants=2, *, steady_first=True):
    """Equal means: one variant is steady, and the others do slightly better on most cases and score 0 on a few."""

    def draw(rng, runs):
        scores = [1 - rare, *(float(rng.random() >= rare) for _ in range(variants - 1))]
        return [[score] * runs for score in (scores if steady_first else scores[::-1])]

    return draw


def comparisons(draw, *, cases, runs=1, trials, early_stop=True, seed=0):
    rng, names = random.Random(seed), {str(number): str(number) for number in range(cases)}
    variants = [f"v{number}" for number in range(len(draw(rng, 1)))]
    outcomes = []
    for _ in range(trials):
        contest, made = Contest(variants, names, runs=runs, seed=rng.getrandbits(32), early_stop=early_stop), 0
        drawn = {}
        for stage in contest.stages():
            for variant, case, repeat in stage:
                if case not in drawn:
                    drawn[case] = dict(zip(variants, draw(rng, runs), strict=True))
                contest.add(variant, case, drawn[case][variant][repeat])
                made += 1
        differences = contest.differences()
        any_pair = any(difference.outcome != "cannot tell" for difference in differences.values())
        outcomes.append((winner_of(contest, differences) is not None, any_pair, made / contest.runs_planned))
    return Rates(*map(fmean, zip(*outcomes, strict=True)))


def gate_failures(draw, *, cases, runs=1, metrics=1, trials, seed=0):
    """How often the second variant is called a regression from the first."""
    rng, failures = random.Random(seed), 0
    for _ in range(trials):
        drawn = [[draw(rng, runs) for _ in range(cases)] for _ in range(metrics)]
        before, after = (_snapshot([[case[side] for case in metric] for metric in drawn]) for side in (0, 1))
        failures += any(change.outcome == "worse" for change in after.changes_since(before))
    return failures / trials


def at_most_five_percent(trials):
    """5%, and two standard errors of a simulation of this size."""
    return 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)


def _snapshot(metrics):
    samples = {str(m): Sample(cases={str(n): case for n, case in enumerate(cases)}) for m, cases in enumerate(metrics)}
    return Snapshot(format=FORMAT, suites={"suite": SuiteSnapshot(items=len(metrics[0]), figures={}, metrics=samples)})
