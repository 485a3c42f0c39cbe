"""`spanlab import`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from spanlab.cli.bulk import fewer_collections
from spanlab.cli.options import store_options
from spanlab.cli.output import say
from spanlab.cli.progress import progress
from spanlab.model import SpanlabError
from spanlab.reports.text import counted

if TYPE_CHECKING:
    from spanlab.formats import Problem
    from spanlab.store.importing import Imported

_PROBLEMS_SHOWN = 20
_MEGABYTE = 10**6


@click.command("import")
@click.argument("sources", metavar="FILE...", nargs=-1, required=True)
@click.option("-q", "--quiet", is_flag=True, help="Print only what could not be read.")
@click.option("-v", "--verbose", is_flag=True, help=f"List every problem, not the first {_PROBLEMS_SHOWN} in a file.")
@store_options
def import_files(sources: tuple[str, ...], quiet: bool, verbose: bool) -> None:
    """Read trace files into the store. A FILE may be a folder, or - for standard input.

    The shape is told from the content: OTLP as JSON or protobuf, Jaeger and Tempo downloads, ConsoleSpanExporter's
    output, one span a line, or rows of prompts and outputs, each plain or in gzip. Importing again adds nothing.
    """
    from spanlab.store import open_store
    from spanlab.store.importing import Imported, import_sources

    problems: Counter[str] = Counter()

    def report(problem: Problem) -> None:
        problems[problem.source] += 1
        if verbose or problems[problem.source] <= _PROBLEMS_SHOWN:
            say(str(problem))

    def note(problem: Problem) -> None:
        if not quiet:
            say(f"Note: {problem}")

    with open_store() as store, fewer_collections(), _bytes_read(sources, quiet) as advance:
        imported = import_sources(store, sources, report, on_note=note, on_progress=advance)
    if imported != Imported() and not quiet:
        say(_summary(imported))
    if problems:
        hint = " --verbose lists them all." if max(problems.values()) > _PROBLEMS_SHOWN and not verbose else ""
        kept = "Nothing was imported." if imported == Imported() else "The rest was kept."
        raise SpanlabError(f"{counted(problems.total(), 'problem')} in {counted(len(problems), 'file')}. {kept}{hint}")
    if imported == Imported():
        raise SpanlabError(f"No spans found in {', '.join('standard input' if s == '-' else s for s in sources)}.")


@contextmanager
def _bytes_read(sources: Sequence[str], quiet: bool) -> Iterator[Callable[[int], None]]:
    from spanlab.formats.files import files_in

    total = sum(path.stat().st_size for source in sources for path in files_in(source) if path.is_file())
    done = 0

    def on_read(size: int) -> None:
        nonlocal done
        for _ in range(done // _MEGABYTE, min(done + size, total) // _MEGABYTE):
            advance()
        done += size

    with progress("Importing", total // _MEGABYTE, "megabyte", quiet=quiet or total < _MEGABYTE) as advance:
        yield on_read


def _summary(imported: Imported) -> str:
    logs = f" and {counted(imported.logs, 'log record')}" if imported.logs else ""
    repeated = f" Skipped {counted(imported.repeated, 'span')} that the store already had." if imported.repeated else ""
    return f"Imported {counted(imported.spans, 'span')}{logs}.{repeated}"
