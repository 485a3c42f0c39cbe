"""`spanlab test run`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from spanlab.cli.gating import RUN_FORMATS, force_option, gate_options, judge_option, report_option, suite_options
from spanlab.cli.options import store_options
from spanlab.cli.output import Output, output_options

if TYPE_CHECKING:
    from spanlab.evals.results.gates import Gates


@click.group("test")
def test() -> None:
    """Run one file's suites and cases."""


@test.command("run")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@suite_options
@judge_option
@force_option
@gate_options()
@report_option
@output_options(RUN_FORMATS)
@store_options
def run(
    *,
    file: Path,
    suites: Sequence[str],
    skip_llm_judge: bool,
    force: bool,
    gates: Gates,
    reports: Sequence[Output],
    output: Output,
) -> None:
    """Run the task on each of FILE's cases, then its assertions and criteria. Any failure exits 5."""
    from spanlab.cli.running import Invocation
    from spanlab.evals.suites.loading import SuiteSource
    from spanlab.evals.suites.suite_runs import Choices

    with Invocation(
        "test", replace(gates, require_all_pass=True), output, reports, force, skip_llm_judge
    ) as invocation:
        invocation.run_suites(SuiteSource.configured(file), Choices(suites))
