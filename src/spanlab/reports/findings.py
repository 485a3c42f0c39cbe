"""The doctor's findings, one to a line."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TextIO

from spanlab.model.findings import Finding
from spanlab.model.printing import printable
from spanlab.redaction import Redactor
from spanlab.reports.tables import write_json


def write_findings(findings: Sequence[Finding], file: TextIO, *, as_json: bool) -> None:
    """People paste this into bug reports, so it is redacted, and its lines are not wrapped."""
    rows = Redactor().value([asdict(finding) for finding in findings])
    if as_json:
        write_json(file, rows)
        return
    width = max(len(finding.topic) for finding in findings)
    for row in rows:
        status = "PROBLEM" if row["status"] == "problem" else row["status"]
        file.write(printable(f"{status:<7}  {row['topic']:<{width}}  {row['detail']}") + "\n")
