"""Markdown for a pull request's comment or a job's summary."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from spanlab.model.report import GateResult, RunReport, SuiteReport
from spanlab.reports.analyses import analysis_tables
from spanlab.reports.run_words import failure_text, pass_rate_text, remarks, score_text, trend_text, verdict_text
from spanlab.reports.text import counted, one_line

_MOST_FAILURES = 40
_MOST_METRICS = 200
_MARKUP = re.compile(r"[\\`*_\[\]|~$!]")
# GitHub links addresses, mentions and issue numbers even when they are escaped. A word joiner keeps them as text.
_LINKED = re.compile(r"[@#](?=\w)|:(?=//)|www(?=\.)", re.IGNORECASE)


def run_markdown(report: RunReport) -> str:
    metrics = [(suite, name, m) for suite, found in report.suites.items() for name, m in found.metrics.items()]
    rows = [
        (
            suite,
            name,
            f"{m.passed:,}/{m.total:,}",
            pass_rate_text(m),
            score_text(m.score),
            f"{m.errors:,}",
            f"{m.skipped:,}",
        )
        for suite, name, m in metrics[:_MOST_METRICS]
    ]
    blocks = [
        f"## spanlab {report.kind}: {verdict_text(report)}",
        f"{counted(report.items, 'item')}, overall score {score_text(report.overall_score)}, run {report.run_id[:8]}.",
        markdown_table(("Suite", "Metric", "Passed", "Pass rate (95% interval)", "Score", "Errors", "Skipped"), rows),
    ]
    if len(metrics) > len(rows):
        blocks.append(f"{counted(len(metrics) - len(rows), 'more metric')} are in the JSON report.")
    blocks += [f"{escaped(name)} selected nothing." for name, suite in report.suites.items() if not suite.items]
    blocks += [escaped(line) + "." for line in (*remarks(report), trend_text(report)) if line]
    blocks += analyses_markdown(report.suites)
    if report.gates:
        blocks.append(gates_markdown(report.gates))
    if failures := [(f"{s}/{name}", f.item, failure_text(f)) for s, name, m in metrics for f in m.failures[:5]]:
        table = markdown_table(("Metric", "Item", "Reason"), failures[:_MOST_FAILURES])
        blocks.append(f"<details><summary>The first failures</summary>\n\n{table}\n\n</details>")
    return "\n\n".join(blocks) + "\n"


def analyses_markdown(suites: Mapping[str, SuiteReport]) -> Iterator[str]:
    for table in analysis_tables(suites):
        yield escaped(table.title)
        if table.rows:
            yield markdown_table(list(map(escaped, table.headings)), table.rows)


def gates_markdown(gates: Iterable[GateResult]) -> str:
    rows = [(gate.name, "held" if gate.passed else "FAILED", gate.detail) for gate in gates]
    return markdown_table(("Gate", "Result", "Detail"), rows)


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def escaped(text: str) -> str:
    """Users' text on one line, with no markup, link or mention left in it."""
    plain = _LINKED.sub("\\g<0>\u2060", _MARKUP.sub(r"\\\g<0>", one_line(text, 500)))
    return plain.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
