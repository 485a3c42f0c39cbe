"""What comparing and replaying share: running jobs under a cost cap, and keeping the run."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from spanlab.evals.evaluators.evaluator import AnyEvaluator
from spanlab.evals.results.baseline import Snapshot
from spanlab.evals.results.gates import Gates
from spanlab.evals.results.runs import RunLog
from spanlab.evals.results.tally import Tally
from spanlab.evals.running.runner import Job, Runner
from spanlab.evals.running.scorer import Scoring
from spanlab.evals.running.tasks import AnyCase
from spanlab.experiments.command import Command
from spanlab.experiments.result import Result
from spanlab.experiments.spending import Spending
from spanlab.experiments.variants import AnyVariant, is_model, runnable
from spanlab.model import Json, Run, Trace, UsageError
from spanlab.model.comparison import ScoredRun, scored_run
from spanlab.model.report import GateResult, RunReport
from spanlab.store import Store

_MOST_TRACES = 200


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_cost: float | None = None
    concurrency: int | None = None
    timeout: float | None = None
    """Seconds for one run."""

    def __post_init__(self) -> None:
        if (self.concurrency is not None and self.concurrency < 1) or not (self.timeout is None or self.timeout > 0):
            raise UsageError("The concurrency and the time limit must be above zero.")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Where an experiment runs, and who is told how it is going."""

    store: Store
    limits: Limits = field(default_factory=Limits)
    gates: Gates = field(default_factory=Gates)
    on_start: Callable[[str, int], Callable[[], None]] | None = None
    """Given the run's id and the number of runs planned. What it returns is called after each one."""


class Experiment:
    def __init__(
        self,
        kind: str,
        cases: Mapping[str, AnyCase],
        variants: Mapping[str, AnyVariant],
        evaluators: Sequence[AnyEvaluator],
        setting: Setting,
        resumed: Run | None = None,
    ) -> None:
        """Raises if a variant or a judge could not run. Nothing has been sent or saved by then."""
        store, limits = setting.store, setting.limits
        self.cases, self.setting = cases, setting
        self.log = RunLog(kind, None, resumed.run_id, resumed.started_ns) if resumed else RunLog(kind, None)
        self.spending = Spending(limits.max_cost, variants)
        self.runs: list[ScoredRun] = []
        self.tallies = {name: Tally() for name in variants}
        self.traces: dict[str, Trace] = {}
        self._agents = {name for name, variant in variants.items() if not is_model(variant)}
        self._settings: Json = None
        self._advance: Callable[[], None] = lambda: None
        if limits.timeout:
            variants = {
                n: replace(v, timeout=limits.timeout) if isinstance(v, Command) else v for n, v in variants.items()
            }
        self._variants = {
            name: runnable(name, variant, store.location, limits.concurrency, limits.timeout)
            for name, variant in variants.items()
        }
        scoring = Scoring(store, self.log.run_id, kind, concurrency=limits.concurrency)
        # A command keeps its own time, so that it can write its spans before it is ended.
        timeout = None if all(variant.external for variant in self._variants.values()) else limits.timeout
        self._runner = Runner(evaluators, scoring, timeout=timeout, resume=resumed is not None)
        self.checks = [check for name, case in cases.items() for check in self._runner.checks_of(name, case)]
        self._runner.scorer.prepare(self.checks)
        self.checks += self._runner.scorer.checks

    def begin(self, planned: int, settings: Json = None) -> None:
        self._settings = settings
        self.setting.store.save_run(Run(self.log.run_id, self.log.kind, self.log.started_ns, settings=settings))
        if self.setting.on_start:
            self._advance = self.setting.on_start(self.log.run_id, planned)

    def run(self, slots: Iterable[tuple[str, str, int]]) -> Iterator[ScoredRun]:
        """Each slot is a variant, a case and a repeat. Ends early if the cost cap is reached."""
        jobs = (Job(self._variants[variant], self.cases[case], case, repeat) for variant, case, repeat in slots)
        for wave in self.spending.waves(jobs):
            with closing(self._runner.run(wave)) as results:
                for scored in results:
                    self.runs.append(run := scored_run(scored.attempt, scored.scores))
                    self.tallies[run.attempt.variant].add(scored)
                    if run.attempt.variant in self._agents and len(self.traces) < _MOST_TRACES:
                        with suppress(LookupError):  # A resumed run's trace may have been cleared.
                            self.traces[scored.trace.trace_id] = scored.trace
                    self.spending.add(run)
                    self._advance()
                    yield run

    def report(self, recorded: Tally | None = None) -> RunReport:
        """Each variant must meet the gates by itself. `recorded` is the baseline of relative budgets in a replay."""
        gates, results = self.setting.gates, []
        for name, tally in self.tallies.items():
            checked = _for_variant(gates, name).check({name: tally}, {name: recorded} if recorded else None)
            results += [replace(gate, detail=f"{name}: {_without_name(gate.detail, name)}") for gate in checked]
        if gates and self.spending.capped:
            results.append(GateResult("max-cost", False, "the cap was reached, so some cases were not run"))
        return replace(self.log.finish(self.tallies, Gates()), gates=tuple(results))

    def finish(self, result: Result) -> Result:
        log, snapshot = self.log, Snapshot.of(self.tallies, self.log.run_id)
        saved = self.setting.gates.save(snapshot, self.tallies, result.gates)
        report = replace(result.report, passed=result.passed)
        result = replace(result, report=report, notes=(*result.notes, *filter(None, [saved])))
        summary, kept = report.as_json() | result.as_json(), snapshot.model_dump(mode="json", exclude_defaults=True)
        run = Run(log.run_id, log.kind, log.started_ns, result.duration_s, self._settings, summary, kept)
        self.setting.store.save_run(run)
        return result


def _without_name(detail: str, name: str) -> str:
    return detail.removeprefix(f"{name}: ").replace(f"computed for {name}: ", "computed: ")


def _for_variant(gates: Gates, name: str) -> Gates:
    """A baseline with one variant is the baseline of every variant, whatever it was called."""
    if gates.baseline is None or len(gates.baseline.suites) != 1:
        return gates
    (only,) = gates.baseline.suites.values()
    return replace(gates, baseline=gates.baseline.model_copy(update={"suites": {name: only}}))
