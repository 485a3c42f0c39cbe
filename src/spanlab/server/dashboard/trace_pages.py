"""The pages about one trace, or two."""

import io

from starlette.responses import Response

from spanlab.analysis.diff import diff_traces
from spanlab.model import SpanlabError, short_id
from spanlab.reports.html.traces import TraceView, hint
from spanlab.reports.text import label
from spanlab.server.dashboard.answers import page
from spanlab.server.dashboard.query import Query
from spanlab.server.dashboard.reading import span_in, whole_trace
from spanlab.store import Store

_STEPS_A_PAGE = 300


def trace(store: Store, query: Query) -> Response:
    view = _view(store, query.ids["trace"])
    selected = view.trace.by_id.get(query.get("span") or query.ids["trace"], view.trace.root)
    return page("trace.html", query, view=view, panel=view.panel(selected))


def panel(store: Store, query: Query) -> Response:
    view = _view(store, query.ids["trace"])
    span = view.trace.by_id.get(query.ids["span"]) or span_in(store, view.trace.trace_id, query.ids["span"])
    return page("parts/panel.html", query, view=view, panel=view.panel(span))


def case(store: Store, query: Query) -> Response:
    """The run, or one of its model calls, as a dataset file with one case."""
    from spanlab.exporters.dataset_files import write_yaml
    from spanlab.exporters.dataset_rows import RowMaker

    trace_id = query.ids["trace"]
    if span_id := query.get("span"):
        rows = list(RowMaker("call", tool_calls=True).rows([span_in(store, trace_id, span_id)]))
    else:
        rows = list(RowMaker("run").rows([whole_trace(store, trace_id)]))
    if not rows:
        raise SpanlabError("This cannot be a case: it failed, has gaps, or its input or output was not recorded.")
    name, file = f"case-{short_id(span_id or trace_id)}", io.StringIO()
    write_yaml({"name": name, "cases": [row.as_case() for row in rows]}, file)
    saved_as = {"Content-Disposition": f'attachment; filename="{name}.yaml"'}
    return Response(file.getvalue(), headers=saved_as, media_type="application/yaml")


def diff(store: Store, query: Query) -> Response:
    pair = [whole_trace(store, query.required(side)) for side in "ab"]
    if query.flag("sorted"):
        pair.sort(key=lambda one: one.start_ns)
    found = diff_traces(pair[0], pair[1])
    steps = query.page(lambda limit, offset: found.steps[offset : offset + limit], _STEPS_A_PAGE)
    return page("diff.html", query, diff=found, page=steps, label=label, hint=hint)


def _view(store: Store, trace_id: str) -> TraceView:
    whole = whole_trace(store, trace_id)
    return TraceView(whole, store.scores(trace_id=whole.trace_id))
