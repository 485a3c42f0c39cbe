"""Where spans, scores and runs are kept, with each model call counted once."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.store.in_memory import read_spans, to_spans, to_traces
    from spanlab.store.rows import Stamp
    from spanlab.store.selection import Selection
    from spanlab.store.store import Store, open_store
    from spanlab.store.totals import Added, Conversation, Group, Metrics, ScoreStats
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.store.rows": "Stamp",
            "spanlab.store.selection": "Selection",
            "spanlab.store.store": "Store open_store",
            "spanlab.store.totals": "Added Conversation Group Metrics ScoreStats",
            "spanlab.store.in_memory": "read_spans to_spans to_traces",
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
