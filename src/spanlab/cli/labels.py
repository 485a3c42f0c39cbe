"""`label` and `calibrate`."""

import itertools
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from spanlab.cli.options import limit_option, store_options
from spanlab.cli.output import Output, output_options, say
from spanlab.model import SpanlabError, UsageError, as_text
from spanlab.model.printing import printable
from spanlab.reports.text import counted

if TYPE_CHECKING:
    from spanlab.evals.calibration.labels import Labelling

_run_option = click.option("--run", metavar="RUN", help="This run; by default the latest one with a judge.")
_file_argument = click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
_ANSWERS = {"p": True, "y": True, "f": False, "n": False}


@click.command()
@_file_argument
@_run_option
@click.option("--metric", metavar="NAME", help="Which judge, when the run has several.")
@limit_option(50)
@click.option(
    "-o",
    "--output",
    "sheet",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the sample as a CSV file to fill in.",
)
@click.option("--delete", is_flag=True, help="Take back this judge's labels: those of FILE's items, or all.")
@store_options
def label(
    file: Path | None, run: str | None, metric: str | None, limit: int | None, sheet: Path | None, delete: bool
) -> None:
    """Record your own verdicts on a random sample of what a judge scored.

    It asks in the terminal. Or write the sample with -o, fill in its label column, and give it back as FILE.
    """
    from spanlab.evals.calibration.labels import Labelling
    from spanlab.store import open_store

    if sheet and (file or delete):
        raise UsageError("-o writes a sample, so it does not go with FILE or --delete.")
    with open_store() as store:
        labelling = Labelling.of(store, run, metric)
        if sheet:
            _write_sheet(labelling, limit, sheet)
        elif delete:
            store.save_scores(withdrawn := labelling.withdrawals(file))
            say(f"Deleted {counted(len(withdrawn), 'label')} for {labelling.metric.name}.")
        else:
            store.save_scores(labels := labelling.read(file) if file else [])
            saved = f"Saved {counted(len(labels) or _ask(labelling, limit), 'label')} for {labelling.metric.name}"
            say(f"{saved}. `spanlab calibrate --run {labelling.run_id[:8]}` measures the judge.")


def _write_sheet(labelling: Labelling, limit: int | None, path: Path) -> None:
    from spanlab.reports.tables import write_csv

    if path.exists():
        raise UsageError(f"{path} already exists, and may hold labels. Choose another name, or delete it.")
    if path.suffix.lower() != ".csv":
        raise UsageError(f"The sample is written as CSV, so {path} should end in .csv.")
    sample = [exhibit for _, exhibit in itertools.islice(labelling.unlabelled(), limit)]
    if not sample:
        raise SpanlabError(_NOTHING_LEFT)
    name = labelling.metric.name
    rows = [(one.id, name, one.context, as_text(one.input), as_text(one.output), "", "") for one in sample]
    with Output("csv", path).open() as file:
        file.write("\ufeff")  # Excel reads a file without it in the system's own encoding.
        write_csv(file, ("id", "metric", "context", "input", "output", "label", "note"), rows)
    say(f"Write pass or fail in its label column, then run: spanlab label {path} --run {labelling.run_id[:8]}")


_NOTHING_LEFT = "There is nothing to label: every item has a label, or has been deleted."


def _ask(labelling: Labelling, limit: int | None) -> int:
    """Each answer is saved as it is given, so that stopping loses none."""
    from spanlab.evals.judging.prompts import PRESETS

    name, count = labelling.metric.name, 0
    if not (sample := list(itertools.islice(labelling.unlabelled(), limit))):
        raise SpanlabError(_NOTHING_LEFT)
    click.echo(printable(f"Does the output meet this? {PRESETS.get(name, name)}"))
    for number, (score, exhibit) in enumerate(sample, 1):
        click.secho(f"\n{number} of {len(sample)}  {exhibit.id}", bold=True)
        if exhibit.context:
            click.secho(printable(exhibit.context), dim=True)
        click.echo(printable(f"Input:  {as_text(exhibit.input)}\nOutput: {as_text(exhibit.output)}"))
        try:
            answer = click.prompt("[p]ass, [f]ail, [s]kip or [q]uit", value_proc=_answer)
        except click.Abort:
            break
        if answer == "q":
            break
        if answer in _ANSWERS:
            labelling.store.save_scores([labelling.label(score, _ANSWERS[answer])])
            count += 1
    return count


def _answer(said: str) -> str:
    word = said.strip().lower()
    if not word or not any(known.startswith(word) for known in ("pass", "fail", "yes", "no", "skip", "quit")):
        raise click.BadParameter("Answer p, f, s or q.")
    return word[0]


@click.command()
@_file_argument
@_run_option
@output_options(("table", "json"))
@store_options
def calibrate(file: Path | None, run: str | None, output: Output) -> None:
    """Measure a run's judges against people's labels, and correct its pass rates for their errors.

    FILE is a table that already has both verdicts, in columns named human and judge.
    """
    from spanlab.evals.calibration import measuring
    from spanlab.evals.calibration.labels import judged_run
    from spanlab.reports.calibration import stale_text, write_calibrations
    from spanlab.reports.tables import write_json
    from spanlab.store import open_store

    with open_store() as store:
        run_id = None if file else judged_run(store, run)
        found = [measuring.calibrate_file(file)] if file else measuring.calibrate(store, run_id or "")
    if not found:
        raise SpanlabError(f"No judge of run {run_id} has labels for its criterion. Give some with `spanlab label`.")
    with output.open() as out:
        if output.format == "json":
            write_json(out, {"run_id": run_id, "judges": [asdict(one) for one in found]})
        else:
            write_calibrations(out, [one for one in found if not one.stale], verbose=output.verbose)
    for one in found:
        if one.stale:
            say(stale_text(one))
    click.get_current_context().exit(1 if all(one.stale for one in found) else 0)
