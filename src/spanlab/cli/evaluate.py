"""`spanlab eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from spanlab.cli.gating import RUN_FORMATS, force_option, gate_options, judge_option, report_option, suite_options
from spanlab.cli.options import selection_options, store_options
from spanlab.cli.output import Output, output_options
from spanlab.store.selection import Selection

if TYPE_CHECKING:
    from spanlab.evals.results.gates import Gates

_SET_BY_SUITES = ("kind", "name", "model", "errors", "search", "conversation", "judges")


@click.command("eval")
@suite_options
@click.option("--suites-path", type=click.Path(path_type=Path), help="A folder or a file of suites. By default evals/.")
@click.option("--metrics-path", type=click.Path(path_type=Path), help="The metrics folder. By default evals/metrics/.")
@click.option(
    "--data-folder", type=click.Path(exists=True, path_type=Path), help="Score these trace files, not the store."
)
@selection_options(without=_SET_BY_SUITES)
@judge_option
@force_option
@click.option("--dry-run", is_flag=True, help="Count the items and judge calls, and estimate their cost.")
@click.option("--cache-stats", is_flag=True, help="Show the cache's size and how much of it was used.")
@click.option("--batch-size", type=click.IntRange(1, 100_000), metavar="N", help="Items read from the store at a time.")
@click.option("--parallel", type=click.IntRange(1, 61), metavar="N", help="Run code evaluators in N processes.")
@gate_options(configured=True)
@report_option
@output_options(RUN_FORMATS)
@store_options
def evaluate(
    *,
    suites: Sequence[str],
    skip_llm_judge: bool,
    suites_path: Path | None,
    metrics_path: Path | None,
    data_folder: Path | None,
    selection: Selection,
    force: bool,
    dry_run: bool,
    cache_stats: bool,
    batch_size: int | None,
    parallel: int | None,
    gates: Gates,
    reports: Sequence[Output],
    output: Output,
) -> None:
    """Run the suites in evals/, scoring only what is new."""
    from spanlab.cli.running import Invocation
    from spanlab.evals.suites.loading import SuiteSource
    from spanlab.evals.suites.suite_runs import Choices

    with Invocation("eval", gates, output, reports, force, skip_llm_judge, dry_run, cache_stats) as invocation:
        choices = Choices(suites, selection, data_folder, batch_size, parallel)
        invocation.run_suites(SuiteSource.configured(suites_path, metrics_path), choices)
