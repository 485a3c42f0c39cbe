"""Running several variants on the same cases, and saying whether one is better."""

import os
import secrets
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_evals import Case, Dataset

from spanlab.evals.datasets import load_dataset
from spanlab.evals.evaluators.evaluator import AnyEvaluator
from spanlab.evals.judging.evidence import shown
from spanlab.evals.judging.judge import Judge
from spanlab.evals.results.analyses import analyst_for
from spanlab.evals.running.items import content_digest
from spanlab.evals.running.runner import case_names
from spanlab.evals.running.tasks import AnyCase
from spanlab.experiments import standings, wording
from spanlab.experiments.contest import Contest, winner_of
from spanlab.experiments.experiment import Experiment, Limits, Setting
from spanlab.experiments.result import Result
from spanlab.experiments.variants import Variants, named
from spanlab.exporters.dataset_rows import ABOUT_THE_RECORDING
from spanlab.llm import AnyModel
from spanlab.model import Json, Run, SpanlabError, UsageError
from spanlab.store import Store, open_store

type Cases = str | os.PathLike[str] | Dataset[Any, Any, Any] | Iterable[Any]

RUNS_OF_ONE_PROMPT = 5
MAX_VARIANTS, MAX_RUNS = 50, 1000
_DATASET_ENDINGS = (".yaml", ".yml", ".json", ".jsonl", ".ndjson", ".csv", ".tsv")


@dataclass(frozen=True, kw_only=True)
class Plan:
    dataset: Dataset[Any, Any, Any]
    variants: Variants
    evaluators: Sequence[AnyEvaluator] = ()
    """Beside the dataset's own."""
    runs: int | None = None
    seed: int | None = None
    early_stop: bool = True
    options: Json = None
    """What the command line was given, which is kept so that `--resume` needs nothing else."""


def compare(
    dataset_or_prompt: Cases,
    variants: Variants,
    *,
    runs: int | None = None,
    evaluators: AnyEvaluator | Sequence[AnyEvaluator] = (),
    criteria: str | Sequence[str] = (),
    judge: AnyModel | Sequence[AnyModel] | None = None,
    seed: int | None = None,
    early_stop: bool = True,
    max_cost: float | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    resume: str | None = None,
    store: Store | str | os.PathLike[str] | None = None,
) -> Result:
    """Run each variant `runs` times on each case, score the outputs, and name a winner only if the evidence does.

    A variant is a model, a function or a Command. The cases are a prompt, a Dataset, its file, or a list of inputs.
    """
    dataset = dataset_of(dataset_or_prompt)
    given = list(evaluators) if isinstance(evaluators, Sequence) else [evaluators]
    if criteria or not given:
        given += judges_for(dataset, [criteria] if isinstance(criteria, str) else criteria, judge, concurrency)
    plan = Plan(dataset=dataset, variants=variants, evaluators=given, runs=runs, seed=seed, early_stop=early_stop)
    limits = Limits(max_cost=max_cost, concurrency=concurrency, timeout=timeout)
    with nullcontext(store) if isinstance(store, Store) else open_store(store) as opened:
        return run_comparison(plan, Setting(store=opened, limits=limits), resume)


def run_comparison(plan: Plan, setting: Setting, resume: str | None = None) -> Result:
    variants, dataset = named(plan.variants), plan.dataset
    cases = dict(zip(case_names(dataset.cases), dataset.cases, strict=True))
    if not cases:
        raise SpanlabError("There is nothing to compare on: the dataset has no cases.")
    if not 1 <= len(variants) <= MAX_VARIANTS or not (plan.runs is None or 1 <= plan.runs <= MAX_RUNS):
        raise UsageError(f"Give 1 to {MAX_VARIANTS} variants, and 1 to {MAX_RUNS:,} runs of each.")
    setting.gates.require_baseline()
    evaluators = [*dataset.evaluators, *plan.evaluators]
    resumed = resumable_run(setting.store, resume) if resume else None
    experiment = Experiment("compare", cases, variants, evaluators, setting, resumed)

    before = resumed.settings if resumed else {}
    runs = plan.runs or before.get("runs") or (RUNS_OF_ONE_PROMPT if len(cases) == 1 else 1)
    seed = before.get("seed", secrets.randbelow(10**6)) if plan.seed is None else plan.seed
    questions = {name: _question(case) for name, case in cases.items()}
    contest = Contest(list(variants), questions, runs=runs, seed=seed, early_stop=plan.early_stop)
    fixed = {
        "variants": content_digest(list(variants)),
        "cases": content_digest([[name, shown(c.inputs), shown(c.expected_output)] for name, c in cases.items()]),
        "evaluators": content_digest([[c.name, c.uses_judge and c.fingerprint] for c in experiment.checks]),
        "runs": runs,
        "seed": seed,
    }
    if resumed and (changed := [name for name in fixed if fixed[name] != before.get(name)]):
        raise UsageError(f"Run {resumed.run_id} cannot be resumed with other {' and '.join(changed)}. Start a new one.")

    for name, tally in experiment.tallies.items():
        tally.analyst = analyst_for(name, dataset, repeated=runs > 1)
    experiment.begin(contest.runs_planned, fixed | {"options": plan.options})
    for stage in contest.stages():
        for run in standings.like_for_like(list(experiment.run(stage))):
            contest.add(run.attempt.variant, run.attempt.case, run.score)
        if experiment.spending.capped:
            break
    return experiment.finish(_result(experiment, contest))


