"""Reading trace files into a store."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spanlab.formats import Problem, Source, read_batches

if TYPE_CHECKING:
    from spanlab.store import Store


@dataclass(frozen=True, slots=True)
class Imported:
    spans: int = 0
    repeated: int = 0
    """Spans that the store already held."""
    logs: int = 0
    repeated_logs: int = 0


def import_sources(
    store: "Store",
    sources: Iterable[Source],
    on_problem: Callable[[Problem], None] | None = None,
    *,
    on_note: Callable[[Problem], None] = lambda _: None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Imported:
    """Each batch is committed as it is read, so an import that was stopped can simply be run again."""
    spans = repeated = logs = repeated_logs = 0
    for source in sources:
        for batch in read_batches(source, on_problem, on_note=on_note, on_progress=on_progress):
            added = store.add(batch)
            spans, repeated = spans + added.spans, repeated + added.repeated
            logs, repeated_logs = logs + added.logs, repeated_logs + len(batch.logs) - added.logs
    return Imported(spans, repeated, logs, repeated_logs)
