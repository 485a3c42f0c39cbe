"""What people's labels say about a judge, for the terminal."""

from collections.abc import Sequence
from typing import TextIO

import click

from spanlab.model.calibration import Calibration
from spanlab.model.printing import printable
from spanlab.reports.run_words import corrected_text, percent, score_text, uncorrected_text
from spanlab.reports.tables import write_table
from spanlab.reports.text import counted, number, one_line

_DISAGREEMENTS_SHOWN = 10


def write_calibrations(file: TextIO, calibrations: Sequence[Calibration], *, verbose: bool) -> None:
    for index, one in enumerate(calibrations):
        click.secho("\n" * bool(index) + f"{_name(one)}: {counted(one.labels, 'label')}", file, bold=True)
        if one.remeasured:
            click.echo("The judge has changed, so its old calibration is stale. This measures the new one.", file)
        kappa = "kappa is undefined, since every verdict is the same" if one.kappa is None else f"kappa {one.kappa:.3f}"
        low, high = map(percent, one.interval or (0, 1))
        click.echo(f"Agreement {percent(one.agreement or 0)} ({low}–{high}), {kappa}\n", file)
        rows = [
            ["Judge passed", number(one.true_pass), number(one.false_pass)],
            ["Judge failed", number(one.false_fail), number(one.true_fail)],
        ]
        write_table(file, ["", "People passed", "People failed"], rows)
        for rate in one.corrected:
            click.echo(f"\n{one_line(corrected_text(rate), 1000)}", file)
        if one.suite and not one.corrected:
            click.echo(f"\n{one_line(uncorrected_text(one.uncorrected), 1000)}.", file)
        shown = one.disagreements[: None if verbose else _DISAGREEMENTS_SHOWN]
        if shown:
            click.echo(f"\n{counted(len(one.disagreements), 'disagreement')}:", file)
        for case in shown:
            said = f"judge {'passed' if case.judge else 'failed'}" + (
                f" ({score_text(case.score)})" if case.score is not None else ""
            )
            parts = [case.item, said, one_line(case.reason, 160), case.note and f"[note: {one_line(case.note, 160)}]"]
            click.echo(printable("  " + "  ".join(filter(None, parts))), file)
        if len(shown) < len(one.disagreements):
            click.echo("  … -v lists them all.", file)


def stale_text(one: Calibration) -> str:
    return one_line(uncorrected_text(one.uncorrected), 1000) + "."


def _name(one: Calibration) -> str:
    return one_line(f"{one.suite}/{one.metric}" if one.suite else one.metric)
