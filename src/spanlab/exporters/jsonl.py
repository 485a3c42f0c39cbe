"""Spans into a file of OTLP/JSON lines."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from spanlab.exporters.base import BatchExporter
from spanlab.exporters.policy import Patterns
from spanlab.formats import to_otlp_lines
from spanlab.model import Batch


class JSONLExporter(BatchExporter):
    """Appends to a file that `spanlab import` and the Collector read. Threads and processes may share it."""

    def __init__(self, path: str | os.PathLike[str], *, redact: Patterns = (), capture_content: bool = True) -> None:
        super().__init__(redact=redact, capture_content=capture_content)
        self.path = Path(path).expanduser().absolute()

    def write(self, batch: Batch) -> None:
        if not (batch.spans or batch.logs):
            return
        data = memoryview(b"".join(to_otlp_lines(batch)))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Opened for each batch, so the file may be rotated or the process forked at any time.
        with FileIO(self.path, "a+", opener=_private) as file, _locked(file):
            end = file.seek(0, os.SEEK_END)
            try:
                if end and file.seek(end - 1) >= 0 and file.read(1) != b"\n":
                    file.write(b"\n")  # a writer was killed in the middle of a line
                while data:
                    data = data[file.write(data) :]
            except OSError:
                file.truncate(end)
                raise

    def __repr__(self) -> str:
        return f"the file {self.path}"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextmanager
def _locked(file: FileIO) -> Iterator[None]:
    if sys.platform == "win32":
        import msvcrt

        # Windows' locks also keep readers out, so the locked byte lies far past the end of the file.
        file.seek(2**31 - 2)
        msvcrt.locking(file.fileno(), msvcrt.LK_LOCK, 1)
        try:
            yield
        finally:
            file.seek(2**31 - 2)
            msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough once a forked child has the file open too
