"""Running a candidate over a recording's inputs, with the recording as the baseline."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic_evals import Case

from spanlab.evals.datasets import load_dataset
from spanlab.evals.evaluators.evaluator import AnyEvaluator, evaluator_name
from spanlab.evals.results.tally import Tally
from spanlab.evals.running.runner import case_names
from spanlab.evals.running.tasks import AnyCase
from spanlab.experiments import standings, wording
from spanlab.experiments.experiment import Experiment, Setting
from spanlab.experiments.matching import recorded_calls
from spanlab.experiments.result import Result
from spanlab.experiments.variants import AnyVariant
from spanlab.exporters.dataset_rows import Level, RowMaker
from spanlab.exporters.policy import current_redactor
from spanlab.model import Attempt, Json, NotFoundError, Score, Span, SpanlabError, Trace, as_text
from spanlab.model.comparison import ScoredRun
from spanlab.redaction.names import PLACEHOLDER
from spanlab.reports.text import counted
from spanlab.stats import estimate_mean
from spanlab.store import Store, read_spans

RECORDED = "recorded"
_ONLY_DATASETS = (".yaml", ".yml", ".csv", ".tsv")


def read_recording(path: Path, level: Level, *, tool_calls: bool) -> tuple[list[AnyCase], str | None]:
    """The cases in a dataset or a trace file, and a note on what was left out."""
    if path.suffix.lower() in _ONLY_DATASETS:
        return _with_outputs(load_dataset(path).cases, path)
    with suppress(SpanlabError):
        return _with_outputs(load_dataset(path).cases, path)
    return _cases_of(read_spans(path), level, str(path), tool_calls=tool_calls)


def find_recording(store: Store, reference: str) -> Span | Trace:
    try:
        return store.span(reference)
    except NotFoundError as no_span:
        try:
            return store.trace(reference)
        except NotFoundError:
            raise no_span from None


def stored_recording(
    store: Store, reference: str, level: Level | None, *, tool_calls: bool
) -> tuple[list[AnyCase], str | None]:
    """By default a model call is replayed as a call, and anything else as a run."""
    found = find_recording(store, reference)
    if isinstance(found, Span) and found.kind == "llm":
        return _cases_of([found], "call", reference, tool_calls=tool_calls)
    trace = found if isinstance(found, Trace) else store.trace(found.trace_id).subtree(found)
    return _cases_of([trace], level or "run", reference, tool_calls=tool_calls)


def _cases_of(
    recording: Iterable[Span | Trace], level: Level, source: str, *, tool_calls: bool
) -> tuple[list[AnyCase], str | None]:
    maker = RowMaker(level, tool_calls)
    rows = list(maker.rows(recording))
    stats = maker.stats
    left_out = {"runs that did not complete or hold no text": stats.unreplayable_runs}
    if level == "call":
        left_out = {
            "calls that failed or hold no text": stats.unreplayable_model_spans,
            "replies that ask for tools (see --scorer tool-calls)": 0 if tool_calls else stats.tool_call_turns,
            "spans or rows that are not model calls": stats.non_model_spans,
        }
    note = "; ".join(f"{what}: {count:,}" for what, count in left_out.items() if count)
    if not rows:
        raise SpanlabError(f"{source} holds nothing to replay" + (f" ({note})." if note else "."))
    cases: list[AnyCase] = [
        Case(name=row.name, inputs=row.inputs, expected_output=row.expected_output, metadata=row.metadata)
        for row in rows
    ]
    return cases, f"Left out {note}." if note else None


def redaction_warning(value: Json) -> str | None:
    if not (marks := PLACEHOLDER.findall(as_text(value))):
        return None
    shown = ", ".join(sorted(set(marks)))
    return f"The recording holds {counted(len(marks), 'redacted value')}, so {shown} is sent where the original was."


def replay(
    cases: Sequence[AnyCase],
    name: str,
    candidate: AnyVariant,
    scorer: AnyEvaluator,
    setting: Setting,
    *,
    runs: int = 1,
    note: str | None = None,
) -> Result:
    """The recording is the reference, so it has no score of its own and there is no winner."""
    metric = evaluator_name(scorer)
    if metric == "tool_calls" and not any(recorded_calls(case.expected_output, case.metadata) for case in cases):
        raise SpanlabError("The recording holds no tool calls, so there are none to match. Choose another --scorer.")
    # A dataset's own evaluators belong to `compare` and `eval`.
    bare: list[AnyCase] = [
        Case(name=case.name, inputs=case.inputs, expected_output=case.expected_output, metadata=case.metadata)
        for case in cases
    ]
    by_name = dict(zip(case_names(bare), bare, strict=True))
    experiment = Experiment("replay", by_name, {name: candidate}, [scorer], setting)
    experiment.begin(planned := len(by_name) * runs)
    made = list(experiment.run((name, case, repeat) for case in by_name for repeat in range(runs)))

    ran = {run.attempt.case for run in made}
    before = [
        _recorded(experiment.log.run_id, case_name, case) for case_name, case in by_name.items() if case_name in ran
    ]
    baseline = Tally()
    for attempt in before:
        baseline.add_attempt(attempt, [Score(metric, 1.0, True, case=attempt.case)])
    report, recorded = experiment.report(baseline), [ScoredRun(attempt) for attempt in before]

    scores: dict[str, list[float]] = {case: [] for case in by_name}
    for run in made:
        scores[run.attempt.case] += [] if run.score is None else [run.score]
    row = standings.variant_result(name, 1, made, estimate_mean(scores.values()))
    failed = {run.attempt.case for run in made if run.passed is False}
    order = {case: index for index, case in enumerate(by_name)}
    notes = [wording.capped(len(made), planned)] if experiment.spending.capped else []
    result = Result(
        run_id=report.run_id,
        kind="replay",
        started=report.started,
        duration_s=report.duration_s,
        winner=None,
        leader=None,
        verdict=_verdict(name, metric, made),
        cheapest=None,
        cases=len(by_name),
        runs_planned=planned,
        runs_made=len(made),
        stopped="cost" if experiment.spending.capped else None,
        seed=0,
        cost_usd=experiment.spending.total,
        variants=(row, standings.variant_result(RECORDED, 2, recorded, None)),
        changed_cases=tuple(case for case in by_name if case in failed),
        notes=(*filter(None, [note]), *notes, *wording.failure_notes([row], made)),
        runs=tuple(sorted([*recorded, *made], key=lambda run: order[run.attempt.case])),
        gates=report.gates,
        report=report,
        traces=experiment.traces,
    )
    return experiment.finish(result)


def _with_outputs(cases: Sequence[AnyCase], path: Path) -> tuple[list[AnyCase], str | None]:
    """A table of prompts and outputs is a recording too."""
    for case in cases:
        if case.expected_output is None and path.suffix.lower() in _ONLY_DATASETS and isinstance(case.metadata, dict):
            outputs = [value for name, value in case.metadata.items() if name.lower() in ("output", "response")]
            case.expected_output = outputs[0] if outputs else None
    if not (kept := [case for case in cases if case.expected_output is not None]):
        raise SpanlabError(f"No case in {path} has an expected output to replay against.")
    return kept, f"Left out cases with no expected output: {len(cases) - len(kept):,}." if kept != cases else None


def _recorded(run_id: str, name: str, case: AnyCase) -> Attempt:
    facts: Mapping[str, Json] = case.metadata if isinstance(case.metadata, dict) else {}
    figures = {key: _number(facts.get(key)) for key in ("duration_ms", "input_tokens", "output_tokens", "cost_usd")}
    given, output = current_redactor().value([case.inputs, case.expected_output])
    attempt = Attempt(run_id, RECORDED, name, 0, given, output, **figures)
    return replace(
        attempt,
        duration_ms=attempt.duration_ms or None,
        tokens_missing=attempt.input_tokens is None and attempt.output_tokens is None,
        cost_missing=attempt.cost_usd is None,
    )


def _number(value: Json) -> Json:
    """A table's cells are text."""
    with suppress(TypeError, ValueError):
        return value if type(value) is int else float(value)
    return None


def _verdict(name: str, metric: str, runs: Sequence[ScoredRun]) -> str:
    if not (decided := [run.passed for run in runs if run.passed is not None]):
        return "Cannot tell: no run was scored."
    share = f"{sum(decided):,} of {counted(len(decided), 'run')}"
    if metric in ("exact", "json", "tool_calls", "same_meaning"):
        return f"{name} matches the recording in {share} ({metric})."
    return f"{name} passes in {share} ({metric}), with the recording as the reference."
