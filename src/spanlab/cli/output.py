"""Where a command's data and messages go. Data goes to standard output or a file, messages to standard error."""

import functools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from spanlab.model import UsageError
from spanlab.model.printing import printable

if TYPE_CHECKING:
    from spanlab.cli.options import Command, Decorator

_BY_EXTENSION = {
    ".json": "json",
    ".csv": "csv",
    ".txt": "table",
    ".html": "html",
    ".htm": "html",
    ".xml": "junit",
    ".md": "markdown",
}


def say(message: str) -> None:
    """A message for the person, on standard error. It may quote users' text, so control characters are escaped."""
    # A progress bar replaces sys.stderr to print above itself, and `err=True` would go around it.
    click.echo(printable(message), file=sys.stderr)


@dataclass(frozen=True, slots=True)
class Output:
    format: str = "table"
    path: Path | None = None
    quiet: bool = False
    verbose: bool = False

    def say(self, message: str) -> None:
        if not self.quiet:
            say(message)

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        if self.path is None:
            yield sys.stdout
            return
        from spanlab.files import replacing

        with replacing(self.path) as file:
            yield file
        self.say(f"Wrote {self.path}")


def output_options(formats: Sequence[str] = ("table", "json", "csv")) -> Decorator:
    """`--format`, `--output`, `--quiet` and `--verbose`, which reach the command as one `output` argument."""

    def decorate(command: Command) -> Command:
        @click.option(
            "--format", "chosen", type=click.Choice(formats, case_sensitive=False), help="How to write the result."
        )
        @click.option(
            "-o",
            "--output",
            "path",
            type=click.Path(dir_okay=False, path_type=Path),
            help="Write to this file; its extension picks the format.",
        )
        @click.option("-q", "--quiet", is_flag=True, help="No progress or messages.")
        @click.option("-v", "--verbose", is_flag=True, help="More detail.")
        @functools.wraps(command)
        def with_output(
            *args: Any, chosen: str | None, path: Path | None, quiet: bool, verbose: bool, **options: Any
        ) -> Any:
            implied = _BY_EXTENSION.get(path.suffix.lower()) if path else formats[0]
            if not chosen and implied not in formats:
                known = ", ".join(extension for extension, name in _BY_EXTENSION.items() if name in formats)
                raise UsageError(f"Cannot tell which format {path} should have. End it in {known}, or give --format.")
            return command(*args, output=Output(chosen or str(implied), path, quiet, verbose), **options)

        return with_output

    return decorate
