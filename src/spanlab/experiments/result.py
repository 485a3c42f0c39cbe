"""What `compare` and `replay` hand back."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from spanlab.files import replacing
from spanlab.model import Json, Trace
from spanlab.model.comparison import Comparison
from spanlab.model.report import GateResult, RunReport
from spanlab.reports.text import counted

NOTHING_SCORED = "Nothing was scored: no evaluator applied."


@dataclass(frozen=True, kw_only=True)
class Result(Comparison):
    gates: tuple[GateResult, ...] = ()
    report: RunReport = field(repr=False)
    """The same run with each variant as a suite, which is what JUnit reports and `spanlab evals` show."""
    traces: Mapping[str, Trace] = field(default_factory=dict, repr=False)
    """Of the first runs of functions and commands. The store has them all."""

    @property
    def problem(self) -> str | None:
        """Why the run cannot be relied on, whatever the gates say."""
        if failed := next((score for run in self.runs for score in run.scores if score.error is not None), None):
            unscored = counted(sum(variant.judge_errors for variant in self.variants), "run")
            return f"{unscored} could not be scored. {failed.name}: {failed.error}"
        crashes = {run.attempt.variant: run.attempt.error for run in self.runs if run.attempt.error is not None}
        if not any(run.score is not None and run.attempt.error is None for run in self.runs):
            return f"No run succeeded: {next(iter(crashes.values()))}" if crashes else NOTHING_SCORED
        dead = (row.name for row in self.variants if 0 < row.errors == row.runs)
        return next((f"No run of {name} succeeded: {crashes[name]}" for name in dead), None)

    @property
    def passed(self) -> bool:
        """A comparison needs no winner to pass."""
        return self.problem is None and all(gate.passed for gate in self.gates)

    def __bool__(self) -> bool:
        return self.passed

    def as_json(self) -> Json:
        document = {one.name: getattr(self, one.name) for one in fields(Comparison) if one.name != "runs"}
        for name in ("variants", "contrasts", "gates"):
            document[name] = [asdict(row) for row in getattr(self, name)]
        analyses = {name: list(suite.analyses) for name, suite in self.report.suites.items() if suite.analyses}
        return document | {"analyses": analyses, "passed": self.passed}

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One standalone page, which is also written to `path` if that is given."""
        from spanlab.reports.html import comparison_page

        page = comparison_page(self, self.traces, self.gates, self.report.suites)
        if path is not None:
            with replacing(Path(path)) as file:
                file.write(page)
        return page
