"""People's verdicts: on any trace, and on a random sample of what a judge scored, which `calibrate` reads."""

import itertools
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.responses import Response

from spanlab.evals.calibration.labels import Labelling, judged_run, judged_scores
from spanlab.evals.calibration.measuring import calibrate
from spanlab.evals.judging.prompts import PRESETS
from spanlab.model import NotFoundError, Score, UsageError
from spanlab.reports.html.traces import OWN_LABEL
from spanlab.server.dashboard.answers import json_answer, page
from spanlab.server.dashboard.query import Query
from spanlab.server.dashboard.reading import span_in, whole_trace
from spanlab.store import Store


class Label(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
    trace_id: str
    span_id: str | None = None
    passed: bool
    note: Annotated[str, Field(max_length=10_000)] | None = None
    run: str | None = None
    metric: str | None = None


def queue(store: Store, query: Query) -> Response:
    """The judge's verdict is not shown, because it would sway the person."""
    run_id = judged_run(store, query.get("run") or None)
    metrics = [f"{metric.suite}/{metric.name}" for metric in judged_scores(store, run_id)]
    chosen = query.get("metric") or metrics[0]
    labelling = Labelling.of(store, run_id, chosen)
    skipped = query.number("skip", 0, 0, 10**6)
    item = next(itertools.islice(labelling.unlabelled(), skipped, None), None)
    measured = [one for one in calibrate(store, run_id) if (one.suite, one.metric) == labelling.metric]
    return page(
        "label.html",
        query,
        labelling=labelling,
        question=PRESETS.get(labelling.metric.name, labelling.metric.name),
        metrics=metrics,
        chosen=chosen,
        skipped=skipped,
        item=item,
        calibration=next((one for one in measured if not one.stale), None),
    )


def save(store: Store, query: Query) -> Response:
    try:
        label = Label.model_validate_json(query.body)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}.") from None
    score = _for_judge(store, label) if label.run or label.metric else _for_trace(store, label)
    store.save_scores([score])
    return json_answer({"name": score.name, "trace_id": score.trace_id, "passed": score.passed}, 201)


def _for_trace(store: Store, label: Label) -> Score:
    span = span_in(store, label.trace_id, label.span_id) if label.span_id else None
    trace_id, span_id = span.key if span else (whole_trace(store, label.trace_id).trace_id, None)
    value = float(label.passed)
    return Score(OWN_LABEL, value, label.passed, reason=label.note, source="human", trace_id=trace_id, span_id=span_id)


def _for_judge(store: Store, label: Label) -> Score:
    labelling = Labelling.of(store, label.run, label.metric)
    if (judged := labelling.judged.get((label.trace_id, label.span_id))) is None:
        raise NotFoundError(f"{labelling.metric.name} did not judge that item in run {labelling.run_id[:8]}.")
    return labelling.label(judged, label.passed, label.note)
