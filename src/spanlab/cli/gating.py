"""The options that every evaluating command shares: gates, reports and the judge."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from spanlab.cli.options import Command, Decorator, stack
from spanlab.cli.output import Output
from spanlab.model import ConfigError, UsageError

if TYPE_CHECKING:
    from spanlab.evals.results.gates import Gates

REPORTS = ("html", "json", "junit", "markdown", "csv")
RUN_FORMATS = ("table", "json", "csv", "junit", "markdown", "html")
GATE_OPTIONS = ("budget", "baseline", "min_score", "require_all_pass", "save_baseline")

type Writer = Callable[[TextIO], object]


def gate_options(*, configured: bool = False) -> Decorator:
    """The gates reach the command as one `gates` argument, checked before any work.

    With `configured`, the configuration's gates apply where no option replaces them.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_gates(*args: Any, **options: Any) -> Any:
            given = [options.pop(n) for n in GATE_OPTIONS]
            return command(*args, gates=gates_of(*given, configured=configured), **options)

        return _GATES(with_gates)

    return decorate


def gates_of(
    budget: Sequence[str],
    baseline: str | None,
    min_score: float | None,
    all_pass: bool,
    save: Path | str | None,
    *,
    configured: bool,
) -> Gates:
    from spanlab.config import Config, load_config
    from spanlab.evals.results.budget import parse_budgets

    config = load_config() if configured else Config()
    budgets = parse_budgets(",".join(budget)) if budget else ()
    if not budgets and config.budget is not None:
        try:
            budgets = parse_budgets(config.budget)
        except UsageError as error:
            raise ConfigError(f"{config.path}: {error}") from None
    if min_score is not None and not 0 <= min_score <= 1:
        raise UsageError(f"--min-score runs from 0 to 1, so {min_score:g} could never be right.")
    from spanlab.evals.results.baseline import load_baseline
    from spanlab.evals.results.gates import Gates

    lowest = config.min_score if min_score is None else min_score
    earlier = None if baseline is None else load_baseline(baseline)
    return Gates(budgets, earlier, lowest, all_pass or config.require_all_pass, Path(save) if save else None)


_GATES = stack(
    click.option(
        "--budget", metavar="SPEC", multiple=True, help='Limits, such as "pass_rate>=95%,cost<=0.50,latency_p95=+10%".'
    ),
    click.option("--baseline", metavar="RUN|FILE", help="Fail on a drop from this run that the evidence supports."),
    click.option(
        "--save-baseline", type=click.Path(dir_okay=False, path_type=Path), help="Write this run as a baseline file."
    ),
    click.option("--min-score", type=float, metavar="0..1", help="Fail if the overall score is lower."),
    click.option("--require-all-pass", is_flag=True, help="Fail if any item fails a check, or goes unchecked."),
)


def _reports(_ctx: click.Context, _parameter: click.Parameter, given: Sequence[str]) -> list[Output]:
    reports = []
    for text in given:
        kind, _, path = text.partition("=")
        if path and Path(path).is_dir():
            raise click.BadParameter(f"{path} is a folder. Name a file in it.")
        if kind.lower() not in REPORTS or not path:
            raise click.BadParameter(f"{text!r} should be FORMAT=FILE, with one of {', '.join(REPORTS)}.")
        reports.append(Output(kind.lower(), Path(path).expanduser()))
    return reports


report_option = click.option(
    "--report",
    "reports",
    metavar="FORMAT=FILE",
    multiple=True,
    callback=_reports,
    help="Also write an html, json, junit, markdown or csv report. Repeatable.",
)


def write_outputs(output: Output, reports: Sequence[Output], writers: Mapping[str, Writer]) -> None:
    """The result in its format, and each `--report`. When the result goes to a file, the table is still shown."""
    targets = [output, *(Output(report.format, report.path, output.quiet) for report in reports)]
    if output.path and not output.quiet:
        targets.insert(0, Output())
    for target in targets:
        with target.open() as file:
            writers[target.format](file)


def _name_judge(ctx: click.Context, _parameter: click.Parameter, model: str | None) -> None:
    if model:
        before = os.environ.get("SPANLAB_JUDGE")
        os.environ["SPANLAB_JUDGE"] = model
        ctx.call_on_close(
            lambda: os.environ.update(SPANLAB_JUDGE=before) if before else os.environ.pop("SPANLAB_JUDGE", None)
        )


judge_option = click.option(
    "--judge",
    metavar="MODEL",
    expose_value=False,
    callback=_name_judge,
    help="The model that judges; A,B for a panel. By default SPANLAB_JUDGE, then the configuration.",
)

force_option = click.option("--force", is_flag=True, help="Score again what is cached.")
suite_options = stack(
    click.option("--suite", "suites", metavar="NAME", multiple=True, help="Only this suite. Repeatable."),
    click.option("--skip-llm-judge", is_flag=True, help="Skip every evaluator that calls a model."),
)
