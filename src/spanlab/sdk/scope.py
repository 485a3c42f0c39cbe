"""What applies to every span inside a block. It rides in OpenTelemetry's context, so it goes wherever parents go."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import Token
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from opentelemetry.context import Context, attach, create_key, get_current, set_value
from opentelemetry.sdk.trace import ReadableSpan

from spanlab.sdk.enclosing import EnclosingCall

Tags: TypeAlias = str | Iterable[str]


@dataclass(frozen=True, slots=True, eq=False)
class Sink:
    """Where one capture's spans gather."""

    ended: list[ReadableSpan] = field(default_factory=list)
    trace_ids: set[int] = field(default_factory=set)


@dataclass(frozen=True, slots=True)
class Scope:
    tags: tuple[str, ...] = ()
    conversation: str | None = None
    judge: bool = False
    sinks: tuple[Sink, ...] = ()
    """The captures that are open here."""
    apart: bool = False
    """A run of spanlab's own making, which is no part of any capture around it."""
    call: EnclosingCall | None = None


NO_SCOPE = Scope()
_KEY = create_key("spanlab-scope")


def current_scope(within: Context | None = None) -> Scope:
    scope = (get_current() if within is None else within).get(_KEY)
    return scope if isinstance(scope, Scope) else NO_SCOPE


def with_scope(scope: Scope, within: Context | None = None) -> Context:
    return set_value(_KEY, scope, within)


def as_tags(tags: Tags) -> tuple[str, ...]:
    return (tags,) if isinstance(tags, str) else tuple(map(str, tags or ()))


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


@contextmanager
def _extended(tags: tuple[str, ...], conversation: object) -> Iterator[None]:
    from spanlab.sdk.provider import current_tracer

    current_tracer()  # joins the program's provider, so that other libraries' spans are tagged too
    outer = current_scope()
    inner = replace(
        outer,
        tags=tuple(dict.fromkeys(outer.tags + tags)),
        conversation=outer.conversation if conversation is None else str(conversation),
    )
    with inside(with_scope(inner)):
        yield


def context(*, tags: Tags = (), conversation: str | int | None = None) -> AbstractContextManager[None]:
    """Tag every span that starts inside the block, whoever writes it. Nested blocks add their tags."""
    return _extended(as_tags(tags), conversation)
