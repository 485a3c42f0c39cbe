"""People's verdicts on a random sample of what a judge scored."""

import bisect
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from spanlab.evals.judging.prompts import shortened
from spanlab.evals.judging.transcript import conversation, reply_text, tool_results
from spanlab.evals.rows import Row, read_rows
from spanlab.model import Attempt, Json, NotFoundError, Score, Span, SpanKey, SpanlabError, Trace, UsageError, as_text
from spanlab.store import Store
from spanlab.store.read_ahead import ReadAhead, span_reader

type ItemKey = tuple[str | None, str | None]
"""A trace id, and a span id unless the whole trace was scored."""


_COLUMNS = {
    "id": ("item", "span_id", "span", "trace_id", "trace", "case"),
    "label": ("human", "human_label", "verdict", "passed", "pass"),
    "metric": (),
    "note": ("comment", "reason"),
}
VERDICT_WORDS = {
    **dict.fromkeys(("pass", "passed", "p", "yes", "y", "true", "1", "1.0", "good", "correct", "ok"), True),
    **dict.fromkeys(("fail", "failed", "f", "no", "n", "false", "0", "0.0", "bad", "incorrect", "wrong"), False),
}
# A label belongs to no run's results, but remembers which run it was drawn from.
_DRAWN_FROM = "labels-of-"
_RUNS_SEARCHED = 50
_SHORTEST_ID = 4  # A row's number must not be taken for the start of an id.


class Metric(NamedTuple):
    suite: str | None
    name: str


class Exhibit(NamedTuple):
    """What a person is shown. The judge's verdict is not part of it, since it would sway them."""

    id: str
    input: Json
    output: Json
    context: str | None = None
    """The conversation or the tool results, which the judge saw too."""


def item_key(score: Score) -> ItemKey:
    return score.trace_id, score.span_id


def by_item(scores: Iterable[Score]) -> dict[ItemKey, Score]:
    """The latest for each item, unless that is a label's withdrawal."""
    latest = {item_key(score): score for score in sorted(scores, key=lambda score: score.created_ns)}
    return {key: score for key, score in latest.items() if not score.skipped}


def judged_scores(store: Store, run_id: str) -> dict[Metric, dict[ItemKey, Score]]:
    found: dict[Metric, dict[ItemKey, Score]] = defaultdict(dict)
    scores = store.scores(run_id=run_id, source="judge")
    # A crash fails every check unasked, and that is no verdict of the judge's.
    crashed = {attempt.trace_id for attempt in store.attempts(run_id) if attempt.error is not None} if scores else set()
    for score in scores:
        if score.passed is not None and score.trace_id not in crashed:
            found[Metric(score.suite, score.name)][item_key(score)] = score
    return dict(found)


def labelled_run(label: Score) -> str:
    """Empty for a score of a person's that did not come from labelling."""
    return label.run_id.removeprefix(_DRAWN_FROM) if label.run_id and label.run_id.startswith(_DRAWN_FROM) else ""


def question_of(fingerprint: str | None) -> str | None:
    """The part of a judge's fingerprint that stands for its rubric."""
    return fingerprint and fingerprint.partition(".")[0]


def judged_run(store: Store, reference: str | None) -> str:
    """The id of the run that `reference` starts, or of the latest run in which a judge gave a verdict."""
    for run in [store.run(reference)] if reference else store.iter_runs(limit=_RUNS_SEARCHED):
        if judged_scores(store, run.run_id):
            return run.run_id
    which = f"Run {reference} has no" if reference else "No recent run has a"
    raise SpanlabError(f"{which} verdict from a judge. Run `spanlab judge` or `spanlab eval` first.")


def verdict_of(row: Row, column: str) -> bool:
    said = as_text(row.fields[column]).strip()
    if (verdict := VERDICT_WORDS.get(said.casefold().rstrip("."))) is None:
        raise SpanlabError(f"{row.place}: cannot read {said[:40]!r} as a verdict. Write pass or fail.")
    return verdict


