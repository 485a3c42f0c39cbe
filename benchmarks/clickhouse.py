"""Five million spans, or the number given, into two local shards and into SQLite, which take each batch in turn."""

import resource
import statistics
import sys

from benchmarks.agent_traces import agent_batches
from benchmarks.harness import report, scratch, seconds
from spanlab.store import open_store
from spanlab.store.clickhouse.address import Address
from spanlab.store.clickhouse.session import DriverSession
from tests.support.clickhouse import Cluster

BATCH = 5000


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main(spans):
    with scratch() as (folder, _), Cluster(folder) as cluster:
        store, sqlite = open_store(cluster.url("bench")), open_store(folder / "spans.db")
        taken, beside, early_peak = [], [], 0
        for number, batch in enumerate(agent_batches(spans, BATCH), 1):
            taken.append(seconds(lambda batch=batch: store.add(batch)))
            beside.append(seconds(lambda batch=batch: sqlite.add(batch)))
            if number * BATCH <= spans // 10:
                early_peak = peak_megabytes()
        assert store.count() == sqlite.count() == spans
        ours, theirs = spans / sum(taken), spans / sum(beside)
        report(f"ClickHouse ingest of {spans:,} spans", "spans/s", ours, {"SQLite": theirs}, at_least=1)
        tenth = max(len(taken) // 10, 1)
        for which, part in (("first", slice(tenth)), ("last", slice(-tenth, None))):
            ours, theirs = (BATCH / statistics.mean(times[part]) for times in (taken, beside))
            report(f"The {which} tenth", "spans/s", ours, {"SQLite": theirs})
        report("Client memory at the end", "MB", peak_megabytes(), {"after a tenth": early_peak})
        size = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'bench'"
        sizes = [DriverSession(Address("127.0.0.1", server.port)).query(size)[0][0] for server in cluster.servers]
        report("ClickHouse disk a span", "B", sum(sizes) / spans)
        trace_id = batch.spans[0].trace_id
        for work, query in {
            "Latest 20 traces": lambda: store.trace_summaries(limit=20),
            "Latest 20 spans": lambda: store.spans(limit=20),
            "One trace": lambda: store.trace(trace_id),
            "Search for a common word": lambda: store.spans(search="baggage", limit=20),
            "Search for an absent word": lambda: store.spans(search="zebrafish", limit=20),
            "Totals by model": lambda: store.metrics(by="model"),
        }.items():
            report(f"ClickHouse: {work.lower()}", "ms", statistics.median(seconds(query) for _ in range(3)) * 1000)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5_000_000)
