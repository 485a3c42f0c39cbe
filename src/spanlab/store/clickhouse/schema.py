"""The tables. A released migration is never edited: a change is a new entry at the end of MIGRATIONS.

Every table replaces rows that share a key, and is read with FINAL, so a batch that is sent again is counted once.
Unknown numbers are -1 and unknown text is empty: nullable columns are much slower to write.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from spanlab.store.clickhouse.session import literal

_MONTH_NS = 30 * 86_400 * 10**9


class Table(NamedTuple):
    name: str
    columns: str
    layout: str
    shard_by: str
    version: str = ""


class Node(NamedTuple):
    """Where one server stands in its cluster. A single server has no cluster."""

    database: str
    cluster: str | None = None
    replicated: bool = False
    shard: int = 1
    replica: int = 1

    def local(self, table: str) -> str:
        return f"{self.database}.{table}_local" if self.cluster else f"{self.database}.{table}"


_FORMAT_1 = [
    # In order of time, which is how lists, retention and the search for duplicates read it.
    Table(
        "spans",
        """trace_id String, span_id String, parent_id String, start_ns Int64, end_ns Int64,
        kind String, name String, step String, failed UInt8, error String, tags String, conversation String,
        from_judge UInt8, paused UInt8, top UInt8, version UInt32,
        source String, process UInt32, call_id String, begin_ns Int64, claim String,
        model String, response_model String, input_tokens Int64, output_tokens Int64, cache_read_tokens Int64,
        cache_write_tokens Int64, reasoning_tokens Int64, cost Int64, unpriced UInt8, duplicate_of String,
        call_group String, covered UInt8, block UInt64, line UInt32, edits UInt32, revision UInt64,
        words String, preview String""",
        f"PARTITION BY intDiv(start_ns, {_MONTH_NS}) ORDER BY (start_ns, trace_id, span_id) "
        "SETTINGS index_granularity = 2048",
        "trace_id",
        "edits",
    ),
    # The raw spans that one write brought for one trace, compressed together. It also says when a trace happened.
    Table(
        "blocks",
        "trace_id String, block UInt64, first_ns Int64, last_ns Int64, end_ns Int64, has_totals UInt8, data String",
        f"PARTITION BY intDiv(first_ns, {_MONTH_NS}) ORDER BY (trace_id, block) SETTINGS index_granularity = 128",
        "trace_id",
    ),
    Table(
        "logs",
        "trace_id String, span_id String, digest Int64, time_ns Int64, place UInt32, record String",
        "ORDER BY (trace_id, span_id, digest) SETTINGS index_granularity = 256",
        "trace_id",
    ),
    Table("sources", "name String", "ORDER BY name", "name"),
    Table(
        "scores",
        """created_ns Int64, digest Int64, run_id String, name String, source String, trace_id String, span_id String,
        value Float64, has_value UInt8, passed Int8, failed_to_score UInt8, skipped UInt8, body String""",
        "ORDER BY (created_ns, digest)",
        "digest",
    ),
    Table(
        "documents",
        "shelf String, key String, time_ns Int64, body String, written_ns UInt64",
        "ORDER BY (shelf, key) SETTINGS index_granularity = 256",
        "key",
        "written_ns",
    ),
    Table("formats", "format UInt32, cluster String, replicated UInt8", "ORDER BY format", "format"),
]


def _format_1(node: Node) -> Iterator[str]:
    yield f"CREATE DATABASE IF NOT EXISTS {node.database}"
    for table in _FORMAT_1:
        path = f"/clickhouse/tables/{node.shard}/{node.database}/{table.name}"
        arguments = [literal(path), literal(str(node.replica))] * node.replicated + [table.version] * bool(
            table.version
        )
        engine = f"{'Replicated' * node.replicated}ReplacingMergeTree({', '.join(arguments)})"
        yield f"CREATE TABLE IF NOT EXISTS {node.local(table.name)} ({table.columns}) ENGINE = {engine} {table.layout}"
        if node.cluster:
            spread = f"{literal(node.cluster)}, '{node.database}', '{table.name}_local', cityHash64({table.shard_by})"
            yield (
                f"CREATE TABLE IF NOT EXISTS {node.database}.{table.name} ({table.columns}) "
                f"ENGINE = Distributed({spread})"
            )


MIGRATIONS: list[Callable[[Node], Iterator[str]]] = [_format_1]
"""Each gives the statements for one server. They must be safe to run twice, since there are no transactions."""
