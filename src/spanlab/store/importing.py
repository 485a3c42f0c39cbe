"""Reading trace files into a store."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from spanlab.formats import Problem, Source, read_batches
from spanlab.store.backend import NOTES, Document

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
    store: Store,
    sources: Iterable[Source],
    on_problem: Callable[[Problem], None] | None = None,
    *,
    on_note: Callable[[Problem], None] = lambda _: None,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Imported:
    """Each batch is committed as it is read, so an import that was stopped can simply be run again."""
    spans = repeated = logs = repeated_logs = 0
    mark = partial(_mark, store)
    for source in sources:
        for batch in read_batches(source, on_problem, on_note=on_note, on_progress=on_progress, mark=mark):
            added = store.add(batch)
            spans, repeated = spans + added.spans, repeated + added.repeated
            logs, repeated_logs = logs + added.logs, repeated_logs + len(batch.logs) - added.logs
    return Imported(spans, repeated, logs, repeated_logs)


def _mark(store: Store, path: Path | None, first_row: bytes) -> bytes:
    """A file is the one imported before if it starts with the same row, as a copy does, or if it has the same path."""
    keys = [f"file starting {first_row.hex()}"]
    if path is not None and path.is_file():
        keys.append(f"file at {hashlib.blake2b(os.fsencode(path.resolve()), digest_size=16).hexdigest()}")
    known = {note.key: note.body for note in store.backend.get(NOTES, keys)}
    mark = next((known[key] for key in keys if key in known), first_row)
    store.backend.put(NOTES, [Document(key, time.time_ns(), mark) for key in keys])
    return mark
