"""`spanlab judge`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from spanlab.cli.gating import RUN_FORMATS, force_option, gate_options, judge_option, report_option
from spanlab.cli.options import limit_option, selection_options, store_options
from spanlab.cli.output import Output, output_options
from spanlab.store.selection import Selection

if TYPE_CHECKING:
    from spanlab.evals.results.gates import Gates


@click.command("judge")
@click.option(
    "-c",
    "--criterion",
    "criteria",
    multiple=True,
    default=["correctness"],
    help="A rubric, or correctness (default), conciseness, helpfulness, faithfulness, task_completion. Repeatable.",
)
@selection_options(without=["judges"])
@click.option("--traces", is_flag=True, help="Judge whole traces, not spans.")
@limit_option()
@judge_option
@click.option("--scale", type=float, default=10, show_default=True, help="The highest score that the judge may give.")
@click.option("--threshold", type=float, default=0.7, show_default=True, help="The lowest pass, as a share or a score.")
@click.option("--votes", type=click.IntRange(1, 99), default=1, metavar="N", help="How many times each judge is asked.")
@force_option
@click.option("--dry-run", is_flag=True, help="Count the judge calls and estimate their cost.")
@gate_options()
@report_option
@output_options(RUN_FORMATS)
@store_options
def judge(
    *,
    criteria: Sequence[str],
    selection: Selection,
    traces: bool,
    limit: int | None,
    scale: float,
    threshold: float,
    votes: int,
    force: bool,
    dry_run: bool,
    gates: Gates,
    reports: Sequence[Output],
    output: Output,
) -> None:
    """Have a model score recent spans: model calls, unless --type or --name picks others."""
    from spanlab.cli.running import Invocation
    from spanlab.evals.judging.judge import Judge
    from spanlab.evals.suites.plans import StoredPlan

    judges = [Judge(one, scale=scale, threshold=threshold, votes=votes) for one in dict.fromkeys(criteria)]
    if not (selection.kinds or selection.name or traces):
        selection = replace(selection, kinds=("llm",))
    with Invocation("judge", gates, output, reports, force, dry_run=dry_run) as invocation:
        invocation.run([StoredPlan("judge", judges, invocation.store, selection, invocation.scoring, traces, limit)])
