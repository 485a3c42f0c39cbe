"""What a later run needs of this one to tell whether it got worse, as it is kept in a store or a file."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spanlab.evals.results.budget import figures_of
from spanlab.evals.rows import parse_json, read_text
from spanlab.files import replacing
from spanlab.model import NotFoundError, SpanlabError, UsageError
from spanlab.model.report import Change
from spanlab.stats import Difference, case_differences, paired_test, regression_test, unpaired_test
from spanlab.store import open_store

if TYPE_CHECKING:
    from spanlab.evals.results.tally import MetricTally, Tally

FORMAT = 1
MOST_SCORES = 100_000_000
_MOST_TESTED = 200_000

Share = Annotated[float, Field(ge=0, le=1)]


class Sample(BaseModel):
    """One metric's scores: by case when a task ran, or as how often each value came when stored spans were scored."""

    model_config = ConfigDict(frozen=True)
    cases: dict[str, Annotated[list[Share], Field(min_length=1)]] = {}
    counts: dict[Share, Annotated[int, Field(ge=1, le=MOST_SCORES)]] = {}

    def independent(self) -> list[float]:
        """One value a case, or every repeat of a lone case. Very many are thinned in proportion."""
        if self.cases:
            return next(iter(self.cases.values())) if len(self.cases) == 1 else list(map(fmean, self.cases.values()))
        kept = min(_MOST_TESTED / max(sum(self.counts.values()), 1), 1)
        return [value for value, count in self.counts.items() for _ in range(round(count * kept))]


class SuiteSnapshot(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    items: int = Field(ge=0)
    figures: dict[str, float]
    metrics: dict[str, Sample]


class Snapshot(BaseModel):
    model_config = ConfigDict(frozen=True)
    format: int
    run_id: str | None = None
    suites: dict[str, SuiteSnapshot]

    @classmethod
    def of(cls, tallies: Mapping[str, Tally], run_id: str | None = None) -> Snapshot:
        suites = {
            name: SuiteSnapshot(
                items=tally.items,
                figures={figure: v for figure, v in figures_of([tally]).items() if not isinstance(v, str)},
                metrics={metric: _sample(scores) for metric, scores in tally.metrics.items() if scores.total},
            )
            for name, tally in tallies.items()
        }
        return cls(format=FORMAT, run_id=run_id, suites=suites)

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.model_dump_json(indent=1, exclude_defaults=True) + "\n")

    def changes_since(self, baseline: Snapshot) -> list[Change]:
        """Every metric that both have, tested as one family."""
        pairs = {
            (name, metric): (before, after)
            for name, suite in self.suites.items()
            if name in baseline.suites
            for metric, after in suite.metrics.items()
            if (before := baseline.suites[name].metrics.get(metric)) and (before.cases or before.counts)
        }
        tests = {key: _test(*samples) for key, samples in pairs.items()}
        tested = regression_test({key: difference for key, (_, difference) in tests.items()}) if tests else {}
        return [
            Change(*key, d.outcome, tests[key][0], tests[key][0] + d.mean, d.interval, _seen(d))
            for key, d in tested.items()
        ]


def _seen(difference: Difference) -> float | None:
    return difference.detectable if difference.detectable < 1 else None


def _sample(metric: MetricTally) -> Sample:
    """Sorted, so that a committed file changes only where a score does."""
    if not metric.by_case:
        return Sample(counts=dict(sorted(metric.values.items())))
    by_case = sorted(metric.by_case.items())
    return Sample(cases={case: sorted(round(s.value or 0.0, 6) for s in scores) for case, scores in by_case})


def _test(before: Sample, after: Sample) -> tuple[float, Difference]:
    """The earlier mean, and the difference from it. Cases are paired, if the runs have most of them in common."""
    differences = case_differences(before.cases, after.cases)
    if len(differences) > max(min(len(before.cases), len(after.cases)) / 2, 1):
        return fmean(fmean(before.cases[case]) for case in differences), paired_test(list(differences.values()))
    old, new = before.independent(), after.independent()
    return fmean(old), unpaired_test(old, new)


def load_baseline(reference: str) -> Snapshot:
    """`reference` is a baseline file, or the start of a run's id."""
    path = Path(reference).expanduser()
    if not path.is_file():
        return _of_run(reference)
    try:
        document = parse_json(read_text(path), path)
    except SpanlabError as error:
        raise UsageError(str(error)) from None
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is not int:
        raise UsageError(f"{path} is not a baseline file. Write one with --save-baseline FILE.")
    if version > FORMAT:
        raise UsageError(f"{path} is in baseline format {version}, from a newer spanlab. Upgrade, or save it again.")
    try:
        return Snapshot.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{path} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def _of_run(reference: str) -> Snapshot:
    try:
        if not reference:
            raise NotFoundError
        with open_store() as store:
            run = store.run(reference)
    except (NotFoundError, UsageError) as error:
        advice = "`spanlab evals` lists the runs, and --save-baseline writes a file."
        raise UsageError(f"The baseline {reference!r} is neither a file nor a run. {advice}") from error
    if run.snapshot is None:
        raise UsageError(f"The run {run.run_id} did not finish, so it cannot be a baseline.")
    return Snapshot.model_validate(run.snapshot)
