"""Model calls that go round the OpenAI and Anthropic clients. A recording cannot answer them, but it can stop them.

They are known by their path and body where an HTTP library is about to send them, so other requests go on as usual.
"""

import functools
import inspect
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from wrapt import register_post_import_hook

from spanlab.sdk.clients.answers import Asked, answerers
from spanlab.sdk.clients.call import Harmlessly
from spanlab.sdk.clients.exchange import current
from spanlab.sdk.clients.patching import patch_method
from spanlab.wire import Request

type _Reader = Callable[..., tuple[str, object, object]]
"""From the arguments of a library's method to the HTTP method, the URL and the body."""

# Azure, Google and AWS name the model in the path.
_ALWAYS = re.compile(
    r"(/chat/completions|:(stream)?(generateContent|rawPredict)|:(embedContent|batchEmbedContents)"
    r"|/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream))/?$",
    re.IGNORECASE,
)
# Other services have such paths too, but their requests name no model.
_WITH_A_MODEL = re.compile(r"/(messages|responses|completions|interactions|chat|generate|embed|embeddings)/?$")


def _httpx(request: Any) -> tuple[str, object, object]:
    return request.method, request.url, getattr(request, "_content", None)


def _urllib(method: str, url: str, body: object = None, *_: object, **__: object) -> tuple[str, object, object]:
    return method, url, body


def _aiohttp(method: str, str_or_url: object, **options: object) -> tuple[str, object, object]:
    return method, str_or_url, options.get("json") or options.get("data")


_TRANSPORTS = ("HTTPTransport.handle_request", "AsyncHTTPTransport.handle_async_request")
_SENDERS: dict[str, tuple[_Reader, tuple[str, ...]]] = {
    "httpx": (_httpx, _TRANSPORTS),
    "httpx2": (_httpx, _TRANSPORTS),
    "urllib3": (_urllib, ("HTTPConnectionPool.urlopen",)),  # under requests and boto3
    "http.client": (_urllib, ("HTTPConnection.request",)),
    "aiohttp": (_aiohttp, ("ClientSession._request",)),
}


@functools.cache
def watch_http_libraries() -> None:
    """Puts the hooks in, now or when each library is imported. They do nothing while there is no answerer."""
    for library in _SENDERS:
        register_post_import_hook(_patch, library)


def _patch(library: ModuleType) -> None:
    read, methods = _SENDERS[library.__name__]
    with Harmlessly(f"watch {library.__name__} for model calls"):
        for owner, name in (method.split(".") for method in methods):
            patch_method(getattr(library, owner), name, functools.partial(_asking_first, read))


def _asking_first(read: _Reader, send: Callable[..., Any]) -> Callable[..., Any]:
    def send_sync(sender: Any, *args: Any, **kwargs: Any) -> Any:
        # Inside an exchange the answerer has been asked already.
        if answerers and current.get() is None:
            _ask(*read(*args, **kwargs))
        return send(sender, *args, **kwargs)

    async def send_async(sender: Any, *args: Any, **kwargs: Any) -> Any:
        return await send_sync(sender, *args, **kwargs)

    return send_async if inspect.iscoroutinefunction(send) else send_sync


def _ask(method: str, url: object, body: object) -> None:
    """The answerer raises if the call may not be sent."""
    path = urlsplit(str(url)).path
    if method.upper() == "POST" and (_ALWAYS.search(path) or (_WITH_A_MODEL.search(path) and _names_a_model(body))):
        for answerer in answerers[-1:]:
            answerer(Asked(None, path, Request()))


def _names_a_model(body: object) -> bool:
    if isinstance(body, bytes | bytearray):
        return b'"model"' in body
    return '"model"' in body if isinstance(body, str) else isinstance(body, dict) and "model" in body
