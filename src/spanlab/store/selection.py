"""Which spans a command or a query means."""

import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import TypedDict, Unpack, cast

from spanlab.model import KINDS, Kind, UsageError

type When = str | datetime | date | timedelta
type Words = str | Iterable[str]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_AGE = re.compile(r"(\d+(?:\.\d+)?)\s*(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)")


class Filters(TypedDict, total=False):
    """The selection options as keyword arguments. A string of kinds or tags may hold several, with commas."""

    kind: Words | None
    name: str | None
    model: str | None
    tags: Words | None
    exclude_tags: Words | None
    since: When | None
    until: When | None
    errors: bool
    search: str | None
    conversation: str | None
    trace_ids: Iterable[str] | None
    duplicates: bool
    judges: bool


@dataclass(frozen=True, slots=True)
class Selection:
    """A span matches when all of these hold; a trace, when one of its spans does and none has an excluded tag."""

    kinds: tuple[Kind, ...] = ()
    name: str | None = None
    """The span's name or its step's bare name."""
    model: str | None = None
    """The requested model or the one that answered."""
    tags: tuple[str, ...] = ()
    """Any one of these."""
    also_tags: tuple[str, ...] = ()
    """And any one of these too."""
    exclude_tags: tuple[str, ...] = ()
    since_ns: int | None = None
    until_ns: int | None = None
    """Exclusive."""
    errors: bool = False
    search: str | None = None
    conversation: str | None = None
    trace_ids: tuple[str, ...] | None = None
    parent_id: str | None = None
    duplicates: bool = False
    """Also list spans that record a counted call again, and traces that hold nothing else.

    Totals always count them as spans, and never as calls.
    """
    judges: bool = False
    """Also take the spans of a judge's own work, and of replays from a recording."""

    @classmethod
    def of(cls, **filters: Unpack[Filters]) -> Selection:
        if unknown := filters.keys() - Filters.__annotations__.keys():
            raise UsageError(f"Unknown filter {min(unknown)!r}. The filters are {', '.join(Filters.__annotations__)}.")
        kinds = tuple(kind.lower() for kind in words(filters.get("kind")))
        if wrong := [kind for kind in kinds if kind not in KINDS]:
            raise UsageError(f"Unknown kind {wrong[0]!r}. The kinds are {', '.join(KINDS)}.")
        since, until, trace_ids = filters.get("since"), filters.get("until"), filters.get("trace_ids")
        return cls(
            kinds=cast(tuple[Kind, ...], kinds),
            name=filters.get("name") or None,
            model=filters.get("model") or None,
            tags=words(filters.get("tags")),
            exclude_tags=words(filters.get("exclude_tags")),
            since_ns=moment_ns(since) if since else None,
            until_ns=moment_ns(until) if until else None,
            errors=filters.get("errors", False),
            search=(filters.get("search") or "").strip() or None,
            conversation=filters.get("conversation") or None,
            trace_ids=None if trace_ids is None else words(trace_ids),
            duplicates=filters.get("duplicates", False),
            judges=filters.get("judges", False),
        )


def words(given: Words | None) -> tuple[str, ...]:
    parts = given.split(",") if isinstance(given, str) else given or ()
    return tuple(word for part in parts if (word := part.strip()))


def moment_ns(when: When) -> int:
    """An age such as `30d` or an ISO 8601 time. With no zone it is UTC, as every time that spanlab shows is."""
    if isinstance(when, str):
        text = when.strip()
        if age := _AGE.fullmatch(text.lower()):
            return max(time.time_ns() - int(min(float(age[1]), 1e12) * _SECONDS[age[2][0]] * 1e9), 0)
        try:
            when = datetime.fromisoformat(text.upper().replace("/", "-"))
        except ValueError:
            raise UsageError(
                f"Cannot read the time {text!r}. Give an age such as 90m, 24h or 30d, or a date such as 2027-01-31."
            ) from None
    if isinstance(when, timedelta):
        when = datetime.now(UTC) - when
    moment = when if isinstance(when, datetime) else datetime(when.year, when.month, when.day, tzinfo=UTC)
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return min(max(round(seconds * 1e6) * 1000, 0), 2**63 - 1)


@dataclass(frozen=True, slots=True)
class Page:
    """Which part of a list, in which order."""

    limit: int | None = None
    offset: int = 0
    column: str = "start"
    """One of a list's columns. For spans it may also be `trace`: as the selection's `trace_ids` come."""
    descending: bool = True

    @classmethod
    def of(cls, limit: int | None, offset: int, order: str, columns: tuple[str, ...]) -> Page:
        """`order` is a column, with a leading minus for largest first. A limit of 0 means all."""
        if order.removeprefix("-") not in columns:
            raise UsageError(f"Cannot sort by {order!r}. The columns are {', '.join(columns)}.")
        if (limit or 0) < 0 or offset < 0:
            raise UsageError("A limit or an offset cannot be negative.")
        return cls(min(limit, 2**40) if limit else None, min(offset, 2**40), order.removeprefix("-"), order[0] == "-")


SPAN_COLUMNS = ("start", "duration", "name", "kind", "model", "status", "tokens", "cost")
TRACE_COLUMNS = ("start", "duration", "name", "status", "spans", "errors", "calls", "tokens", "cost")
CONVERSATION_COLUMNS = ("end", "duration", "name", "traces", "calls", "errors", "tokens", "cost")
EVERYTHING = Selection(duplicates=True, judges=True)
