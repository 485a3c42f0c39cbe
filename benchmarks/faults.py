"""Eight writer processes and a reader on one store, with 100 of the writers killed by SIGKILL."""

from benchmarks.harness import scratch
from tests.support.faults import SPANS_A_BATCH, kill_writers

if __name__ == "__main__":
    with scratch() as (folder, _):
        outcome = kill_writers(folder / "spans.db", writers=8, kills=100)
    print(f"{outcome}\n{outcome.acknowledged * SPANS_A_BATCH:,} spans were acknowledged.")
    harmed = outcome.lost or outcome.torn or outcome.errors or outcome.integrity != "ok" or not outcome.totals_agree
    # A reader that died on opening the store has seen no error.
    raise SystemExit(bool(harmed) or not outcome.reads)
