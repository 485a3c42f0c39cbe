"""A comparison or a replay for the terminal, and as CSV, Markdown and JUnit."""

from collections.abc import Iterator, Sequence
from typing import TextIO

import click

from spanlab.model import Score, as_text
from spanlab.model.comparison import CallReplay, CallResult, Comparison, VariantResult
from spanlab.model.printing import printable
from spanlab.model.report import GateResult, RunReport
from spanlab.reports.junit import TestCase, gate_cases, junit
from spanlab.reports.markdown import analyses_markdown, escaped, gates_markdown, markdown_table
from spanlab.reports.run_words import score_text
from spanlab.reports.runs import gate_lines
from spanlab.reports.tables import write_csv, write_table
from spanlab.reports.text import UNKNOWN, counted, dollars, duration, number, one_line, tokens

_CASES_SHOWN = 5
_MOST_IN_MARKDOWN = 60
_COLOURS = {"+": "green", "-": "red"}


def write_comparison(file: TextIO, comparison: Comparison, gates: Sequence[GateResult], *, verbose: bool) -> None:
    write_table(file, *_table(comparison))
    _write(file, f"\n{one_line(comparison.verdict, 2000)}", bold=True)
    for line in _details(comparison, None if verbose else _CASES_SHOWN):
        _write(file, line)
    for line in (*gate_lines(gates), _footer(comparison)):
        click.echo(line, file)


def write_variants_csv(file: TextIO, comparison: Comparison) -> None:
    ks = max((list(row.pass_hat_k) for row in comparison.variants), key=len)
    totals = ("duration_ms", "tokens", "cost_usd", "runs", "errors", "judge_errors")
    headings = ["rank", "name", "mean", "sd", "low", "high", *(f"pass^{k}" for k in ks), *totals, "winner"]
    rows = [
        [
            *(row.rank, row.name, row.mean, row.sd, *(row.interval or (None, None))),
            *map(row.pass_hat_k.get, ks),
            *(getattr(row, total) for total in totals),
            row.name == comparison.winner,
        ]
        for row in comparison.variants
    ]
    write_csv(file, headings, rows)


