"""The two hooks: a model client's `request`, which is one call, and its HTTP client's `send`, which is one attempt.

Listening at `send` sees the request as it goes out, so the caller's arguments are never read, copied or changed.
"""

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, get_current, get_value

from spanlab.sdk.clients.answers import answerers
from spanlab.sdk.clients.call import Harmlessly
from spanlab.sdk.clients.exchange import Exchange, current
from spanlab.sdk.clients.stock import stock_is_on
from spanlab.sdk.observer import OBSERVER
from spanlab.sdk.provider import current_provider, other_processors
from spanlab.sdk.scope import current_scope
from spanlab.wire import api_of

WRAPPED = "_spanlab_wrapped"
"""Set on a client that was given to `wrap`."""
_HOOK = "_spanlab_hook"


@dataclass(slots=True)
class Scope:
    every_client: bool = False


scope = Scope()
_patching = threading.Lock()


def patch_package(package: ModuleType) -> None:
    with Harmlessly(f"trace the {package.__name__} package"):
        base = sys.modules[f"{package.__name__}._base_client"]
        for cls in (base.SyncAPIClient, base.AsyncAPIClient):
            patch_method(cls, "request", functools.partial(_around_request, package))
        start = getattr(base, "start_api_call_span", None)
        if start is not None and not hasattr(start, _HOOK):
            vars(base)["start_api_call_span"] = _around_native_span(start)


def patch_method(cls: type, name: str, make: Callable[[Any], Any]) -> None:
    """Replaces a method, once, on the class that defines it."""
    with _patching:
        owner = next((base for base in cls.__mro__ if name in vars(base)), None)
        if owner is None or getattr(original := vars(owner)[name], _HOOK, False):
            return
        hook = functools.wraps(original)(make(original))
        # openai gives up part of its retry handling under a `send` that says it is a wrapper, in case the wrapper
        # needs the body to have been read. Ours does not.
        if name == "send":
            del hook.__wrapped__
        setattr(hook, _HOOK, True)
        setattr(owner, name, hook)


def _begin(package: ModuleType, client: Any, options: Any) -> Exchange | None:
    traced = scope.every_client or WRAPPED in vars(client) or bool(current_scope().sinks or OBSERVER.catch_all)
    if not (traced or answerers):
        return None
    with Harmlessly("trace a model call"):
        if options.method.lower() != "post":
            return None
        api = api_of(options.url.partition("?")[0])
        traced = traced and api is not None and not (api == "embeddings" and stock_is_on())
        traced = traced and not get_value(_SUPPRESS_INSTRUMENTATION_KEY)
        if traced or answerers:
            http_class = type(client._client)
            if not getattr(http_class.send, _HOOK, False):
                patch_method(http_class, "send", _around_send)
            return Exchange(package, client._client, api, options, traced=traced)
    return None


def _around_request(package: ModuleType, request: Callable[..., Any]) -> Callable[..., Any]:
    def request_sync(client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if (exchange := _begin(package, client, options)) is None:
            return request(client, cast_to, options, *args, **kwargs)
        with exchange:
            return request(client, cast_to, options, *args, **kwargs)

    async def request_async(client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if (exchange := _begin(package, client, options)) is None:
            return await request(client, cast_to, options, *args, **kwargs)
        with exchange:
            return await request(client, cast_to, options, *args, **kwargs)

    return request_async if inspect.iscoroutinefunction(request) else request_sync


def _around_send(send: Callable[..., Any]) -> Callable[..., Any]:
    def send_sync(http_client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        exchange = current.get()
        if exchange is None or not exchange.owns(http_client, request):
            return send(http_client, request, *args, **kwargs)
        try:
            if (response := exchange.sending(request)) is None:
                response = send(http_client, request, *args, **kwargs)
        except BaseException as error:
            exchange.sent(None, error)
            raise
        exchange.sent(response)
        return response

    async def send_async(http_client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        exchange = current.get()
        if exchange is None or not exchange.owns(http_client, request):
            return await send(http_client, request, *args, **kwargs)
        try:
            if (response := exchange.sending(request)) is None:
                response = await send(http_client, request, *args, **kwargs)
        except BaseException as error:
            exchange.sent(None, error)
            raise
        exchange.sent(response)
        return response

    return send_async if inspect.iscoroutinefunction(send) else send_sync


def _around_native_span(start: Callable[..., Any]) -> Callable[..., Any]:
    """Anthropic's client writes a span of its own, without content, whenever a provider is set."""

    def start_if_wanted(tracer: Any, *args: Any, **kwargs: Any) -> Any:
        exchange = current.get()
        if exchange is not None and exchange.traced:
            provider = current_provider()
            processor = getattr(getattr(tracer, "_tracer", tracer), "span_processor", None)
            if processor is None or processor is not getattr(provider, "_active_span_processor", None):
                # That span goes elsewhere, so as a parent it would seem to have been lost.
                exchange.parent = get_current()
            elif other_processors(provider) == []:
                # Only spanlab would receive it, and it would add a `traceparent` header to the request.
                return None
        return start(tracer, *args, **kwargs)

    setattr(start_if_wanted, _HOOK, True)
    return start_if_wanted
