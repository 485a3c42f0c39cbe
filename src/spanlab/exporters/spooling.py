"""An exporter that writes to a spool first, and delivers from it on a thread of its own."""

import copy
import os
import random
import sys
import threading
import time
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, Context, attach

from spanlab.config import find_store
from spanlab.exporters.base import BatchExporter
from spanlab.exporters.policy import Patterns, usable_config
from spanlab.exporters.problems import describe, report
from spanlab.exporters.spool import MAX_BYTES, Claim, Spool, spool_root
from spanlab.model import Batch, SpanlabError

PATIENCE_SECONDS = 1.5
"""How long a flush waits for a destination that finishes nothing."""
_EXIT_MILLIS = 10_000
_IDLE_SECONDS = 2


class TryLater(SpanlabError):
    """`remaining` is what is still to deliver, if that is not the whole batch."""

    def __init__(self, message: str, remaining: Batch | None = None, delay: float | None = None) -> None:
        super().__init__(message)
        self.remaining, self.delay = remaining, delay


def back_off(failures: int) -> float:
    """The seconds to wait after so many failures in a row. The jitter keeps many senders from returning together."""
    return min(0.25 * 2.0 ** min(failures, 10), 30) * random.SystemRandom().uniform(0.6, 1)


class SpoolingExporter(BatchExporter):
    """A dead destination neither loses spans nor holds up exit: a later process with the same one delivers them.

    Delivery is at least once, since a process may end between sending a batch and forgetting it.
    """

    sends_otlp = False
    """If so, the OTEL_EXPORTER_OTLP_* variables start no second exporter beside it."""

    _stopped: bool

    def __init__(
        self,
        address: str,
        *,
        spool: str | os.PathLike[str] | None = None,
        max_spool_bytes: int = MAX_BYTES,
        redact: Patterns = (),
        capture_content: bool = True,
    ) -> None:
        super().__init__(redact=redact, capture_content=capture_content)
        root = Path(spool).absolute() if spool else spool_root(find_store(config=usable_config()))
        self.spool = Spool(root / address, max_spool_bytes)
        self._start(delivers=True)

    @abstractmethod
    def deliver(self, batch: Batch) -> None:
        """Called by one thread at a time. If it raises, the batch stays in the spool and is offered again."""

    def forget_connections(self) -> None:
        """Called in a forked child, which must not use or close its parent's connections."""

    def write(self, batch: Batch) -> None:
        if not (batch.spans or batch.logs):
            return
        self._notice_fork()
        try:
            kept = self.spool.put(batch)
        except OSError:
            # With a full or read-only disk, the destination is the only place left.
            with self._delivering:
                self.deliver(batch)
            return
        self._wake()
        if not kept:
            raise _full(self.spool)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Whether the spool was emptied. It does not wait for a destination that is failing."""
        self._notice_fork()
        deadline, asked = time.monotonic() + timeout_millis / 1000, self._wake()
        # Polling takes no lock, so a signal handler may flush too.
        while self._emptied < asked:
            now = time.monotonic()
            stalled = self._claim is not None and now - self._claimed_at > PATIENCE_SECONDS
            if self._failures or stalled or self._stopped or now > deadline:
                return False
            time.sleep(0.002)
        return True

    def shutdown(self) -> None:
        self._notice_fork()
        if self._stopped:
            return
        emptied = self.force_flush(_EXIT_MILLIS)
        self._stopped = True
        self._work.set()
        with suppress(OSError):
            if claim := self._claim:
                self.spool.release(claim)
            if not emptied and (waiting := self.spool.waiting()):
                where = f"{self.spool.folder} until a later run can deliver them to {self!r}"
                report(f"{self!r} at exit", f"undelivered spans ({waiting:,}) are kept in {where}.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _SpoolFiller, (self.spool, repr(self), self.sends_otlp), {"_own_redactor": self._own_redactor}

    def _start(self, *, delivers: bool) -> None:
        self._pid = os.getpid()
        self._work, self._delivering = threading.Event(), threading.Lock()
        self._claim: Claim | None = None
        self._claimed_at = self._retry_at = 0.0
        self._asked = self._emptied = self._failures = 0
        self._stopped = not delivers
        if delivers:
            threading.Thread(target=self._run, name="spanlab-spool", daemon=True).start()

    def _notice_fork(self) -> None:
        if self._pid != os.getpid():
            self.forget_connections()
            self.spool = copy.copy(self.spool)  # with a lock and a tally of its own
            # A pool kills its workers, perhaps halfway through a request. Their parent outlives them and delivers.
            multiprocessing = sys.modules.get("multiprocessing")
            self._start(delivers=not (multiprocessing and multiprocessing.parent_process()))

    def _wake(self) -> int:
        self._asked = asked = self._asked + 1
        self._work.set()
        return asked

    def _run(self) -> None:
        attach(Context({_SUPPRESS_INSTRUMENTATION_KEY: True}))
        self._work.wait(_IDLE_SECONDS)
        while not self._stopped:
            self._work.clear()
            asked, wait = self._asked, self._retry_at - time.monotonic()
            try:
                if wait <= 0 and not self._deliver_one():
                    self._emptied, wait = asked, _IDLE_SECONDS
            except Exception as error:
                self._failures += 1
                asked_for = error.delay if isinstance(error, TryLater) else None
                self._retry_at = time.monotonic() + max(min(asked_for or 0, 3600), back_off(self._failures))
                report(f"{self!r} later", f"spans for {self!r} are kept on disk to try again. {describe(error)}")
            if wait > 0:
                self._work.wait(wait)

    def _deliver_one(self) -> bool:
        if (claim := self.spool.claim()) is None:
            self._failures = 0
            return False
        self._claimed_at, self._claim = time.monotonic(), claim
        try:
            if not self._stopped:
                with self._delivering:
                    self.deliver(claim.batch)
                self.spool.finish(claim)
        except TryLater as error:
            if error.remaining is not None:
                self.spool.finish(claim, error.remaining)
            raise
        finally:
            self.spool.release(claim)
            self._claim = None
        self._failures = 0
        return True


class _SpoolFiller(BatchExporter):
    """What a spawned worker gets in place of a spooling exporter. Its parent delivers, as a forked worker's does."""

    def __init__(self, spool: Spool, name: str, sends_otlp: bool) -> None:
        self._spool, self._name, self.sends_otlp = spool, name, sends_otlp

    def write(self, batch: Batch) -> None:
        if not self._spool.put(batch):
            raise _full(self._spool)

    def __repr__(self) -> str:
        return self._name


def _full(spool: Spool) -> SpanlabError:
    return SpanlabError(f"Its spool, {spool.folder}, is full, so new spans are dropped and counted.")