def comparison_markdown(comparison: Comparison, report: RunReport) -> str:
    details = [f"- {escaped(line)}" for line in _details(comparison, _CASES_SHOWN)][:_MOST_IN_MARKDOWN]
    blocks = [
        f"## spanlab {comparison.kind}",
        f"**{escaped(comparison.verdict)}**",
        markdown_table(*_table(comparison)),
        "\n".join(details),
        *analyses_markdown(report.suites),
        gates_markdown(report.gates) if report.gates else "",
        escaped(_footer(comparison)),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def comparison_junit(comparison: Comparison, gates: Sequence[GateResult], problem: str | None) -> str:
    """A variant that loses is a finding, not a failure, so the tests are the run itself and its gates."""
    ran = TestCase("every run was scored", "error" if problem else None, problem or "", seconds=comparison.duration_s)
    title = f"spanlab {comparison.kind}"
    return junit(title, {title: [ran, *gate_cases(gates)]}, comparison.duration_s)


def write_call_replay(file: TextIO, replay: CallReplay, scores: Sequence[Score], gates: Sequence[GateResult]) -> None:
    sides = {"Recorded": replay.recorded, "Replayed": replay.replayed}
    for title, side in sides.items():
        _write(file, title, bold=True)
        _write(file, f"{_said(side)}\n")
    _write(file, "The output is the same." if replay.same else "Diff", bold=True)
    for line in replay.diff[2:]:
        _write(file, line, fg=_COLOURS.get(line[:1]))
    _write(file, "")
    rows = [
        [
            title,
            s.model or UNKNOWN,
            duration(s.duration_ms),
            tokens(s.input_tokens, s.output_tokens),
            dollars(s.cost_usd),
            s.span_id,
        ]
        for title, s in sides.items()
    ]
    write_table(file, ["Call", "Model", "Duration", "Tokens", "Cost", "Span"], rows)
    for score in scores:
        if score.source == "judge":
            _write(file, f"{score.name}: {score_text(score.value)}. {one_line(score.error or score.reason, 500)}")
    for line in gate_lines(gates):
        click.echo(line, file)


def _table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    k = max(len(row.pass_hat_k) for row in comparison.variants) or 1
    headings = [
        "#",
        "Variant",
        "Mean",
        "SD",
        "95% interval",
        f"pass^{k}",
        "Duration",
        "Tokens",
        "Cost a run",
        "Runs",
        "Errors",
    ]
    rows = [_row(row, comparison, k) for row in comparison.variants]
    if any(row.judge_errors for row in comparison.variants):
        headings.append("Unscored")
        rows = [[*cells, number(row.judge_errors)] for cells, row in zip(rows, comparison.variants, strict=True)]
    return headings, rows


def _row(row: VariantResult, comparison: Comparison, k: int) -> list[str]:
    return [
        UNKNOWN if row.mean is None else str(row.rank),
        f"🏆 {row.name}" if row.name == comparison.winner else row.name,
        score_text(row.mean),
        score_text(row.sd),
        "–".join(map(score_text, row.interval)) if row.interval else UNKNOWN,
        score_text(row.pass_hat_k.get(str(k))),
        duration(row.duration_ms),
        number(row.tokens),
        dollars(row.cost_usd),
        number(row.runs),
        number(row.errors),
    ]


def _details(comparison: Comparison, most: int | None) -> Iterator[str]:
    yield from (one_line(note, 2000) for note in comparison.notes)
    if comparison.cheapest and not comparison.winner:
        best, row = comparison.variants[0], next(row for row in comparison.variants if row.name == comparison.cheapest)
        behind = f" It scores {score_text(row.mean)} against {score_text(best.mean)}." * (row.mean != best.mean)
        yield f"Cheapest that cannot be told from the best: {row.name}, at {dollars(row.cost_usd)} a run.{behind}"
    for pair in comparison.contrasts:
        # Five variants make ten pairs. The first one listed is usually the incumbent.
        if most is None or pair.against == comparison.contrasts[0].against:
            for word, cases in ("better", pair.better_cases), ("worse", pair.worse_cases):
                if cases:
                    listed = ", ".join(one_line(case, 60) for case in cases[:most]) + (
                        ", …" if cases[:most] != cases else ""
                    )
                    yield f"{pair.variant} did {word} than {pair.against} on {counted(len(cases), 'case')}: {listed}"
    failed = {run.attempt.case: run for run in comparison.runs if run.passed is False}
    for case in comparison.changed_cases[:most]:
        reason = (
            next((score.reason for score in failed[case].scores if score.reason), None) or failed[case].attempt.error
        )
        yield f"Changed: {one_line(case, 80)}" + "".join(f"\n    {line}" for line in (reason or "").splitlines()[:8])
    if more := len(comparison.changed_cases[most:]) if most else 0:
        yield f"{counted(more, 'more case')} changed; -v lists them."


def _footer(comparison: Comparison) -> str:
    facts = [
        counted(comparison.cases, "case"),
        counted(comparison.runs_made, "run"),
        duration(comparison.duration_s * 1000),
    ]
    facts += [] if comparison.cost_usd is None else [f"{dollars(comparison.cost_usd)} in all"]
    facts += [f"seed {comparison.seed}"] if comparison.kind == "compare" and comparison.cases > 1 else []
    return f"Run {comparison.run_id[:8]}: {', '.join(facts)}."


def _said(side: CallResult) -> str:
    calls = [f"calls {call.name}({as_text(call.arguments)})" for call in side.tool_calls]
    return "\n".join(filter(None, [side.output, *calls, side.error and f"failed: {side.error}"])) or "(nothing)"


def _write(file: TextIO, text: str, *, bold: bool | None = None, fg: str | None = None) -> None:
    click.secho(printable(text), file, bold=bold, fg=fg)
