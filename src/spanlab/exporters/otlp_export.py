"""Takes a selection out of a store, to a file or a collector."""

import gzip
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TextIO

from spanlab.exporters.otlp_scores import score_events
from spanlab.formats import to_otlp_lines
from spanlab.formats.signals import Signal
from spanlab.model import Batch, RawSpan, Score
from spanlab.store import Store
from spanlab.store.selection import Selection

if TYPE_CHECKING:
    from spanlab.exporters.otlp_sender import Sender

_REASONS_KEPT = 3


@dataclass(slots=True)
class Exported:
    offered: Counter[Signal] = field(default_factory=Counter)
    refused: Counter[Signal] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)
    """The first few different answers, each with the explanation to show."""

    def count(self, batch: Batch) -> None:
        self.offered["traces"] += len(batch.spans)
        self.offered["logs"] += len(batch.logs)


def outgoing(store: Store, selection: Selection, *, logs: bool = True) -> Iterator[Batch]:
    """The spans as they were stored, with their log records and their scores."""
    has_scores = logs and bool(store.scores(limit=1))
    for batch in store.iter_batches(selection):
        scores = _scores_of(store, batch.spans) if has_scores else ()
        yield Batch(batch.spans, [*batch.logs, *score_events(batch.spans, scores)] if logs else ())


def _scores_of(store: Store, spans: Sequence[RawSpan]) -> Iterator[Score]:
    """A long trace fills many batches, so all of its scores are read only for the one that holds its root."""
    yield from store.scores(trace_id={span.trace_id for span in spans}, span_id={span.span_id for span in spans})
    if rooted := {span.trace_id for span in spans if span.parent_id is None}:
        yield from (score for score in store.scores(trace_id=rooted) if score.span_id is None)


def write_batches(batches: Iterable[Batch], file: TextIO, *, compress: bool = False) -> Exported:
    """OTLP/JSON lines. A terminal gets them indented, and escaped so that it obeys nothing in them."""
    exported = Exported()
    for batch in batches:
        exported.count(batch)
        for line in to_otlp_lines(batch):
            shown = json.dumps(json.loads(line), indent=2).encode() + b"\n" if file.isatty() else line
            file.buffer.write(gzip.compress(shown, 6) if compress else shown)
    file.flush()
    return exported


def send_batches(batches: Iterable[Batch], sender: Sender) -> Exported:
    """Once a signal's endpoint has proved dead or closed, the rest of that signal is only counted."""
    exported = Exported()
    stopped: set[Signal] = set()
    for batch in batches:
        exported.count(batch)
        for signal in stopped:
            exported.refused[signal] += len(batch.spans if signal == "traces" else batch.logs)
        failures = sender.send(
            Batch(() if "traces" in stopped else batch.spans, () if "logs" in stopped else batch.logs)
        )
        for failure in failures:
            exported.refused[failure.signal] += failure.count
            stopped.update(sender.stopped_by(failure.signal, failure.answer))
            if len(exported.reasons) < _REASONS_KEPT:
                exported.reasons.setdefault(failure.answer.reason, sender.explain(failure))
    return exported
