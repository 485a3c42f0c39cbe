"""Reads trace files of every shape as batches, holding one batch at a time."""

import gzip
import io
import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any

from spanlab.formats.content_ids import ContentIds
from spanlab.formats.flat import Defaults
from spanlab.formats.framing import is_protobuf
from spanlab.formats.intake import Intake
from spanlab.formats.json_stream import Found, Unread, objects
from spanlab.formats.problems import FormatError, Problem
from spanlab.formats.shapes import UNKNOWN_SHAPE, ShapeReader
from spanlab.model import Batch, SpanlabError

type Source = str | os.PathLike[str] | IO[bytes]
"""A file, a folder, `-` for standard input, or an open binary stream."""

_BATCH_RECORDS, _BATCH_BYTES = 2000, 4 * 2**20
_HEAD_BYTES = 2**16
_UNKNOWN_KIND = "no spans found: not JSON or OTLP protobuf, plain or in gzip"


def read_batches(
    source: Source,
    on_problem: Callable[[Problem], None] | None = None,
    *,
    on_note: Callable[[Problem], None] = lambda _: None,
    on_progress: Callable[[int], None] = lambda _: None,
    mark: Callable[[Path | None, bytes], bytes] = lambda _, first_row: first_row,
) -> Iterator[Batch]:
    """The spans and log records in a source, not yet redacted.

    Each part that cannot be read goes to `on_problem`, and reading carries on; without one, it raises SpanlabError.
    `on_note` hears of what was passed over on purpose, and `on_progress` of each number of bytes read.
    `mark` says which file it is, from its path and the digest of its first row that has no id and no time.
    """
    report = on_problem or _refuse
    if source == "-":
        source = sys.stdin.buffer
    if not isinstance(source, str | os.PathLike):
        name = "standard input" if source is getattr(sys.stdin, "buffer", None) else getattr(source, "name", "stream")
        file = _File(str(name), report, on_note, report)
        yield from file.batches(source, time.time_ns(), partial(mark, None), on_progress)
        return
    # A folder may hold other things beside traces, but a file that was named is expected to hold some.
    on_foreign = on_note if Path(source).is_dir() else report
    for path in files_in(source):
        try:
            with path.open("rb", buffering=0) as stream:
                file = _File(str(path), report, on_note, on_foreign)
                yield from file.batches(stream, max(path.stat().st_mtime_ns, 0), partial(mark, path), on_progress)
        except OSError as error:
            report(Problem(str(path), None, error.strerror or str(error)))


def files_in(source: str | os.PathLike[str]) -> Iterator[Path]:
    """A file itself, or the files under a folder in order of name, without hidden ones."""
    if not Path(source).is_dir():
        yield Path(source)
        return
    unlisted: list[OSError] = []
    for folder, folders, names in os.walk(source, onerror=unlisted.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(Path.is_file, paths)
    # Opening these fails too, which reports them.
    yield from (Path(error.filename) for error in unlisted)


def _refuse(problem: Problem) -> None:
    raise SpanlabError(str(problem))


class _Feed(io.RawIOBase):
    """Counts the bytes of a stream, and turns damaged compression or Ctrl-C into its end, so what came is kept."""

    def __init__(self, read: Callable[[int], bytes], on_progress: Callable[[int], None] = lambda _: None) -> None:
        self._read = read
        self._on_progress = on_progress
        self.damaged = self.interrupted = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        # A pipe may give a few bytes at a time, and a file's shape is told from one look at its start.
        size = 0
        try:
            while size < len(buffer) and not (self.damaged or self.interrupted):
                if not (data := self._read(len(buffer) - size)):
                    break
                buffer[size : size + len(data)] = data
                size += len(data)
        except EOFError, zlib.error, gzip.BadGzipFile:
            self.damaged = True
        except KeyboardInterrupt:
            self.interrupted = True
        self._on_progress(size)
        return size


class _File:
    def __init__(
        self,
        name: str,
        on_problem: Callable[[Problem], None],
        on_note: Callable[[Problem], None],
        on_foreign: Callable[[Problem], None],
    ) -> None:
        self._name = name
        self._on_problem, self._on_note, self._on_foreign = on_problem, on_note, on_foreign
        self._intake = Intake()
        self._damaged = False

    def batches(
        self, source: IO[bytes], time_ns: int, mark: Callable[[bytes], bytes], on_progress: Callable[[int], None]
    ) -> Iterator[Batch]:
        # `read1` returns what a pipe has, where `read` would wait for more and lose it all to Ctrl-C.
        feed = raw = _Feed(getattr(source, "read1", source.read), on_progress)
        stream = io.BufferedReader(feed, _HEAD_BYTES)
        if stream.peek(2).startswith(b"\x1f\x8b"):
            feed = _Feed(gzip.GzipFile(fileobj=stream).read1)
            stream = io.BufferedReader(feed, _HEAD_BYTES)
        intake, held = self._intake, 0
        with closing(ContentIds(mark)) as ids:
            # Records with no time of their own keep their order.
            for size in self._read(stream, Defaults(ids.of, count(time_ns, 1000).__next__)):
                held += size
                if held >= _BATCH_BYTES or len(intake.spans) + len(intake.logs) >= _BATCH_RECORDS:
                    held = 0
                    if intake.spans or intake.logs:
                        yield intake.take()
        if intake.spans or intake.logs:
            yield intake.take()
        if raw.interrupted or feed.interrupted:
            raise KeyboardInterrupt
        if feed.damaged:
            self._report(None, "the gzip data is damaged or cut short")
        if intake.unlinked_logs:
            self._on_note(Problem(self._name, None, f"log records with no span, left out: {intake.unlinked_logs:,}"))

    def _read(self, stream: io.BufferedReader[_Feed], defaults: Defaults) -> Iterator[int]:
        """Fills the intake, and gives the size of each piece that it has read."""
        head = stream.peek(_HEAD_BYTES)
        if is_protobuf(head):
            yield from self._protobuf(stream)
            return
        encoding = json.detect_encoding(head)
        if encoding.startswith("utf-8") and b"\0" in head[:16]:
            self._on_foreign(Problem(self._name, None, _UNKNOWN_KIND))
            return
        reader = ShapeReader(self._intake, self._report, defaults)
        try:
            for item in objects(io.TextIOWrapper(stream, encoding, "surrogateescape")):
                reader.read(item)
                yield item.size if isinstance(item, Found) else 0
        except UnicodeError:
            if reader.shape is None:
                self._on_foreign(Problem(self._name, None, _UNKNOWN_KIND))
                return
            self._report(None, f"not valid {encoding} text")
        if reader.held and not self._damaged:
            first = reader.held[0]
            reason = first.message if isinstance(first, Unread) else UNKNOWN_SHAPE
            self._on_foreign(Problem(self._name, first.line, f"no spans found: {reason}"))

    def _protobuf(self, stream: io.BufferedReader[_Feed]) -> Iterator[int]:
        from spanlab.formats.protobuf_stream import read_request, requests

        try:
            for body in requests(stream):
                try:
                    read_request(body, self._intake)
                except FormatError as error:
                    self._intake.rejected.append(str(error))
                while self._intake.rejected:
                    self._report(None, self._intake.rejected.pop())
                yield len(body)
        except FormatError as error:
            self._report(None, str(error))

    def _report(self, line: int | None, message: str) -> None:
        self._damaged = True
        self._on_problem(Problem(self._name, line, message))
