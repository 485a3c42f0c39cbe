"""Which runs a comparison makes, in what order, when it stops, and what their scores prove. It runs nothing itself."""

import itertools
import random
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from spanlab.stats import (
    Difference,
    Estimate,
    Look,
    StoppingRule,
    adjusted,
    case_differences,
    estimate_mean,
    paired_test,
    unpaired_test,
)


class Slot(NamedTuple):
    variant: str
    case: str
    repeat: int


class Contest:
    """Run the slots of each of `stages()`, and `add` every run before asking for the next stage."""

    def __init__(
        self, variants: Sequence[str], cases: Sequence[str], *, runs: int, seed: int, early_stop: bool = True
    ) -> None:
        self.variants, self.runs, self.seed = variants, runs, seed
        # In a file that is sorted by topic, the first tenth would otherwise speak for the whole.
        self.cases = random.Random(seed).sample(cases, len(cases))
        self.rule = StoppingRule.for_dataset(len(cases)) if early_stop and len(variants) == 2 else None
        self.stopped: str | None = None
        """`settled` or `futile`, when the last stages were not needed."""
        self.scores: dict[str, dict[str, list[float]]] = {variant: {} for variant in variants}

    @property
    def runs_planned(self) -> int:
        return len(self.variants) * len(self.cases) * self.runs

    @property
    def one_prompt(self) -> bool:
        return len(self.cases) == 1

    def stages(self) -> Iterator[Iterator[Slot]]:
        ends = self.rule.look_points if self.rule else [len(self.cases)]
        for start, end in itertools.pairwise([0, *ends]):
            yield self._slots(start, end)
            if self.rule and end < len(self.cases) and ((look := self._look(self.rule)).settled or look.futile):
                self.stopped = "settled" if look.settled else "futile"
                return

    def add(self, variant: str, case: str, score: float | None) -> None:
        """A run that could not be scored has None."""
        scores = self.scores[variant].setdefault(case, [])
        if score is not None:
            scores.append(score)

    def estimate(self, variant: str) -> Estimate | None:
        """Runs of one prompt are independent. Repeats of a dataset's case are not, so they are averaged first."""
        cases = self.scores[variant].values()
        return estimate_mean(([score] for scores in cases for score in scores) if self.one_prompt else cases)

    def ranking(self) -> list[str]:
        """Best first. Equal means keep the order given, and variants with no score come last."""
        means = {name: [fmean(s) for s in cases.values() if s] for name, cases in self.scores.items()}
        return sorted(self.variants, key=lambda name: -round(fmean(means[name]), 9) if means[name] else 1)

    def differences(self) -> dict[tuple[str, str], Difference]:
        """For each pair in the order given, the later variant minus the earlier."""
        pairs = list(itertools.combinations(self.variants, 2))
        if self.rule:
            return {pairs[0]: self._look(self.rule).difference}
        return adjusted({pair: self._test(*pair) for pair in pairs})

    def by_case(self, first: str, second: str) -> dict[str, float]:
        return case_differences(self.scores[first], self.scores[second])

    def _slots(self, start: int, end: int) -> Iterator[Slot]:
        """The variants take turns to go first, so that a warm cache or a slow hour favours none of them."""
        rounds = itertools.product(self.cases[start:end], range(self.runs))
        for number, (case, repeat) in enumerate(rounds):
            first = number % len(self.variants)
            for variant in (*self.variants[first:], *self.variants[:first]):
                yield Slot(variant, case, repeat)

    def _look(self, rule: StoppingRule) -> Look:
        cases_run = max(*map(len, self.scores.values()), 1)
        return rule.look(list(self.by_case(*self.variants).values()), cases_run)

    def _test(self, first: str, second: str) -> Difference:
        if self.one_prompt:
            return unpaired_test(*(self.scores[name].get(self.cases[0], []) for name in (first, second)))
        return paired_test(list(self.by_case(first, second).values()))


def beaten_by(variant: str, differences: dict[tuple[str, str], Difference]) -> set[str]:
    """The variants that the evidence shows to be worse than this one."""
    return {first for (first, second), d in differences.items() if second == variant and d.outcome == "better"} | {
        second for (first, second), d in differences.items() if first == variant and d.outcome == "worse"
    }


def winner_of(contest: Contest, differences: dict[tuple[str, str], Difference]) -> str | None:
    """The leader, if it beats every other variant."""
    leader, *others = contest.ranking()
    return leader if others and beaten_by(leader, differences) == set(others) else None
