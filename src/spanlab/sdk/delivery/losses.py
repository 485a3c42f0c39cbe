"""A note of every span that was dropped, on standard error at the time and for `spanlab doctor` afterwards."""

import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from spanlab.config import find_store, store_folder
from spanlab.exporters.problems import report
from spanlab.model import SpanlabError, iso_time

_SHOWN = 5


def _notes() -> Path:
    return store_folder(find_store()) / "spanlab-dropped.log"


def report_loss(count: int, exporter: str, cause: str) -> None:
    """An exporter that has already given its one line gives no second one."""
    line = f"{count:,} {'span' if count == 1 else 'spans'} did not reach {exporter}: {cause}."
    report(exporter, line)
    with suppress(OSError, SpanlabError):  # the disk may be the very thing that failed
        note = f"{iso_time(time.time_ns())[:19]}Z {Path(sys.argv[0]).name}: {line}"
        with _notes().open("a", encoding="utf-8", errors="replace") as notes:
            notes.write(f"{note}\n")


def recent_losses() -> list[str]:
    try:
        with _notes().open(encoding="utf-8", errors="replace") as notes:
            return [note.rstrip() for note in deque(notes, _SHOWN)]
    except OSError:
        return []