@dataclass
class Labelling:
    """One judge's verdicts in one run, and people's labels for them."""

    store: Store
    run_id: str
    metric: Metric
    judged: Mapping[ItemKey, Score]

    @classmethod
    def of(cls, store: Store, run: str | None = None, name: str | None = None) -> Labelling:
        """`name` is METRIC or SUITE/METRIC, and is needed only when the run has several judges."""
        run_id = judged_run(store, run)
        metrics = judged_scores(store, run_id)
        chosen = [metric for metric in metrics if name in (None, metric.name, f"{metric.suite}/{metric.name}")]
        if len(chosen) != 1:
            names = ", ".join(f"{metric.suite}/{metric.name}" for metric in metrics)
            raise UsageError(f"Choose one of the judges of run {run_id[:8]} with --metric: {names}.")
        return cls(store, run_id, chosen[0], metrics[chosen[0]])

    def labels(self) -> dict[ItemKey, Score]:
        """Those that answer this judge's question, from any run."""
        asked = self.metric.suite, question_of(next(iter(self.judged.values())).evaluator)
        given = self.store.scores(name=self.metric.name, source="human")
        return by_item(label for label in given if (label.suite, question_of(label.evaluator)) == asked)

    def withdrawals(self, path: Path | None) -> list[Score]:
        """Scores that take back the labels of the items in a file, or all the labels."""
        labels = self.labels()
        keys = {item_key(self._find(row)) for row in read_rows(path, _COLUMNS, required=["id"])} if path else labels
        return [
            replace(labels[key], value=None, passed=None, reason=None, skipped=True, created_ns=time.time_ns())
            for key in keys
            if key in labels
        ]

    def unlabelled(self) -> Iterator[tuple[Score, Exhibit]]:
        """In a random order that is the same each time, so that one sitting carries on from the last."""
        done, keys = self.labels(), sorted(self.judged, key=str)
        random.Random(self.run_id).shuffle(keys)
        keys, spans = [key for key in keys if key not in done], span_reader(self.store)
        spans.wanted = [(trace_id, span_id) for trace_id, span_id in keys if trace_id and span_id]
        for key in keys:
            if exhibit := self._exhibit(self.judged[key], spans):
                yield self.judged[key], exhibit

    def label(self, score: Score, passed: bool, note: str | None = None) -> Score:
        return Score(
            score.name,
            float(passed),
            passed,
            reason=note,
            source="human",
            trace_id=score.trace_id,
            span_id=score.span_id,
            run_id=_DRAWN_FROM + self.run_id,
            suite=score.suite,
            evaluator=score.evaluator,
            created_ns=time.time_ns(),
        )

    def read(self, path: Path) -> list[Score]:
        """The labels in a file. Rows with an empty label are passed over, and any bad row refuses the whole file."""
        labels: dict[ItemKey, Score] = {}
        for row in read_rows(path, _COLUMNS, required=["id"]):
            if "label" not in row.fields:
                continue
            named = as_text(row.fields.get("metric")).lstrip("'")
            if named and named.casefold() != self.metric.name.casefold():
                raise SpanlabError(
                    f"{row.place} is a label for {named}, not {self.metric.name}. Give --metric or --run."
                )
            label = self.label(self._find(row), verdict_of(row, "label"), as_text(row.fields.get("note")) or None)
            if labels.setdefault(item_key(label), label).passed != label.passed:
                raise SpanlabError(f"{row.place} contradicts an earlier row for the same item. Keep one of them.")
        if not labels:
            raise SpanlabError(f"{path} has no labels. Write pass or fail in a column named label.")
        return list(labels.values())

    def _find(self, row: Row) -> Score:
        given = as_text(row.fields.get("id")).strip()
        prefix = given.lower().removeprefix("span:").removeprefix("trace:")
        at = bisect.bisect_left(self._ids, (prefix,))
        found = self._cases.get(given) or {
            key for name, key in self._ids[at : at + 3] if len(prefix) >= _SHORTEST_ID and name.startswith(prefix)
        }
        if len(found) != 1:
            problem = "matches several items" if found else "is not among the items"
            raise SpanlabError(
                f"{row.place}: {given[:60]!r} {problem} that {self.metric.name} judged in run {self.run_id[:8]}. "
                "Use the ids that `spanlab label -o FILE` writes, or name another run with --run."
            )
        return self.judged[next(iter(found))]

    @cached_property
    def _ids(self) -> list[tuple[str, ItemKey]]:
        return sorted(((name, key) for key in self.judged for name in key if name), key=lambda entry: entry[0])

    @cached_property
    def _cases(self) -> Mapping[str | None, set[ItemKey]]:
        cases = defaultdict(set)
        for key, score in self.judged.items():
            cases[score.case].add(key)
        return cases

    @cached_property
    def _attempts(self) -> Mapping[str | None, Attempt]:
        return {attempt.trace_id: attempt for attempt in self.store.attempts(self.run_id)}

    @cached_property
    def _trace(self) -> Callable[[str], Trace]:
        return lru_cache(maxsize=8)(self.store.trace)

    def _exhibit(self, score: Score, spans: ReadAhead[SpanKey, Span]) -> Exhibit | None:
        """None when the item has been deleted. The word before its id stops a spreadsheet reading it as a number."""
        name = f"span:{score.span_id}" if score.span_id else f"trace:{score.trace_id}"
        call = None
        with suppress(LookupError):
            call = spans.get((score.trace_id or "", score.span_id)) if score.span_id else None
        if call and call.kind == "llm":
            said = reply_text(call.output, call.tool_calls)
            return Exhibit(name, call.input, said, shortened(conversation(call, tools=True) or "") or None)
        attempt = self._attempts.get(score.trace_id)
        try:
            trace = self._trace(score.trace_id or "")
        except NotFoundError:
            return Exhibit(name, attempt.input, attempt.output) if attempt else None
        run = trace.subtree(trace.by_id[score.span_id]) if score.span_id and score.span_id in trace.by_id else trace
        shown = attempt or run
        return Exhibit(name, shown.input, shown.output, shortened(tool_results(run) or "") or None)
