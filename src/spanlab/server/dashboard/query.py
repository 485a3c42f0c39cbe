"""What a request asks for. A page's whole state is in its address."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from spanlab.model import UsageError
from spanlab.store import Selection

MOST_ROWS = 1000
SCORE_FILTERS = ("run_id", "name", "source", "trace_id", "span_id")
_TEXT_FILTERS = ("search", "kind", "name", "model", "tags", "exclude_tags", "since", "until", "conversation")
_FLAGS = ("errors", "judges", "duplicates")

_API_PARAMETERS = frozenset(
    (*_TEXT_FILTERS, *_FLAGS, "limit", "offset", "order", "by", "trace", "a", "b", "score", *SCORE_FILTERS)
)


@dataclass(frozen=True, slots=True)
class Listing[T]:
    """One page of a list, with the addresses of its neighbours."""

    rows: Sequence[T]
    offset: int
    previous: str | None
    next: str | None


@dataclass(frozen=True)
class Query:
    origin: str
    path: str
    given: Mapping[str, str]
    """The parameters after the `?`, without the empty ones."""
    ids: Mapping[str, str] = field(default_factory=dict)
    """The parts of the path that name something."""
    body: bytes = b""

    def get(self, name: str) -> str:
        return self.given.get(name, "")

    def refuse_unknown(self) -> None:
        """A program that misspells a filter would otherwise get every row."""
        if unknown := self.given.keys() - _API_PARAMETERS:
            raise UsageError(f"There is no parameter {min(unknown)!r}.")

    def required(self, name: str) -> str:
        if name not in self.given:
            raise UsageError(f"The parameter {name} is missing.")
        return self.given[name]

    def flag(self, name: str) -> bool:
        return self.get(name).lower() not in ("", "0", "false", "no", "off")

    def number(self, name: str, default: int, least: int, most: int) -> int:
        text = self.given.get(name, str(default))
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise UsageError(f"{name} must be a whole number from {least:,} to {most:,}.")
        return int(text)

    @property
    def filters(self) -> dict[str, str]:
        return {name: self.given[name] for name in (*_TEXT_FILTERS, *_FLAGS) if name in self.given}

    @property
    def selection(self) -> Selection:
        filters: Any = self.filters | {name: self.flag(name) for name in _FLAGS}
        return Selection.of(**filters)

    @property
    def order(self) -> str:
        return self.get("order") or "-start"

    def link(self, **changes: object) -> str:
        """This address with some parameters changed. None takes one out."""
        return _address(self.path, {**self.given, **changes})

    def elsewhere(self, path: str, **changes: object) -> str:
        """Another page, with the same filters."""
        return _address(path, {**self.filters, **changes})

    def page[T](self, read: Callable[[int, int], Sequence[T]], default: int = 50) -> Listing[T]:
        """`read` takes a limit and an offset. Asking for one row more shows whether a page follows, with no count."""
        limit, offset = self.number("limit", default, 1, MOST_ROWS), self.number("offset", 0, 0, 10**12)
        rows = read(limit + 1, offset)
        previous = self.link(offset=max(offset - limit, 0) or None) if offset else None
        return Listing(rows[:limit], offset, previous, self.link(offset=offset + limit) if len(rows) > limit else None)


def _address(path: str, parameters: Mapping[str, object]) -> str:
    encoded = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"{path}?{encoded}" if encoded else path
