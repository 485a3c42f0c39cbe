"""`replay`."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from spanlab.cli.experiment import exit_by, experiment_options, result_writers, watched
from spanlab.cli.gating import Writer, write_outputs
from spanlab.cli.output import Output, say
from spanlab.model import SpanlabError, UsageError

if TYPE_CHECKING:
    from spanlab.evals.evaluators.evaluator import AnyEvaluator
    from spanlab.evals.results.gates import Gates
    from spanlab.experiments.experiment import Setting
    from spanlab.experiments.result import Result


@click.command()
@click.argument("recording", metavar="ID|FILE")
@click.option("--model", help="Send it to this model instead, of any provider.")
@click.option("--input", "text", metavar="TEXT", help="Ask this in place of the last user message.")
@click.option("--temperature", type=click.FloatRange(min=0, max=2), help="Send this temperature instead.")
@click.option("--candidate", metavar="MODULE:FUNCTION", help="Run this function on the recorded inputs.")
@click.option("--candidate-model", "label", metavar="LABEL", help="What to call the candidate in reports.")
@click.option(
    "--scorer",
    type=click.Choice(("exact", "json", "tool-calls", "judge"), case_sensitive=False),
    help="How to match an output with the recorded one; exact by default.",
)
@click.option("-c", "--criterion", metavar="TEXT", help="Judge this, with the recording as the reference.")
@click.option("--level", type=click.Choice(("call", "run")), help="Replay each model call (the default) or each run.")
@click.option("-r", "--runs", type=click.IntRange(1, 1000), default=1, metavar="M", help="Runs of each case.")
@experiment_options
def replay(
    recording: str,
    model: str | None,
    text: str | None,
    temperature: float | None,
    candidate: str | None,
    label: str | None,
    scorer: str | None,
    criterion: str | None,
    level: Literal["call", "run"] | None,
    runs: int,
    gates: Gates,
    output: Output,
    reports: Sequence[Output],
    **limits: Any,
) -> None:
    """Send a recorded model call again, or run a function or a model over a trace file or a dataset.

    The recording is the baseline, also for budgets such as latency_p95=+10%.
    """
    from spanlab.experiments.matching import scorer_named

    is_file = Path(recording).is_file() or recording == "-"
    if not is_file and not re.fullmatch("[0-9a-fA-F]+", recording):
        raise SpanlabError(f"{recording} is neither a file nor the id of a span or a trace.")
    if candidate and model:
        raise UsageError("A candidate calls its own model, so it does not go with --model. See --candidate-model.")
    one_call = not (is_file or candidate)
    if not one_call and (text is not None or temperature is not None):
        raise UsageError("--input and --temperature change one recorded call. Give its id, and no --candidate.")
    if one_call and (runs > 1 or label or level):
        raise UsageError("--runs, --level and --candidate-model need a file or a --candidate.")
    check = scorer_named(scorer or ("judge" if criterion else "exact"), criterion)
    with watched("replay", gates, Output(quiet=True) if one_call else output, **limits) as setting:
        if one_call:
            result, writers = _one_call(recording, check, setting, model=model, text=text, temperature=temperature)
        else:
            result = _many(recording, is_file, candidate, model, label, level, check, setting, runs)
            writers = {}
    write_outputs(output, reports, result_writers(result, verbose=output.verbose) | writers)
    exit_by(result)


def _one_call(
    reference: str, check: AnyEvaluator, setting: Setting, **changes: Any
) -> tuple[Result, dict[str, Writer]]:
    from spanlab.experiments import resending
    from spanlab.reports import comparison
    from spanlab.reports.tables import write_json

    call = resending.model_call_in(setting.store, reference)
    request = resending.prepare(call, **changes)
    for warning in request.warnings:
        say(warning)
    both, result = resending.resend(request, check, setting)

    def page() -> str:
        from spanlab.reports.html import replay_page

        return replay_page(both)

    return result, {
        "table": lambda file: comparison.write_call_replay(file, both, result.runs[-1].scores, result.gates),
        "json": lambda file: write_json(file, result.as_json() | asdict(both)),
        "html": lambda file: file.write(page()),
    }


def _many(
    recording: str,
    is_file: bool,
    candidate: str | None,
    model: str | None,
    label: str | None,
    level: Literal["call", "run"] | None,
    check: AnyEvaluator,
    setting: Setting,
    runs: int,
) -> Result:
    from spanlab.evals.evaluators.evaluator import evaluator_name
    from spanlab.evals.suites.loading import load_function
    from spanlab.experiments import replaying

    if not (name := candidate or model):
        raise UsageError("Say what to run on the file's inputs: --candidate MODULE:FUNCTION or --model MODEL.")
    tool_calls = evaluator_name(check) == "tool_calls"
    if is_file:
        cases, left_out = replaying.read_recording(Path(recording), level or "call", tool_calls=tool_calls)
    else:
        cases, left_out = replaying.stored_recording(setting.store, recording, level, tool_calls=tool_calls)
    if warning := replaying.redaction_warning([[case.inputs, case.metadata] for case in cases]):
        say(warning)
    variant = load_function(candidate) if candidate else name
    return replaying.replay(cases, label or name, variant, check, setting, runs=runs, note=left_out)
