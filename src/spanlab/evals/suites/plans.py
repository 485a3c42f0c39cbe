"""A suite made ready to run: its evaluators found, its cases loaded, and its selection narrowed."""

import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected, Evaluator, EvaluatorContext, ReportEvaluator
from pydantic_evals.otel.span_tree import SpanTree

from spanlab.evals.datasets import load_dataset
from spanlab.evals.evaluators.checks import Check
from spanlab.evals.evaluators.evaluator import AnyEvaluator, Skip
from spanlab.evals.results.analyses import analyst_for
from spanlab.evals.results.tally import CaseRule, Tally
from spanlab.evals.running.items import Item, Scored
from spanlab.evals.running.own_runs import without_experiments
from spanlab.evals.running.runner import Job, Runner, Variant, case_names
from spanlab.evals.running.scorer import Offload, Scorer, Scoring
from spanlab.evals.running.stored import stored_batches
from spanlab.evals.running.tasks import AnyCase
from spanlab.evals.suites.suite import Suite, Test
from spanlab.model import ConfigError
from spanlab.model.report import Forecast
from spanlab.store import Store
from spanlab.store.selection import Selection, words


@dataclass(slots=True)
class _Calls:
    """The judge calls that a run would make."""

    count: int = 0
    cost_usd: float | None = 0.0

    def add(self, check: Check, ctx: EvaluatorContext, times: int = 1) -> None:
        calls, cost = 1, None
        try:
            if check.own is not None and (estimate := check.own.estimate(ctx)):
                calls, cost = estimate.calls, estimate.cost_usd
        except Skip, AssertionError:  # There is no output to judge.
            return
        except ConfigError, LookupError:
            pass
        self.count += calls * times
        self.cost_usd = None if cost is None or self.cost_usd is None else self.cost_usd + cost * times


@dataclass
class StoredPlan:
    name: str
    evaluators: Sequence[AnyEvaluator]
    source: Store
    selection: Selection
    scoring: Scoring
    traces: bool = False
    limit: int | None = None
    batch_size: int | None = None
    offload: Offload | None = None
    tally: Tally = field(default_factory=Tally, init=False)

    def __post_init__(self) -> None:
        self.selection = without_experiments(self.selection)
        self.scorer = Scorer(self.evaluators, replace(self.scoring, suite=self.name), self.offload)

    @property
    def noun(self) -> str:
        return "trace" if self.traces else "span"

    @property
    def checks(self) -> Sequence[Check]:
        return self.scorer.checks

    def size(self) -> int:
        if self.traces:
            return min(self.source.count_traces(self.selection), self.limit or sys.maxsize)
        return sum(1 for _ in self.source.stamps(self.selection, limit=self.limit))

    def run(self) -> Generator[Scored]:
        return self.scorer.score(self._batches())

    def forecast(self) -> Forecast:
        """Runs no evaluator."""
        for check in self.checks:
            try:
                check.cache_key  # noqa: B018
            except ConfigError:  # A judge with no model or key yet can still be counted.
                check.fingerprint = None
        items = scores = cached = 0
        calls = _Calls()
        for work in (work for batch in self._batches() for work in self.scorer.plan(batch)):
            missing = [check for check, found in zip(work.checks, work.results, strict=True) if found is None]
            items, scores, cached = items + 1, scores + len(missing), cached + sum(work.reused)
            for check in missing:
                if check.uses_judge:
                    calls.add(check, work.item.context())
        return Forecast(self.name, items, scores, cached, calls.count, calls.cost_usd)

    def _batches(self) -> Iterator[Sequence[Item]]:
        temporary = self.source is not self.scoring.store
        return stored_batches(
            self.source,
            self.selection,
            traces=self.traces,
            limit=self.limit,
            size=self.batch_size,
            by_content=temporary,
        )


