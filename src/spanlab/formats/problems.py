"""What can be wrong with telemetry that comes from outside."""

from dataclasses import dataclass

from spanlab.model import SpanlabError


class FormatError(SpanlabError, ValueError):
    """Data does not have the shape that it claims. The message is a phrase, which a caller puts after the place."""


@dataclass(frozen=True, slots=True)
class Problem:
    """A part of a file that was not read."""

    source: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: {self.message}" if self.line else f"{self.source}: {self.message}"
