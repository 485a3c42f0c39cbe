"""Showing that long work is moving: a bar on a terminal, and in a log a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spanlab.cli.output import say
from spanlab.reports.text import counted, one_line

_LOG_EVERY_S = 10


@contextmanager
def progress(title: str, total: int, noun: str, *, quiet: bool) -> Iterator[Callable[[], None]]:
    """Gives a function to call each time that one more is done."""
    if quiet:
        yield lambda: None
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import MofNCompleteColumn, Progress

        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(one_line(title, 40)), total=total)
            yield lambda: bar.advance(task)
    else:
        count, said_at = 0, time.monotonic()

        def advance() -> None:
            nonlocal count, said_at
            count += 1
            if time.monotonic() - said_at > _LOG_EVERY_S:
                say(f"{title}: {counted(count, noun)} of {total:,} so far")
                said_at = time.monotonic()

        yield advance
