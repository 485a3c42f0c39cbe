"""What people's labels say about a judge. Field names are those of the JSON report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class CorrectedRate:
    """The pass rate that people would find."""

    suite: str | None
    metric: str
    variant: str | None
    judge_rate: float
    rate: float
    interval: tuple[float, float]
    labels: int
    carried_over: bool
    """The labels are of other items, so this holds only while the judge errs as it did on those."""


@dataclass(frozen=True, slots=True)
class Uncorrected:
    """A judge that has labels, and still no corrected rate."""

    suite: str | None
    metric: str
    cause: Literal["model", "rubric", "chance"]
    """What changed since the labels were made, or that they do not show the judge to be better than chance."""


@dataclass(frozen=True, slots=True)
class Disagreement:
    item: str
    judge: bool
    human: bool
    score: float | None = None
    reason: str | None = None
    """The judge's."""
    note: str | None = None
    """The person's."""


@dataclass(frozen=True, slots=True)
class Calibration:
    """People's verdicts are taken as the truth: a false pass is one that the judge passed and a person failed."""

    suite: str | None
    metric: str
    stale: Literal["model", "rubric"] | None = None
    """What has changed since the labels were made, if that leaves nothing to measure this judge by."""
    remeasured: bool = False
    """The judge has changed, and has since scored items that were already labelled."""
    labels: int = 0
    agreement: float | None = None
    interval: tuple[float, float] | None = None
    kappa: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    true_pass: int = 0
    false_pass: int = 0
    false_fail: int = 0
    true_fail: int = 0
    corrected: tuple[CorrectedRate, ...] = ()
    disagreements: tuple[Disagreement, ...] = ()

    @property
    def uncorrected(self) -> Uncorrected:
        """Why `corrected` is empty, if it is."""
        return Uncorrected(self.suite, self.metric, self.stale or "chance")
