"""A run from start to finish: its id, its report with gates and trend, and what it leaves in the store and on disk."""

import json
import re
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from spanlab.config import private_folder, store_folder
from spanlab.evals.calibration.measuring import with_corrections
from spanlab.evals.results.baseline import Snapshot
from spanlab.evals.results.gates import Gates, failed_tests
from spanlab.evals.results.tally import Ledger, Tally, mean_known
from spanlab.files import replacing
from spanlab.model import Run, iso_time
from spanlab.model.report import Outcome, RunReport, Trend
from spanlab.model.trace import sum_known
from spanlab.store import Store

_RUNS_SEARCHED = 20


@dataclass
class RunLog:
    kind: str
    store: Store | None
    run_id: str = field(default_factory=lambda: secrets.token_hex(8))
    started_ns: int = field(default_factory=time.time_ns)
    note: str | None = None
    """What became of the baseline file, if one was asked for."""

    def begin(self) -> None:
        """From here on the history shows the run, as unfinished until it finishes."""
        if self.store:
            self.store.save_run(Run(self.run_id, self.kind, self.started_ns))

    def finish(self, tallies: Mapping[str, Tally], gates: Gates, ledger: Ledger | None = None) -> RunReport:
        suites = {name: tally.report() for name, tally in tallies.items()}
        snapshot = Snapshot.of(tallies, self.run_id)
        report = RunReport(
            run_id=self.run_id,
            kind=self.kind,
            started=iso_time(self.started_ns),
            duration_s=round((time.time_ns() - self.started_ns) / 1e9, 3),
            items=sum(tally.items for tally in tallies.values()),
            cached=sum(tally.cached for tally in tallies.values()),
            overall_score=mean_known(metric.score for suite in suites.values() for metric in suite.metrics.values()),
            judge_cost_usd=sum_known(tally.judge_cost_usd for tally in tallies.values()),
            trend=self._trend(snapshot),
            gates=(*gates.check(tallies, ledger=ledger), *(() if gates.require_all_pass else failed_tests(tallies))),
            suites=suites,
        )
        report = with_corrections(report, self.store) if self.store else report
        held = all(gate.passed for gate in report.gates)
        report = replace(report, passed=held and report.scored > 0 and report.errors == 0)
        if self.store:
            kept = snapshot.model_dump(mode="json", exclude_defaults=True)
            run = Run(self.run_id, self.kind, self.started_ns, report.duration_s, None, report.as_json(), kept)
            self.store.save_run(run)
        self.note = gates.save(snapshot, tallies, report.gates)
        return report

    def _trend(self, snapshot: Snapshot) -> Trend | None:
        """Against the latest run of this kind that has a metric in common."""
        for run in self.store.iter_runs(kind=self.kind, limit=_RUNS_SEARCHED) if self.store else ():
            if run.snapshot and (changes := snapshot.changes_since(Snapshot.model_validate(run.snapshot))):
                seen = {change.outcome for change in changes}
                outcome: Outcome = "worse" if "worse" in seen else "better" if "better" in seen else "cannot tell"
                return Trend(outcome, run.run_id, tuple(changes))
        return None


def write_results(report: RunReport, store: Store) -> Path:
    """Write the whole report under the run's time, and `summary.json`, which is always the latest run's."""
    folder = private_folder(store_folder(store.location) / "results")
    path = folder / f"{report.kind}-{re.sub('[-:]', '', report.started[:19])}Z-{report.run_id[:8]}.json"
    whole = report.as_json()
    brief = {
        name: {"items": suite.items, "overall_score": suite.overall_score} for name, suite in report.suites.items()
    }
    for target, document in (path, whole), (folder / "summary.json", whole | {"suites": brief, "results": path.name}):
        with replacing(target) as file:
            file.write(json.dumps(document, indent=2, ensure_ascii=False) + "\n")
    return path
