"""Triage in words, and for the terminal."""

from collections.abc import Iterator, Sequence

import click

from spanlab.analysis.triage import Example, Finding, Link, Triage
from spanlab.model import short_id
from spanlab.reports.run_words import percent
from spanlab.reports.text import counted, one_line

_SHOWN = 8
CAVEAT = "These are associations, not causes: a feature may only mark the harder cases."


def scope_text(found: Triage) -> str:
    read = f"The newest {counted(found.traces, 'trace')}" if found.capped else counted(found.traces, "trace")
    if found.score is None:
        return f"{read}; {found.failed:,} ended in an error."
    scored = "" if found.judged == found.traces else f" of the {found.judged:,} that have the score"
    return f"{read}; {found.failed:,}{scored} failed {one_line(found.score, 80)}."


def no_association_text(found: Triage) -> str:
    if not found.judged:
        return "No run has an outcome to go by."
    if found.failed in (0, found.judged):
        which = "Every run failed" if found.failed else "No run failed"
        return f"{which}, so there is nothing to compare." + ("" if found.score else " Try going by a score.")
    if not found.features_tested:
        return "Too few runs differ: a feature is tested when five runs have it and five do not."
    tested = f"{counted(found.features_tested, 'feature')} tested over {counted(found.cases, 'case')}"
    return f"Nothing stands out from chance, with {tested}."


def link_text(link: Link) -> str:
    return f"A run that {one_line(link.feature, 100)} is associated with {'more' if link.z > 0 else 'fewer'} failures"


def finding_text(finding: Finding) -> str:
    subject = one_line(finding.subject, 100)
    return {
        "error": f"{subject}: {one_line(finding.cause)}",
        "loop": f"{subject} goes round with the same input or the same error",
        "repeated call": f"{subject} is called again with the same input",
        "truncated reply": f"{subject} stops short: {finding.cause}",
        "runaway context": f"The prompt to {subject} keeps growing",
        "cost outlier": f"Some runs of {subject} cost far more than the rest",
    }[finding.kind]


def triage_text(found: Triage, *, verbose: bool = False) -> Iterator[str]:
    """Lines with colour codes, which `click.echo` leaves out of a file or a pipe."""
    most = None if verbose else _SHOWN
    yield scope_text(found)
    yield _heading("What failing runs have in common")
    for link in found.associations[:most]:
        having = f"{link.failures_with:,} of {link.runs_with:,} ({percent(link.failures_with / link.runs_with)})"
        others = percent(link.failures_without / link.runs_without)
        yield f"  {link_text(link)}"
        yield _note(f"{having} failed, against {others} of the rest; q = {link.q:.2g}", link.examples, details=False)
    yield from _more(found.associations, most)
    yield f"  {CAVEAT if found.associations else no_association_text(found)}"
    for title, findings in ("Errors by cause", found.errors), ("Patterns", found.patterns):
        yield _heading(title)
        for finding in findings[:most]:
            yield f"  {'' if finding.kind == 'error' else f'{finding.kind}: '}{finding_text(finding)}"
            counts = f"in {counted(finding.traces, 'trace')}, of which {finding.failed:,} failed"
            yield _note(counts, finding.examples, details=finding.kind != "error")
        yield from _more(findings, most) if findings else ["  None."]


def _heading(title: str) -> str:
    return click.style(f"\n{title}", bold=True)


def _note(counts: str, examples: Sequence[Example], *, details: bool) -> str:
    listed = (short_id(e.trace_id) + (f" ({one_line(e.detail, 40)})" if details else "") for e in examples)
    return click.style(f"      {counts}. See {', '.join(listed)}", dim=True)


def _more(listed: Sequence[object], most: int | None) -> list[str]:
    return [f"  … and {len(listed) - most:,} more; -v lists them."] if most and len(listed) > most else []
