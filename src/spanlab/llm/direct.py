"""Calls in the three formats that `wire` writes, through the provider's own client.

Posting the body as it is keeps a replay exact, and costs a fraction of the CPU of the clients' typed methods.
"""

import asyncio
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from pydantic_ai.exceptions import ModelConnectionError, ModelHTTPError, ModelUnavailableError
from pydantic_ai.models import Model as PydanticModel

from spanlab.model import Prompt
from spanlab.wire import PATHS, Api, Reply, parse_json, read_reply, write_request

T = TypeVar("T")

_APIS: dict[str, Api] = {
    "OpenAIChatModel": "chat",
    "OpenRouterModel": "chat",
    "OllamaModel": "chat",
    "OpenAIResponsesModel": "responses",
    "AnthropicModel": "messages",
}
_PROVIDERS = frozenset({"openai", "openrouter", "ollama", "anthropic"})


def direct_api(model: PydanticModel) -> Api | None:
    return _APIS.get(type(model).__name__) if model.system in _PROVIDERS else None


async def post(model: Any, api: Api, prompt: Prompt, timeout: float) -> Reply:
    """One try. Failures are raised as pydantic-ai's errors, so that both ways of calling are retried alike."""
    name = model.model_name
    path = f"/v1{PATHS[api]}" if api == "messages" else PATHS[api]
    body = write_request(api, name, prompt)
    try:
        sent = await model.client.post(path, body=body, cast_to=bytes, options={"max_retries": 0, "timeout": timeout})
    except Exception as error:
        # Both clients have errors of these shapes, and anthropic may not be installed.
        if (response := getattr(error, "response", None)) is not None:
            raise ModelHTTPError(response.status_code, name, getattr(error, "body", None), headers=response.headers)  # noqa: B904
        if type(error).__name__ == "APITimeoutError":
            raise TimeoutError from error
        if hasattr(error, "request"):
            raise ModelConnectionError(name, f"cannot reach {model.client.base_url.netloc.decode()}") from error
        raise
    reply = read_reply(parse_json(sent))
    if reply.error:
        # OpenRouter reports a provider's failure inside a 200, with the real status as the code.
        code = reply.error_type or ""
        raise ModelHTTPError(int(code) if code.isdecimal() else 502, name, reply.error)
    if not reply.messages and not reply.usage.known:
        raise ModelUnavailableError(name, f"the answer is not a model's reply: {sent[:100].decode(errors='replace')}")
    return reply


def on_client_loop(work: Coroutine[Any, Any, T]) -> "asyncio.Future[T]":
    """A client's connections belong to one event loop, and callers' loops come and go or block. So it has its own."""
    return asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _client_loop(os.getpid())))


_starting = threading.Lock()


def _client_loop(process: int) -> asyncio.AbstractEventLoop:
    with _starting:
        return _started_loop(process)


@functools.cache
def _started_loop(_process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="spanlab-model-calls", daemon=True).start()
    return loop
