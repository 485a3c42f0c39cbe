"""A selection's totals, and its charts over time."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from spanlab.model import iso_time
from spanlab.reports.html.charts import Chart, Series, Slot
from spanlab.reports.html.traces import latest_scores
from spanlab.reports.html.values import compact, moment
from spanlab.reports.run_words import score_text
from spanlab.reports.text import dollars, duration
from spanlab.store import Group, Metrics, Selection, Store
from spanlab.store.rows import NANO, Row
from spanlab.store.selection import moment_ns

type Linker = Callable[[str, str], str | None]
"""Given a period's start and end, the address of its traces."""

SAMPLE = 5000
_SCORES = 2000
_METRICS = 5
_MOST_PERIODS, _FEWEST_PERIODS = 60, 12
_HOUR, _DAY = 3600, 86400
_SECONDS = (1, 5, 15, 30, 60, 300, 900, 1800, _HOUR, 2 * _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY)


@dataclass(frozen=True)
class Timeline:
    """Equal periods that cover a stretch of time. Each starts at a multiple of its length."""

    start_ns: int
    step_ns: int
    periods: int
    link: Linker

    @classmethod
    def covering(cls, first_ns: int, last_ns: int, shortest: int, link: Linker) -> Timeline:
        needed = max((last_ns - first_ns) / NANO / _MOST_PERIODS, shortest)
        step = NANO * next((seconds for seconds in _SECONDS if seconds >= needed), math.ceil(needed / _DAY) * _DAY)
        first = max(min(first_ns // step, last_ns // step - _FEWEST_PERIODS + 1), 0)
        return cls(first * step, step, last_ns // step - first + 1, link)

    @cached_property
    def slots(self) -> list[Slot]:
        form = "%Y-%m-%d" if self.step_ns >= _DAY * NANO else "%b %d %H:%M" + ":%S" * (self.step_ns < 60 * NANO)
        starts = [self.start_ns + index * self.step_ns for index in range(self.periods)]
        return [Slot(moment(at, form), self.link(_to_seconds(at), _to_seconds(at + self.step_ns))) for at in starts]

    def reduce(
        self, timed: Iterable[tuple[int, float | None]], how: Callable[[list[float]], float]
    ) -> list[float | None]:
        """One figure a period, from (time, value) pairs. None where no value is known."""
        periods: list[list[float]] = [[] for _ in range(self.periods)]
        for time_ns, value in timed:
            if value is not None and 0 <= (index := (time_ns - self.start_ns) // self.step_ns) < self.periods:
                periods[index].append(value)
        return [how(values) if values else None for values in periods]


@dataclass(frozen=True)
class Overview:
    totals: Metrics
    """Grouped by kind."""
    models: Sequence[Group] = ()
    tools: Sequence[Group] = ()
    charts: Sequence[Chart] = ()

    @classmethod
    def of(cls, store: Store, selection: Selection, link: Linker = lambda _start, _end: None) -> Overview:
        totals = store.metrics(selection, by="kind")
        if not (rows := store.sample_rows(selection, SAMPLE)):
            return cls(totals)
        # Counts and costs are always exact: when the rows are only a sample, they come from the hourly totals.
        hours = store.groups(selection, "hour") if totals.spans >= 2 * SAMPLE else ()
        times = [moment_ns(f"{hour.key}:00") for hour in hours]
        if hours:
            spans = [(at, g.model_calls, g.errors, g.cost_usd) for at, g in zip(times, hours, strict=True)]
        else:
            spans = [(row.start_ns, row.is_call, row.error is not None, _cost(row)) for row in rows]
        line = Timeline.covering(min(at for at, *_ in spans), max(at for at, *_ in spans), _HOUR if hours else 1, link)
        calls = Series("model calls", "llm", line.reduce(((at, n or None) for at, n, _, _ in spans), sum))
        errors = Series("errors", "errors", line.reduce(((at, n or None) for at, _, n, _ in spans), sum))
        cost = Series("cost", "s0", line.reduce(((at, amount) for at, _, _, amount in spans), sum))
        charts = (
            Chart("Model calls and errors", line.slots, [calls, errors], compact, stacked=True),
            Chart("Cost", line.slots, [cost], dollars, stacked=True),
            _latency(line, rows, sampled=bool(hours)),
            _scores(line, store, selection),
        )
        tools = replace(selection, kinds=("tool",))
        by_tool = store.groups(tools, "step") if "tool" in (selection.kinds or tools.kinds) else ()
        return cls(totals, store.groups(selection, "model"), by_tool, charts)


def _to_seconds(time_ns: int) -> str:
    return iso_time(time_ns)[:19]


def _cost(row: Row) -> float | None:
    return None if row.counted.cost is None else row.counted.cost / NANO


def _latency(line: Timeline, rows: Sequence[Row], *, sampled: bool) -> Chart:
    calls = [row for row in rows if row.is_call]
    timed = [(row.start_ns, max(row.end_ns - row.start_ns, 0) / 1e6) for row in calls or rows]

    def percentile(rank: int, colour: str) -> Series:
        return Series(
            f"p{rank}", colour, line.reduce(timed, lambda ms: sorted(ms)[math.ceil(len(ms) * rank / 100) - 1])
        )

    title = f"Latency of {'model calls' if calls else 'spans'}" + ", from a sample" * sampled
    return Chart(title, line.slots, [percentile(50, "s0"), percentile(95, "s1"), percentile(99, "s4")], duration)


def _scores(line: Timeline, store: Store, selection: Selection) -> Chart:
    """The newest scores, each at the time of the trace that it is about."""
    newest = store.scores(limit=_SCORES)
    scores = [score for score in latest_scores(newest) if score.value is not None and score.trace_id]
    ids = tuple({score.trace_id or "" for score in scores})
    starts = {t.trace_id: t.start_ns for t in store.iter_summaries(replace(selection, trace_ids=ids))} if ids else {}
    timed: dict[str, list[tuple[int, float | None]]] = defaultdict(list)
    for score in scores:
        if score.trace_id in starts:
            timed[score.name].append((starts[score.trace_id], score.value))
    names = Counter({name: len(values) for name, values in timed.items()}).most_common(_METRICS)
    series = [Series(name, f"s{(2 + at) % 6}", line.reduce(timed[name], fmean)) for at, (name, _) in enumerate(names)]
    title = f"Score: {names[0][0]}" if len(names) == 1 else "Scores"
    return Chart(
        title + f", the newest {_SCORES:,}" * (len(newest) == _SCORES), line.slots, series, score_text, ceiling=1
    )
