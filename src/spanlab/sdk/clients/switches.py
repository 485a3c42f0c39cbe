"""Turns tracing of the model clients on and off: for all of them, or for one."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from opentelemetry.trace import TracerProvider
from wrapt import register_post_import_hook

from spanlab.model import UsageError
from spanlab.sdk.clients import patching, stock
from spanlab.sdk.clients.answers import Answerer, answerers
from spanlab.sdk.clients.call import Harmlessly
from spanlab.sdk.clients.others import watch_http_libraries


@dataclass(slots=True)
class _Stock:
    provider: TracerProvider | None = None
    ours: bool = False
    """Whether spanlab turned the instrumentor on, and so may turn it off."""


_stock = _Stock()


def instrument_clients(tracer_provider: TracerProvider | None = None) -> None:
    """Traces every OpenAI and Anthropic client, existing or not. Neither package is imported for it."""
    patching.scope.every_client, _stock.provider = True, tracer_provider
    enable_clients()
    if "openai" in sys.modules:
        _follow_with_stock()
    else:
        for module in ("openai", stock.PACKAGE):
            register_post_import_hook(_follow_with_stock, module)


def uninstrument_clients() -> None:
    """Undoes `instrument_clients`. Clients that were given to `wrap` are still traced."""
    patching.scope.every_client = False
    if _stock.ours:
        _stock.ours = False
        stock.turn_off_stock()


@functools.cache
def enable_clients() -> None:
    """Puts the hooks in both client packages, now or when they are imported. By themselves they trace nothing."""
    for package in ("openai", "anthropic"):
        register_post_import_hook(patching.patch_package, package)


def wrap[Client](client: Client) -> Client:
    """Traces this OpenAI client, sync or async, and the copies that `with_options()` makes of it. Returns it."""
    return _wrap(client, "openai", "wrap() takes an OpenAI client; for an Anthropic one use wrap_anthropic()")


def wrap_anthropic[Client](client: Client) -> Client:
    """Traces this Anthropic client, sync or async, and the copies that `with_options()` makes of it. Returns it."""
    return _wrap(client, "anthropic", "wrap_anthropic() takes an Anthropic client; for an OpenAI one use wrap()")


@contextmanager
def answering(answer: Answerer) -> Iterator[None]:
    """Puts every POST of every model client to `answer` first, on all threads. What it raises reaches the caller.

    A model call that any other client makes is put to it with no `api`, and can only be stopped.
    """
    enable_clients()
    watch_http_libraries()
    answerers.append(answer)
    try:
        yield
    finally:
        answerers.remove(answer)


def _follow_with_stock(_module: object = None) -> None:
    if patching.scope.every_client:
        with Harmlessly("turn on opentelemetry-instrumentation-openai"):
            _stock.ours |= stock.turn_on_stock(_stock.provider)


def _wrap[Client](client: Client, package: str, advice: str) -> Client:
    base = getattr(sys.modules.get(f"{package}._base_client"), "BaseClient", ())
    if not isinstance(client, base):
        raise UsageError(f"{advice}. It was given {type(client).__name__}.")
    from spanlab.sdk.setup import ensure_store  # which imports this package

    ensure_store()
    enable_clients()
    setattr(client, patching.WRAPPED, True)
    for name in ("copy", "with_options"):
        patching.patch_method(type(client), name, _handing_on)
    return client


def _handing_on(copy: Callable[..., Any]) -> Callable[..., Any]:
    def copy_wrapped(client: Any, *args: Any, **kwargs: Any) -> Any:
        made = copy(client, *args, **kwargs)
        if patching.WRAPPED in vars(client):
            setattr(made, patching.WRAPPED, True)
        return made

    return copy_wrapped