def judges_for(
    dataset: Dataset[Any, Any, Any],
    criteria: Sequence[str],
    model: AnyModel | Sequence[AnyModel] | None,
    concurrency: int | None,
) -> list[AnyEvaluator]:
    """With no criterion, correctness is judged unless the dataset has evaluators of its own."""
    has_own = dataset.evaluators or any(case.evaluators for case in dataset.cases)
    return [
        Judge(criterion, model=model, concurrency=concurrency)
        for criterion in criteria or ([] if has_own else ["correctness"])
    ]


def resumable_run(store: Store, reference: str) -> Run:
    run = store.run(reference)
    if run.kind != "compare":
        raise UsageError(f"Run {run.run_id} is not a comparison. `spanlab evals` lists the runs.")
    return run


def dataset_of(given: Cases) -> Dataset[Any, Any, Any]:
    """Text is a prompt, unless it is the name of a dataset's file."""
    if isinstance(given, Dataset):
        return given
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _names_a_file(given)):
        return load_dataset(given)
    items = [given] if isinstance(given, str | dict | Case) else given
    return Dataset(name="compare", cases=[item if isinstance(item, Case) else Case(inputs=item) for item in items])


def _names_a_file(text: str) -> bool:
    return (
        len(text) < 250 and text.lower().endswith(_DATASET_ENDINGS) and (len(text.split()) == 1 or Path(text).is_file())
    )


def _question(case: AnyCase) -> str:
    """All that a variant is given, without what only tells one recording of it from another."""
    around = case.metadata
    if isinstance(around, dict):
        around = {name: value for name, value in around.items() if name not in ABOUT_THE_RECORDING}
    return content_digest([shown(case.inputs), shown(around)])


def _result(experiment: Experiment, contest: Contest) -> Result:
    order = {name: index for index, name in enumerate(experiment.cases)}
    runs = sorted(experiment.runs, key=lambda run: (order[run.attempt.case], run.attempt.variant, run.attempt.repeat))
    runs = standings.like_for_like(runs)
    differences, report, spending = contest.differences(), experiment.report(), experiment.spending
    rows, pairs = standings.variant_results(contest, runs), standings.contrasts(contest, differences)
    # A variant that never answered may be down or misnamed, which shows nothing of how good it is.
    winner = None if any(row.errors == row.runs for row in rows) else winner_of(contest, differences)
    notes = list(wording.notes(contest, rows, runs))
    if spending.capped:
        notes.insert(0, f"{wording.capped(len(runs), contest.runs_planned)} --resume {report.run_id} carries on.")
    return Result(
        run_id=report.run_id,
        kind="compare",
        started=report.started,
        duration_s=report.duration_s,
        winner=winner,
        leader=rows[0].name if rows[0].mean is not None else None,
        verdict=wording.verdict(contest, rows, pairs, winner),
        cheapest=standings.cheapest(rows, differences),
        cases=len(experiment.cases),
        runs_planned=contest.runs_planned,
        runs_made=len(runs),
        stopped="cost" if spending.capped else contest.stopped,
        seed=contest.seed,
        cost_usd=spending.total,
        variants=rows,
        contrasts=pairs,
        notes=tuple(notes),
        runs=tuple(runs),
        gates=report.gates,
        report=report,
        traces=experiment.traces,
    )
