"""How well a judge agrees with people, and a run's pass rate once its errors are allowed for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from spanlab.evals.calibration.labels import (
    VERDICT_WORDS,
    ItemKey,
    Metric,
    by_item,
    judged_scores,
    labelled_run,
    question_of,
    verdict_of,
)
from spanlab.evals.judging.prompts import PRESETS
from spanlab.evals.rows import read_rows
from spanlab.model import Score, SpanlabError, as_text
from spanlab.model.calibration import Calibration, CorrectedRate, Disagreement
from spanlab.model.report import RunReport
from spanlab.stats import Confusion, carried_over_rate, corrected_rate
from spanlab.store import Store

type Pair = tuple[Score, Score]
"""The judge's score and a person's label, for one item."""

_FROM_SUITE_FILES = ("eval", "test")
"""Elsewhere each run names its own criteria, so a new one replaces nothing."""
_COLUMNS = {
    "human": ("label", "human_label", "person"),
    "judge": ("judge_label", "judge_verdict"),
    "id": ("item", "case"),
}


def calibrate(store: Store, run_id: str) -> list[Calibration]:
    """One for each of the run's judges that has labels. A judge that is gone from its suite gives a stale one."""
    labels: dict[Metric, list[Score]] = defaultdict(list)
    asked: dict[tuple[Metric, str | None], list[Score]] = defaultdict(list)
    for label in store.scores(source="human"):
        if labelled_run(label):
            asked[Metric(label.suite, label.name), question_of(label.evaluator)].append(label)
    for (metric, _), given in asked.items():
        if standing := by_item(given):
            labels[metric] += standing.values()
    if not labels:
        return []
    runs = _Runs(store)
    judged = runs[run_id]
    found = [_calibration(metric, run_id, runs, labels[metric]) for metric in judged if metric in labels]
    if store.run(run_id).kind not in _FROM_SUITE_FILES:
        return found
    # A judge is named for its rubric, so an edit in a suite looks like a new judge. A preset is another question.
    unlabelled = {metric.suite for metric in judged if metric not in labels and metric.name not in PRESETS}
    gone = [m for m in labels if m not in judged and m.suite in unlabelled and m.name not in PRESETS]
    return found + [Calibration(metric.suite, metric.name, stale="rubric") for metric in gone]


def with_corrections(report: RunReport, store: Store) -> RunReport:
    """Each judge that has labels gets its corrected rate, or the reason why it has none."""
    found = calibrate(store, report.run_id)
    return replace(
        report,
        corrected=tuple(rate for one in found for rate in one.corrected),
        uncorrected=tuple(one.uncorrected for one in found if not one.corrected),
    )


def calibrate_file(path: Path) -> Calibration:
    """From a table that already has both verdicts, in columns named human and judge."""
    rows = read_rows(path, _COLUMNS, required=["judge"])
    if not (both := [row for row in rows if row.fields.keys() >= {"human", "judge"}]):
        raise SpanlabError(f"{path} has no row with verdicts in both a human and a judge column.")
    said = [tuple(as_text(row.fields[column]).casefold() for column in ("judge", "human")) for row in both]
    name, choices = path.name, sorted({word for pair in said for word in pair})
    if len(choices) == 2 and VERDICT_WORDS.keys().isdisjoint(choices[1:]) and VERDICT_WORDS.get(choices[0], True):
        # Picks between two answers, such as A or B. Agreement and kappa do not depend on which is called a pass.
        name, verdicts = f"{name}, with {choices[0]} as pass", [(j == choices[0], h == choices[0]) for j, h in said]
    else:
        verdicts = [(verdict_of(row, "judge"), verdict_of(row, "human")) for row in both]
    differing = [
        Disagreement(as_text(row.fields.get("id")) or row.place, judge, human)
        for row, (judge, human) in zip(both, verdicts, strict=True)
        if judge != human
    ]
    return _agreement(Metric(None, name), verdicts, differing)


def _agreement(
    metric: Metric, verdicts: Iterable[tuple[bool, bool]], disagreements: Iterable[Disagreement]
) -> Calibration:
    """From pairs of (the judge passed it, the person passed it)."""
    table = Confusion.of(verdicts)
    agreement, sensitivity, specificity = table.agreement, table.sensitivity, table.specificity
    return Calibration(
        metric.suite,
        metric.name,
        labels=table.total,
        agreement=agreement.mean if agreement else None,
        interval=agreement.interval if agreement else None,
        kappa=table.kappa,
        sensitivity=sensitivity.mean if sensitivity else None,
        specificity=specificity.mean if specificity else None,
        true_pass=table.true_pass,
        false_pass=table.false_pass,
        false_fail=table.false_fail,
        true_fail=table.true_fail,
        disagreements=tuple(disagreements),
    )


class _Runs(dict[str, dict[Metric, dict[ItemKey, Score]]]):
    """Each run's judged scores, read when they are first needed."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __missing__(self, run_id: str) -> dict[Metric, dict[ItemKey, Score]]:
        self[run_id] = judged_scores(self._store, run_id)
        return self[run_id]


def _calibration(metric: Metric, run_id: str, runs: _Runs, given: Sequence[Score]) -> Calibration:
    judged = runs[run_id][metric]
    judge = next(iter(judged.values())).evaluator
    labels = by_item(label for label in given if question_of(label.evaluator) == question_of(judge))
    pairs: list[Pair] = []
    for item, label in labels.items():
        # A label is about the item and the rubric, so it also measures a new model that has judged the same item.
        earlier = runs[labelled_run(label)].get(metric, {}) if judge and label.evaluator == judge else {}
        if score := judged.get(item) or earlier.get(item):
            pairs.append((score, label))
    if not pairs:
        return Calibration(metric.suite, metric.name, stale="model" if labels else "rubric")
    # Labels are a random sample of this run only if they were drawn from the very same items.
    sources = {labelled_run(label) for _, label in pairs}
    alike = {source for source in sources if runs[source].get(metric, {}).keys() == judged.keys()}
    sample = [pair for pair in pairs if labelled_run(pair[1]) in alike]
    return replace(
        _agreement(metric, _verdicts(pairs), _disagreements(pairs)),
        remeasured=any(label.evaluator != judge for _, label in pairs),
        corrected=tuple(_corrected(metric, judged, sample, pairs)),
    )


def _corrected(
    metric: Metric, judged: Mapping[ItemKey, Score], sample: Sequence[Pair], pairs: Sequence[Pair]
) -> Iterator[CorrectedRate]:
    by_variant: dict[str | None, list[bool]] = defaultdict(list)
    for score in judged.values():
        by_variant[score.variant].append(bool(score.passed))
    for variant, passes in by_variant.items():
        own = [pair for pair in sample if pair[0].variant == variant]
        table = Confusion.of(_verdicts(own or pairs))
        if rate := (corrected_rate if own else carried_over_rate)(sum(passes), len(passes), table):
            shown = variant if len(by_variant) > 1 else None
            said = sum(passes) / len(passes)
            yield CorrectedRate(*metric, shown, said, rate.mean, rate.interval, table.total, carried_over=not own)


def _verdicts(pairs: Iterable[Pair]) -> list[tuple[bool, bool]]:
    return [(bool(score.passed), bool(label.passed)) for score, label in pairs]


def _disagreements(pairs: Iterable[Pair]) -> Iterator[Disagreement]:
    for score, label in pairs:
        if bool(score.passed) != label.passed:
            item = score.span_id or score.trace_id or ""
            yield Disagreement(item, bool(score.passed), bool(label.passed), score.value, score.reason, label.reason)
