"""Batches that wait on disk for one destination. Any number of processes may fill and empty one spool.

A batch is a file whose name sorts by age. A process claims it by renaming it, which only one can do.
"""

import hashlib
import os
import platform
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from spanlab import formats
from spanlab.config import private_folder, store_folder
from spanlab.model import Batch

MAX_BYTES = 256 * 2**20
LEASE_SECONDS = 120
"""After this long, a claim or a half-written file is taken over even if its process cannot be shown to be dead."""

_CLAIM_BYTES = 2 * 2**20
_BLOCK = 4096
_WAITING, _CLAIMED, _DRAFT, _DROPPED = ".jsonl", ".sending", ".draft", ".dropped"


@dataclass(frozen=True, slots=True)
class _Name:
    """A file's name holds its size and its count of spans, so that totals need only a listing."""

    stem: str
    suffix: str
    size: int
    spans: int


@dataclass(frozen=True, slots=True)
class Claim:
    paths: tuple[Path, ...]
    batch: Batch


class Spool:
    """When it is full, new batches are dropped and counted. Each process may pass the bound by a 64th of it."""

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        self.folder, self._max_bytes = folder, max_bytes
        self._lock = threading.Lock()
        self._size = self._unlisted = 0
        self._listed_at = -1e9
        self._tally = f"{os.getpid()}-{os.urandom(4).hex()}{_DROPPED}"
        self._dropped_here = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self.folder, self._max_bytes)

    def put(self, batch: Batch) -> bool:
        """Whether the batch was kept. It must be redacted already. Raises OSError."""
        data = formats.to_otlp_json(batch) + b"\n"
        if self._reserve(_on_disk(len(data))):
            self._write(data, len(batch.spans), time.time_ns())
            return True
        self.count_dropped(len(batch.spans))
        return False

    def claim(self) -> Claim | None:
        """The oldest batches, as one. The caller must `finish` or `release` it."""
        paths, size = [], 0
        for name in sorted(self._names(), key=lambda name: name.stem):
            path = self.folder / f"{name.stem}{name.suffix}"
            if size and size + name.size > _CLAIM_BYTES:
                break
            # Another process may take a file at any point here.
            with suppress(FileNotFoundError, PermissionError):
                if name.suffix != _WAITING and not _abandoned(path):
                    continue
                if name.suffix == _DRAFT:
                    path.unlink()
                    continue
                os.utime(path)
                paths.append(path.rename(self.folder / f"{name.stem}.{_machine()}.{os.getpid()}{_CLAIMED}"))
                size += name.size
        if not paths:
            return None
        batches = [batch for path in paths for batch in self._read(path)]
        spans, logs = [s for b in batches for s in b.spans], [record for b in batches for record in b.logs]
        return Claim(tuple(paths), Batch(spans, logs))

    def finish(self, claim: Claim, remaining: Batch | None = None) -> None:
        """Forget a claim. What remains of it keeps its place in the order."""
        if remaining is not None:
            age = int(claim.paths[0].name.partition("-")[0])
            self._write(formats.to_otlp_json(remaining) + b"\n", len(remaining.spans), age)
        for path in claim.paths:
            path.unlink(missing_ok=True)
        self._listed_at = -1e9

    def release(self, claim: Claim) -> None:
        for path in claim.paths:
            with suppress(FileNotFoundError):
                path.rename(self.folder / f"{path.name.partition('.')[0]}{_WAITING}")

    def waiting(self) -> int:
        """The spans that no process has delivered yet."""
        return sum(name.spans for name in self._names() if name.suffix != _DRAFT)

    def discard(self) -> int:
        """Delete the spans that wait, and give their number."""
        names = list(self._names())
        for name in names:
            (self.folder / f"{name.stem}{name.suffix}").unlink(missing_ok=True)
        return sum(name.spans for name in names if name.suffix != _DRAFT)

    def dropped(self) -> int:
        """The spans that any process has lost, to overflow, damage or the destination's refusal."""
        return sum(int(path.read_bytes() or 0) for path in self.folder.glob(f"*{_DROPPED}"))

    def count_dropped(self, spans: int) -> None:
        with self._lock, suppress(OSError):
            self._dropped_here += spans
            (private_folder(self.folder) / self._tally).write_text(str(self._dropped_here), encoding="ascii")

    def _reserve(self, size: int) -> bool:
        with self._lock:
            # Listing a full spool for every batch would cost more than the batch.
            if self._unlisted + size > self._max_bytes // 64 or time.monotonic() - self._listed_at > 1:
                self._size = sum(_on_disk(name.size) for name in self._names())
                self._unlisted, self._listed_at = 0, time.monotonic()
            if self._size + self._unlisted + size > self._max_bytes:
                return False
            self._unlisted += size
            return True

    def _write(self, data: bytes, spans: int, time_ns: int) -> None:
        draft = self.folder / f"{time_ns:020}-{os.urandom(4).hex()}-{len(data)}-{spans}{_DRAFT}"
        if not self.folder.is_dir():
            private_folder(self.folder.parent)
            private_folder(self.folder)
        try:
            draft.touch(0o600)
            draft.write_bytes(data)
            draft.rename(draft.with_suffix(_WAITING))
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def _read(self, path: Path) -> list[Batch]:
        """A power cut can leave a file short, which must not block those behind it."""
        batches = list(formats.read_batches(path, lambda _: None))
        expected = int(path.name.partition(".")[0].rpartition("-")[2])
        if lost := max(expected - sum(len(batch.spans) for batch in batches), 0):
            self.count_dropped(lost)
        return batches

    def _names(self) -> Iterator[_Name]:
        with suppress(FileNotFoundError, NotADirectoryError):
            for name in os.listdir(self.folder):  # noqa: PTH208
                stem, dot, suffix = name.partition(".")
                parts = stem.split("-")
                if len(parts) == 4 and (parts[0] + parts[2] + parts[3]).isdecimal():
                    yield _Name(stem, dot + suffix, int(parts[2]), int(parts[3]))


def address_of(destination: str, headers: Mapping[str, str] | None = None) -> str:
    """The name of a destination's folder: a hash, since a URL or a header may hold a key.

    Headers count, because one URL may serve many accounts. The user agent does not: it changes with each release.
    """
    account = sorted((name.lower(), value) for name, value in (headers or {}).items() if name.lower() != "user-agent")
    return hashlib.sha256(ascii((destination, account)).encode()).hexdigest()[:16]


def spool_root(store: str) -> Path:
    return store_folder(store) / "spool"


def spools_beside(store: str) -> list[Spool]:
    """One for each destination that programs which use this store have sent to."""
    return [Spool(folder) for folder in sorted(spool_root(store).glob("[0-9a-f]" * 16))]


@cache
def _machine() -> str:
    return hashlib.sha256(platform.node().encode(errors="replace")).hexdigest()[:8]


def _abandoned(path: Path) -> bool:
    parts = path.name.split(".")
    # On Windows, signal 0 is not a question but Ctrl-C.
    if os.name == "posix" and len(parts) == 4 and parts[1] == _machine():
        try:
            os.kill(int(parts[2]), 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass  # another user's process has the number now
    return time.time() - path.stat().st_mtime > LEASE_SECONDS


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
