"""`compare` and `ab`."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from spanlab.cli.experiment import exit_by, experiment_options, result_writers, watched
from spanlab.cli.gating import GATE_OPTIONS, gates_of, write_outputs
from spanlab.cli.options import stack
from spanlab.cli.output import Output
from spanlab.model import Json, UsageError

if TYPE_CHECKING:
    from spanlab.evals.results.gates import Gates
    from spanlab.experiments.comparing import Plan

_scoring_options = stack(
    click.option(
        "-r", "--runs", type=click.IntRange(min=1), metavar="M", help="Runs of each case: 1, or 5 for one prompt."
    ),
    click.option(
        "-c",
        "--criterion",
        "criteria",
        metavar="TEXT",
        multiple=True,
        help="A preset or a rubric to judge. Repeatable.",
    ),
    click.option("--expected", metavar="TEXT", help="The right answer to the prompt, for the judge."),
    click.option("--seed", type=int, help="Decides the order of the cases; random by default."),
)


@dataclass(frozen=True)
class Asked:
    """The options that say what to compare. They are kept with the run, so that --resume needs no others."""

    prompt: str | None = None
    dataset: str | None = None
    models: Sequence[str] = ()
    candidates: Sequence[str] = ()
    agents: Sequence[str] = ()
    runs: int | None = None
    criteria: Sequence[str] = ()
    expected: str | None = None
    seed: int | None = None
    no_early_stop: bool = False
    judge: str | None = None
    budget: Sequence[str] = ()
    baseline: str | None = None
    min_score: float | None = None
    require_all_pass: bool = False
    save_baseline: str | None = None
    max_cost: float | None = None
    concurrency: int | None = None
    timeout: float | None = None


@click.command(context_settings={"allow_extra_args": True})
@click.option("-p", "--prompt", metavar="TEXT", help="Compare on this one prompt.")
@click.option("--dataset", type=click.Path(dir_okay=False, resolve_path=True), help="Compare on this file's cases.")
@click.option("-m", "--models", metavar="A,B", multiple=True, help="Models to compare.")
@click.option("--candidate", "candidates", metavar="MODULE:FUNCTION", multiple=True, help="A function. Repeatable.")
@click.option("--agent", "agents", metavar="COMMAND", multiple=True, help="A program that reads a case. Repeatable.")
@_scoring_options
@click.option("--no-early-stop", is_flag=True, help="Run every case, even once the answer is settled.")
@click.option("--resume", metavar="RUN", help="Carry on with an interrupted comparison.")
@experiment_options
def compare(resume: str | None, **options: Any) -> None:
    """Run models, functions or agent commands on the same cases, and say whether one is better.

    The outputs are scored by the dataset's evaluators and by -c. With neither, correctness is judged.
    """
    asked = _asked(options)
    models = [model.strip() for listed in asked.models for model in listed.split(",") if model.strip()]
    _compare(replace(asked, models=models, candidates=_all_candidates(asked)), resume, **options)


def _asked(options: dict[str, Any]) -> Asked:
    """Takes its fields out of `options`. Paths are made absolute, since --resume may be run from another folder."""
    gates = {name: click.get_current_context().params[name] for name in GATE_OPTIONS}
    asked = Asked(**gates, **{name: options.pop(name) for name in Asked.__annotations__ if name in options})
    if asked.baseline and Path(asked.baseline).is_file():
        asked = replace(asked, baseline=str(Path(asked.baseline).resolve()))
    return replace(asked, save_baseline=asked.save_baseline and str(Path(asked.save_baseline).resolve()))


def _all_candidates(asked: Asked) -> list[str]:
    """One --candidate may be followed by several functions."""
    further = click.get_current_context().args
    if stray := [word for word in further if not asked.candidates or ":" not in word]:
        raise UsageError(f"{stray[0]!r} belongs to no option. Write -m A,B, and put a prompt or a command in quotes.")
    return [*asked.candidates, *further]


@click.command()
@click.argument("prompt")
@click.option("--model-a", required=True, metavar="MODEL", help="The first model.")
@click.option("--model-b", required=True, metavar="MODEL", help="The second model.")
@_scoring_options
@experiment_options
def ab(model_a: str, model_b: str, **options: Any) -> None:
    """Compare two models on one prompt."""
    asked = _asked(options)
    _compare(replace(asked, models=[model_a, model_b]), None, **options)


def _compare(asked: Asked, resume: str | None, gates: Gates, output: Output, reports: Sequence[Output]) -> None:
    from spanlab.experiments.comparing import run_comparison

    asked = replace(asked, judge=os.environ.get("SPANLAB_JUDGE"))
    if resume:
        asked = _as_before(asked, resume)
        gates = gates_of(*(getattr(asked, name) for name in GATE_OPTIONS), configured=False)
    with watched("compare", gates, output, asked.max_cost, asked.concurrency, asked.timeout) as setting:
        result = run_comparison(_plan(asked, setting.limits.concurrency), setting, resume)
    write_outputs(output, reports, result_writers(result, verbose=output.verbose))
    exit_by(result)


def _as_before(asked: Asked, resume: str) -> Asked:
    from spanlab.experiments.comparing import resumable_run
    from spanlab.store import open_store

    with open_store() as store:
        run = resumable_run(store, resume)
    before: dict[str, Json] = dict(run.settings.get("options") or {})
    if run.summary and run.summary.get("stopped") == "cost":
        before.pop("max_cost", None)  # It is spent, and to resume is to ask for more.
    not_given = [name for name, now in asdict(asked).items() if not now and type(now) not in (int, float)]
    return replace(asked, **{name: before[name] for name in not_given if name in before})


def _plan(asked: Asked, concurrency: int | None) -> Plan:
    from pydantic_evals import Case

    from spanlab.evals.datasets import load_dataset
    from spanlab.evals.suites.loading import load_function
    from spanlab.experiments.command import Command
    from spanlab.experiments.comparing import Plan, dataset_of, judges_for
    from spanlab.experiments.variants import AnyVariant, distinct

    if not (asked.models or asked.candidates or asked.agents):
        raise UsageError("Say what to compare: -m A,B, --candidate MODULE:FUNCTION or --agent COMMAND.")
    if asked.dataset and (asked.prompt is not None or asked.expected):
        raise UsageError("--dataset has its own inputs and answers, so it does not go with --prompt or --expected.")
    if not (asked.dataset or asked.prompt) and (asked.models or asked.candidates):
        raise UsageError("Say what to run them on: -p PROMPT or --dataset FILE.")
    prompt: Case[Any, Any, Any] = Case(inputs=asked.prompt or "", expected_output=asked.expected)
    dataset = load_dataset(Path(asked.dataset)) if asked.dataset else dataset_of([prompt])
    variants: list[tuple[str, AnyVariant]] = [(model, model) for model in asked.models]
    variants += [(name, load_function(name)) for name in asked.candidates]
    variants += [(command, Command(command)) for command in asked.agents]
    return Plan(
        dataset=dataset,
        variants=distinct(variants),
        evaluators=judges_for(dataset, asked.criteria, asked.judge.split(",") if asked.judge else None, concurrency),
        runs=asked.runs,
        seed=asked.seed,
        early_stop=not asked.no_early_stop,
        options=asdict(asked),
    )
