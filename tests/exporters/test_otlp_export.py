from dataclasses import replace

from spanlab.exporters.otlp_export import outgoing
from spanlab.model import Batch, Score
from spanlab.store import open_store
from spanlab.store.selection import Selection
from tests.support.telemetry import numbered


def test_a_trace_that_fills_several_batches_gives_each_score_once():
    root, *others = numbered(1200)
    root = replace(root, parent_id=None)
    spans = [root, *(replace(span, trace_id=root.trace_id, parent_id=root.span_id) for span in others)]
    scored = [None, root.span_id, spans[-1].span_id]
    with open_store() as store:
        store.add(Batch(spans))
        store.save_scores([Score("tone", 1.0, trace_id=root.trace_id, span_id=span_id) for span_id in scored])
        batches = list(outgoing(store, Selection()))
    assert len(batches) > 1
    assert sorted(log.span_id for batch in batches for log in batch.logs) == sorted([root.span_id, *scored[1:]])
