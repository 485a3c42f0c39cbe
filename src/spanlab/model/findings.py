"""One line of the doctor's report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    """A problem is a reason for spans to be missing. A note is worth knowing, and may well be intended."""

    topic: str
    status: Literal["ok", "note", "problem"]
    detail: str
