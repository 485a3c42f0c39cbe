"""Copying one store into another, of either kind."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import batched

from spanlab.model import UsageError
from spanlab.store.backend import NOTES, Document
from spanlab.store.records import digest
from spanlab.store.selection import EVERYTHING
from spanlab.store.store import Store
from spanlab.store.upkeep import PRICES

_AT_ONCE = 2000


@dataclass(frozen=True, slots=True)
class Copied:
    spans: int
    repeated: int
    """Spans that the target already held."""
    scores: int
    documents: int
    """Runs, attempts and cached scores."""
    resumed: bool


def copy_store(source: Store, target: Store, on_progress: Callable[[int], None] = lambda _: None) -> Copied:
    """Spans, logs, scores, labels, runs and the score cache. The target notes how far a copy got, so it resumes."""
    if str(source) == str(target):
        raise UsageError(f"--from and --to are the same store, {source}.")
    if not target.backend.get(NOTES, [PRICES]):
        target.backend.put(NOTES, source.backend.get(NOTES, [PRICES]))

    bookmark = f"copied from {digest(str(source).encode(errors='replace'))}"
    since_ns = max([int(note.body) for note in target.backend.get(NOTES, [bookmark])], default=0)
    earlier = replace(EVERYTHING, until_ns=since_ns)
    if since_ns and source.count(earlier) != target.count(earlier):
        since_ns = 0  # one of them changed meanwhile, so the bookmark proves nothing
    on_progress(source.count(earlier) if since_ns else 0)

    spans = repeated = 0
    for batch in source.iter_batches(replace(EVERYTHING, since_ns=since_ns)):
        added = target.add(batch)
        spans, repeated = spans + added.spans, repeated + added.repeated
        target.backend.put(NOTES, [Document(bookmark, time.time_ns(), b"%d" % batch.spans[-1].start_ns)])
        on_progress(len(batch.spans))

    scores = documents = 0
    for some in batched(source.iter_scores(), _AT_ONCE):
        target.save_scores(some)
        scores += len(some)
    for shelf in source.backend.shelves().keys() - {NOTES}:
        for held in batched(source.backend.shelf(shelf), _AT_ONCE):
            target.backend.put(shelf, held)
            documents += len(held)
    target.backend.put(NOTES, [Document(bookmark, time.time_ns(), b"0")])
    return Copied(spans, repeated, scores, documents, resumed=since_ns > 0)