class TaskPlan:
    noun = "run"

    def __init__(self, suite: Suite, metrics: Mapping[str, Any], scoring: Scoring) -> None:
        assert suite.task is not None
        dataset = _dataset_of(suite, metrics)
        tests = [*(Test(case) for case in dataset.cases), *suite.tests]
        if not tests:
            raise ConfigError(f"The suite {suite.name} has a task but no cases. Give it dataset=, or add an @case.")
        evaluators = [*dataset.evaluators, *evaluators_of(suite, metrics)]
        if not evaluators:
            tests = [test if test.case.evaluators else _against_expected(test, suite) for test in tests]
        scoring = replace(scoring, suite=suite.name, concurrency=suite.concurrency or scoring.concurrency)
        self.name = suite.name
        self._runner = Runner(evaluators, scoring, timeout=suite.timeout)
        self._variant = Variant(suite.name, suite.task, tags=words(suite.tags))
        self._cases: list[tuple[str, AnyCase, int]] = []
        rules: dict[str, CaseRule] = {}
        self.scorer = self._runner.scorer
        self.checks = list(self.scorer.checks)
        for name, test in zip(case_names(test.case for test in tests), tests, strict=True):
            self._cases.append((name, test.case, test.repeat or suite.repeat))
            required = test.require or (None if test.repeat else suite.require)
            rules[name] = CaseRule(required, is_test=test.place is not None)
            self.checks += self._runner.checks_of(name, test.case)
        self.tally = Tally(rules, analyst_for(suite.name, dataset, repeated=suite.repeat > 1))

    def size(self) -> int:
        return sum(repeats for _, _, repeats in self._cases)

    def run(self) -> Generator[Scored]:
        return self._runner.run(Job(self._variant, c, name, i) for name, c, n in self._cases for i in range(n))

    def forecast(self) -> Forecast:
        """Runs no task, so the expected output stands in for the one that would be judged."""
        calls, scores = _Calls(), 0
        for name, case, repeats in self._cases:
            given = {"inputs": case.inputs, "metadata": case.metadata, "expected_output": case.expected_output}
            ctx = EvaluatorContext(
                name=name,
                output=case.expected_output or "",
                duration=0,
                _span_tree=SpanTree(),
                attributes={},
                metrics={},
                **given,
            )
            for check in (*self.scorer.checks, *self._runner.checks_of(name, case)):
                if not (check.uses_judge and self.scorer.scoring.skip_judges):
                    scores += repeats
                    if check.uses_judge:
                        calls.add(check, ctx, repeats)
        return Forecast(self.name, self.size(), scores, 0, calls.count, calls.cost_usd)


Plan = StoredPlan | TaskPlan


def evaluators_of(suite: Suite, metrics: Mapping[str, Any]) -> list[AnyEvaluator]:
    for name in suite.evaluators:
        if isinstance(name, str) and name not in metrics:
            hint = "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, metrics, n=1))
            raise ConfigError(
                f"The suite {suite.name} names {name!r}, which no file in the metrics folder defines.{hint}"
            )
    return [metrics[one] if isinstance(one, str) else one for one in suite.evaluators]


def _against_expected(test: Test, suite: Suite) -> Test:
    """With nothing else to go by, the output should equal the expected one."""
    case = test.case
    if case.expected_output is None:
        which = f"the case {case.name}" if case.name else "a case"
        raise ConfigError(
            f"In the suite {suite.name}, {which} has no evaluator and no expected output. Give evaluators=."
        )
    known = {"inputs": case.inputs, "metadata": case.metadata, "expected_output": case.expected_output}
    return replace(test, case=Case(name=case.name, evaluators=[EqualsExpected()], **known))


def _dataset_of(suite: Suite, metrics: Mapping[str, Any]) -> Dataset[Any, Any, Any]:
    given = suite.dataset
    if isinstance(given, Dataset):
        return given
    if given is None or (isinstance(given, Sequence) and not isinstance(given, str)):
        if not all(isinstance(case, Case) for case in given or ()):
            raise ConfigError(f"The dataset of {suite.name} should be a file, a Dataset or a list of Case objects.")
        return Dataset(name=suite.name, cases=given or [])
    beside = suite.file.parent / Path(given).expanduser()
    if (path := next((one for one in (beside, Path(given)) if one.exists()), None)) is None:
        raise ConfigError(f"The dataset of {suite.name}, {beside}, does not exist.")
    kinds = [v for v in metrics.values() if isinstance(v, type) and issubclass(v, Evaluator | ReportEvaluator)]
    own = [kind for kind in kinds if not _is_stock(kind)]
    return load_dataset(path, custom_evaluator_types=own)


def _is_stock(kind: type) -> bool:
    return kind.__module__.startswith(("pydantic_evals.", "spanlab.")) or bool(getattr(kind, "__abstractmethods__", ()))
