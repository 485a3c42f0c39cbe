"""What a dataset's report evaluators found, as tables that each format can show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TextIO

import click

from spanlab.model import Json
from spanlab.model.report import SuiteReport
from spanlab.reports.tables import write_table
from spanlab.reports.text import UNKNOWN, one_line

_MOST_ROWS, _MOST_COLUMNS = 40, 16


class Table(NamedTuple):
    """A single figure or a plot has only its title."""

    title: str
    headings: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def analysis_tables(suites: Mapping[str, SuiteReport]) -> Iterator[Table]:
    for name, suite in suites.items():
        for analysis in suite.analyses:
            title, headings, rows = _parts(analysis)
            if len(rows) > _MOST_ROWS or len(headings) > _MOST_COLUMNS:
                title += " (its first part; the JSON report has all of it)"
            width = min(len(headings), _MOST_COLUMNS)
            head, *body = ([*map(_cell, row), *[""] * width][:width] for row in [headings, *rows[:_MOST_ROWS]])
            yield Table(one_line(f"{name}: {title}", 300), head, body)


def write_analyses(file: TextIO, suites: Mapping[str, SuiteReport]) -> None:
    for table in analysis_tables(suites):
        click.echo(table.title, file)
        if table.rows:
            write_table(file, table.headings, table.rows)
        click.echo(file=file)


def _parts(analysis: Json) -> tuple[str, list[Json], list[list[Json]]]:
    title = analysis["title"]
    match analysis["type"]:
        case "scalar":
            return f"{title} {_cell(analysis['value'])} {analysis['unit'] or ''}".rstrip(), [], []
        case "table":
            return title, analysis["columns"], analysis["rows"]
        case "confusion_matrix":
            labels = analysis["class_labels"]
            rows = [[label, *counts] for label, counts in zip(labels, analysis["matrix"], strict=False)]
            return title, ["Expected \\ predicted", *labels], rows
    return f"{title} (a plot; the JSON report has its points)", [], []


def _cell(value: Json) -> str:
    return UNKNOWN if value is None else f"{value:.4g}" if isinstance(value, float) else one_line(str(value), 80)
