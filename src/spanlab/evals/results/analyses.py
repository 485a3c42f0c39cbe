"""A dataset's report evaluators, such as a confusion matrix, which look at all of a task's runs together."""

from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python
from pydantic_evals import Dataset
from pydantic_evals.evaluators import EvaluationResult, EvaluatorFailure, EvaluatorSpec, ReportEvaluatorContext
from pydantic_evals.reporting import EvaluationReport, ReportCase, ReportCaseFailure
from pydantic_evals.reporting.analyses import ReportAnalysis

from spanlab.evals.evaluators.checks import describe_error
from spanlab.evals.evaluators.loop import in_background
from spanlab.evals.running.items import Scored
from spanlab.evals.running.runner import AttemptItem
from spanlab.exporters.policy import current_redactor
from spanlab.model import Json, Score


class Analysed(NamedTuple):
    analyses: tuple[Json, ...] = ()
    errors: tuple[str, ...] = ()


class Analyst:
    """Gathers one suite's or one variant's runs as the report that `Dataset.evaluate` would have made."""

    def __init__(self, name: str, dataset: Dataset[Any, Any, Any], *, repeated: bool) -> None:
        self._evaluators, self._repeated = dataset.report_evaluators, repeated
        self._report = EvaluationReport[Any, Any, Any](name=name, cases=[], dataset_name=dataset.name)

    def add(self, scored: Scored) -> None:
        item, attempt = scored.item, scored.attempt
        assert isinstance(item, AttemptItem)
        case = item.job.case
        known: dict[str, Any] = {
            "name": f"{attempt.case} [{attempt.repeat + 1}]" if self._repeated else attempt.case,
            "source_case_name": attempt.case if self._repeated else None,
            "inputs": case.inputs,
            "metadata": case.metadata,
            "expected_output": case.expected_output,
            "trace_id": attempt.trace_id,
        }
        if attempt.error is not None:
            self._report.failures.append(ReportCaseFailure(**known, error_message=attempt.error, error_stacktrace=""))
            return
        metrics = item.noted.metrics
        with suppress(LookupError):  # A resumed run's trace may have been cleared.
            metrics = item.context().metrics
        scores, seconds = scored.scores, (attempt.duration_ms or 0) / 1000
        self._report.cases.append(
            ReportCase(
                **known,
                output=item.output,
                metrics=metrics,
                attributes=item.noted.attributes,
                scores={s.name: _result(s, s.value) for s in scores if s.value is not None},
                assertions={s.name: _result(s, s.passed) for s in scores if s.passed is not None},
                labels={s.name: _result(s, s.label) for s in scores if s.label is not None},
                evaluator_failures=[_failure(s, s.error) for s in scores if s.error is not None],
                task_duration=seconds,
                total_duration=seconds,
            )
        )

    @cached_property
    def analysed(self) -> Analysed:
        report, errors = self._report, []
        report.cases.sort(key=lambda case: case.name)  # They were added as they finished.
        ctx = ReportEvaluatorContext(name=report.name, report=report, experiment_metadata=None)
        for evaluator in self._evaluators:
            try:
                found = in_background(evaluator.evaluate_async(ctx)).result()
                listed = found if isinstance(found, list) else [found]
                report.analyses += TypeAdapter(list[ReportAnalysis]).validate_python(listed)
            except Exception as error:
                errors.append(f"{evaluator.get_serialization_name()}: {describe_error(error)}")
        analyses = to_jsonable_python([one.model_dump() for one in report.analyses], inf_nan_mode="null")
        return Analysed(*map(tuple, current_redactor().value([analyses, errors])))


def analyst_for(name: str, dataset: Dataset[Any, Any, Any], *, repeated: bool) -> Analyst | None:
    """None when there is no report evaluator, so that no output is held."""
    return Analyst(name, dataset, repeated=repeated) if dataset.report_evaluators else None


def _result(score: Score, value: Any) -> EvaluationResult[Any]:
    return EvaluationResult(name=score.name, value=value, reason=score.reason, source=_spec(score))


def _failure(score: Score, error: str) -> EvaluatorFailure:
    return EvaluatorFailure(name=score.name, error_message=error, error_stacktrace="", source=_spec(score))


def _spec(score: Score) -> EvaluatorSpec:
    return EvaluatorSpec(name=score.name, arguments=None)
