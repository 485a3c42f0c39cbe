"""Which runs a comparison makes, in what order, when it stops, and what their scores prove. It runs nothing itself."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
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

type Scores = Mapping[str, Mapping[str, Sequence[float]]]
"""By variant, and then by case."""


class Slot(NamedTuple):
    variant: str
    case: str
    repeat: int


class Contest:
    """Run the slots of each of `stages()`, and `add` every run before asking for the next stage."""

    def __init__(
        self, variants: Sequence[str], questions: Mapping[str, str], *, runs: int, seed: int, early_stop: bool = True
    ) -> None:
        """`questions` gives what each case asks. Cases that ask the same count as repeats of the first of them."""
        self.variants, self.runs, self.seed = variants, runs, seed
        first: dict[str, str] = {}
        self._first_of = {case: first.setdefault(question, case) for case, question in questions.items()}
        self._alike: dict[str, list[str]] = defaultdict(list)
        for case, leader in self._first_of.items():
            self._alike[leader].append(case)
        cases = list(self._alike)
        # In a file that is sorted by topic, the first tenth would otherwise speak for the whole.
        self.cases = random.Random(seed).sample(cases, len(cases))
        self.rule = StoppingRule.for_dataset(len(cases)) if early_stop and len(variants) == 2 else None
        self.stopped: str | None = None
        """`settled` or `futile`, when the last stages were not needed."""
        self.scores: dict[str, dict[str, list[float]]] = {variant: {} for variant in variants}
        self._unscored: Counter[tuple[str, str]] = Counter()

    @property
    def runs_planned(self) -> int:
        return len(self.variants) * len(self._first_of) * self.runs

    @property
    def repeated_cases(self) -> int:
        return len(self._first_of) - len(self.cases)

    @property
    def one_prompt(self) -> bool:
        return len(self.cases) == 1

    def stages(self) -> Iterator[Iterator[Slot]]:
        ends = self.rule.look_points if self.rule else [len(self.cases)]
        for start, end in itertools.pairwise([0, *ends]):
            yield self._slots(start, end)
            if self.rule and end < len(self.cases):
                look = self._look(self.rule, self.scores)
                if look.futile or (look.settled and not self.in_doubt()):
                    self.stopped = "futile" if look.futile else "settled"
                    return

    def add(self, variant: str, case: str, score: float | None) -> None:
        """A run that could not be scored has None."""
        scores = self.scores[variant].setdefault(self._first_of[case], [])
        if score is None:
            self._unscored[variant, self._first_of[case]] += 1
        else:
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
        doubtful = self.in_doubt()
        return {pair: replace(d, outcome="cannot tell") if pair in doubtful else d for pair, d in self._seen().items()}

    def in_doubt(self) -> set[tuple[str, str]]:
        """The pairs that the scored runs settle, but that would not be settled if the others had gone the other way.

        An evaluator often fails or skips just where an answer is worst, so those runs are no random sample.
        """
        doubtful = set()
        for pair, seen in self._seen().items() if self._unscored else ():
            if seen.outcome != "cannot tell":
                behind, ahead = pair if seen.outcome == "better" else pair[::-1]
                at_worst = {ahead: self._filled(ahead, 0.0, behind), behind: self._filled(behind, 1.0, ahead)}
                if self._test(*pair, at_worst).outcome != seen.outcome:
                    doubtful.add(pair)
        return doubtful

    def by_case(self, first: str, second: str) -> dict[str, float]:
        return case_differences(self.scores[first], self.scores[second])

    def _slots(self, start: int, end: int) -> Iterator[Slot]:
        """The variants take turns to go first, so that a warm cache or a slow hour favours none of them."""
        cases = (case for leader in self.cases[start:end] for case in self._alike[leader])
        rounds = itertools.product(cases, range(self.runs))
        for number, (case, repeat) in enumerate(rounds):
            first = number % len(self.variants)
            for variant in (*self.variants[first:], *self.variants[:first]):
                yield Slot(variant, case, repeat)

    def _seen(self) -> dict[tuple[str, str], Difference]:
        tests = {pair: self._test(*pair, self.scores) for pair in itertools.combinations(self.variants, 2)}
        return tests if self.rule else adjusted(tests)

    def _filled(self, variant: str, stand_in: float, rival: str) -> dict[str, list[float]]:
        """With `stand_in` for each unscored run. A case that neither side has a score for tells nothing."""
        return {
            case: [*scores, *[stand_in] * self._unscored[variant, case]]
            for case, scores in self.scores[variant].items()
            if scores or self.scores[rival].get(case)
        }

    def _look(self, rule: StoppingRule, scores: Scores) -> Look:
        cases_run = max(*map(len, self.scores.values()), 1)
        return rule.look(list(case_differences(*(scores[name] for name in self.variants)).values()), cases_run)

    def _test(self, first: str, second: str, scores: Scores) -> Difference:
        if self.rule:
            return self._look(self.rule, scores).difference
        if self.one_prompt:
            return unpaired_test(*(scores[name].get(self.cases[0], []) for name in (first, second)))
        return paired_test(list(case_differences(scores[first], scores[second]).values()))


def beaten_by(variant: str, differences: dict[tuple[str, str], Difference]) -> set[str]:
    """The variants that the evidence shows to be worse than this one."""
    return {first for (first, second), d in differences.items() if second == variant and d.outcome == "better"} | {
        second for (first, second), d in differences.items() if first == variant and d.outcome == "worse"
    }


def winner_of(contest: Contest, differences: dict[tuple[str, str], Difference]) -> str | None:
    """The leader, if it beats every other variant."""
    leader, *others = contest.ranking()
    return leader if others and beaten_by(leader, differences) == set(others) else None
