"""What applies to every span inside a block. It rides in OpenTelemetry's context, so it goes wherever parents go."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import Token
from dataclasses import dataclass
from time import time_ns

from opentelemetry.context import Context, attach, create_key, get_current, set_value

from spanlab.sdk.sinks import Sink
from spanlab.sdk.steps.enclosing import EnclosingCall

type Tags = str | Iterable[str]


@dataclass(slots=True, eq=False)
class TagBlock:
    """One run of a `context()` block. A worker thread that outlives it goes back to the block around it."""

    tags: tuple[str, ...]
    conversation: str | None
    outer: TagBlock | None
    end_ns: int | None = None

    def end(self) -> None:
        self.end_ns = time_ns()


@dataclass(frozen=True, slots=True)
class Scope:
    tags: tuple[str, ...] = ()
    conversation: str | None = None
    judge: bool = False
    replayed: bool = False
    """A recording answers the model calls here, so nothing is spent."""
    sinks: tuple[Sink, ...] = ()
    """The captures that are open here."""
    apart: bool = False
    """A run of spanlab's own making, which is no part of any capture around it."""
    call: EnclosingCall | None = None
    block: TagBlock | None = None


NO_SCOPE = Scope()
_KEY = create_key("spanlab-scope")


def current_scope(within: Context | None = None) -> Scope:
    scope = (get_current() if within is None else within).get(_KEY)
    return scope if isinstance(scope, Scope) else NO_SCOPE


def with_scope(scope: Scope, within: Context | None = None) -> Context:
    return set_value(_KEY, scope, within)


def as_tags(tags: Tags) -> tuple[str, ...]:
    """One string may hold several, between commas, as `--tags` does."""
    if isinstance(tags, str):
        return tuple(filter(None, map(str.strip, tags.split(","))))
    return tuple(map(str, tags or ()))


def leave(token: Token[Context], entered: Context) -> None:
    """Undo `attach`. A generator or a fixture may be finished by another task, where the token means nothing."""
    try:
        token.var.reset(token)
    except ValueError:
        if get_current() is entered:
            attach(Context() if token.old_value is Token.MISSING else token.old_value)


@contextmanager
def inside(entered: Context) -> Iterator[None]:
    token = attach(entered)
    try:
        yield
    finally:
        leave(token, entered)


class Entries[T]:
    """The open `with` blocks of one object, which may be nested or in several tasks, each with a value."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[T, Context, Token[Context]]] = {}

    def enter(self, value: T, context: Context) -> None:
        """`context` must be a new object, since it is what tells the entries apart."""
        self._open[id(context)] = value, context, attach(context)

    def current(self) -> T | None:
        entry = self._open.get(self._key())
        return None if entry is None else entry[0]

    def leave(self) -> T:
        value, context, token = self._open.pop(self._key())
        leave(token, context)
        return value

    def _key(self) -> int:
        key = id(get_current())
        return key if key in self._open else next(reversed(self._open.copy()), key)
