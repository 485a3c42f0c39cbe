"""What `compare` and `replay` hand back."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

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
        if any(run.score is not None and run.attempt.error is None for run in self.runs):
            return None
        crash = next((run.attempt.error for run in self.runs if run.attempt.error is not None), None)
        return f"No run succeeded: {crash}" if crash else NOTHING_SCORED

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
        return document | {"passed": self.passed}

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One standalone page, which is also written to `path` if that is given."""
        from spanlab.reports.html import comparison_page

        page = comparison_page(self, self.traces, self.gates)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8", errors="replace")
        return page
