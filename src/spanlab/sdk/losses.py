"""A note of every span that was dropped, on standard error at the time and for `spanlab doctor` afterwards."""

import sys
import time
from contextlib import suppress
from pathlib import Path

from spanlab.config import find_store, store_folder
from spanlab.exporters.problems import report
from spanlab.model import SpanlabError, iso_time

_KEPT = 20


def _notes() -> Path:
    return store_folder(find_store()) / "spanlab-dropped.log"


def report_loss(count: int, exporter: str, cause: str) -> None:
    """An exporter that has already given its one line gives no second one."""
    line = f"{count:,} {'span' if count == 1 else 'spans'} did not reach {exporter}: {cause}."
    report(exporter, line)
    with suppress(OSError, SpanlabError):  # the disk may be the very thing that failed
        note = f"{iso_time(time.time_ns())[:19]}Z {Path(sys.argv[0]).name}: {line}"
        _notes().write_text("".join(f"{n}\n" for n in [*recent_losses(), note][-_KEPT:]), "utf-8", "replace")


def recent_losses() -> list[str]:
    try:
        return _notes().read_text("utf-8", "replace").splitlines()
    except OSError:
        return []
