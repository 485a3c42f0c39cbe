"""Where spans, scores and runs are kept, with each model call counted once."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.store.ingest import Added
    from spanlab.store.rows import Stamp
    from spanlab.store.selection import Selection
    from spanlab.store.store import Store, open_store
    from spanlab.store.totals import Conversation, Group, Metrics, ScoreStats
    from spanlab.store.views import read_spans, to_spans, to_traces
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.store.ingest": "Added",
            "spanlab.store.rows": "Stamp",
            "spanlab.store.selection": "Selection",
            "spanlab.store.store": "Store open_store",
            "spanlab.store.totals": "Conversation Group Metrics ScoreStats",
            "spanlab.store.views": "read_spans to_spans to_traces",
        },
    )

__all__ = [
    "Added",
    "Conversation",
    "Group",
    "Metrics",
    "ScoreStats",
    "Selection",
    "Stamp",
    "Store",
    "open_store",
    "read_spans",
    "to_spans",
    "to_traces",
]
