"""Calls in the three formats that `wire` writes, to the address and with the headers of the provider's own client.

Posting the body as it is keeps a replay exact, and costs a fraction of the CPU of the clients' typed methods.
"""

import functools
import ssl
from dataclasses import dataclass
from typing import Any

import httpx2
from pydantic_ai.exceptions import ModelConnectionError, ModelHTTPError, ModelUnavailableError

from spanlab.model import ConfigError, Prompt
from spanlab.wire import PATHS, Api, Reply, dump_json, parse_json, read_reply, write_request

MAX_REPLY_BYTES = 64 * 2**20
_CONNECT_S = 10
_APIS: dict[str, Api] = {
    "OpenAIChatModel": "chat",
    "OpenRouterModel": "chat",
    "OllamaModel": "chat",
    "OpenAIResponsesModel": "responses",
    "AnthropicModel": "messages",
}
_PROVIDERS = frozenset({"openai", "openrouter", "ollama", "anthropic"})


@dataclass(frozen=True, slots=True, repr=False)
class Route:
    api: Api
    model: str
    url: httpx2.URL
    headers: httpx2.Headers

    @classmethod
    def of(cls, model: Any) -> Route | None:
        """None for a pydantic-ai model that has to make its own calls, such as one whose credentials expire."""
        api = _APIS.get(type(model).__name__)
        if api is None or model.system not in _PROVIDERS or not (client := model.client).api_key:
            return None
        base = httpx2.URL(str(client.base_url))
        if base.scheme not in ("http", "https") or not base.host:
            raise ConfigError(f"The base URL for {model.model_name} should start with http:// or https://.")
        url = base.copy_with(path=base.path.rstrip("/") + ("/v1" if api == "messages" else "") + PATHS[api])
        given = {**client.auth_headers, **client.default_headers, "Accept-Encoding": "gzip"}
        sent = {name: v.strip() for name, v in given.items() if isinstance(v, str) and "stainless" not in name.lower()}
        return cls(api, model.model_name, url, httpx2.Headers(sent))

    async def post(self, http: httpx2.AsyncClient, prompt: Prompt) -> Reply:
        """One try. Failures are raised as pydantic-ai's errors, so that both ways of calling are retried alike."""
        body = dump_json(write_request(self.api, self.model, prompt))
        limits = {"timeout": {"connect": _CONNECT_S}}
        request = httpx2.Request("POST", self.url, headers=self.headers, content=body, extensions=limits)
        try:
            response = await http.send(request, stream=True)
            sent = await self._read(response)
        except httpx2.RequestError as error:
            place = self.url.netloc.decode()
            raise ModelConnectionError(self.model, f"no answer from {place} ({type(error).__name__})") from error
        parsed = parse_json(sent)
        if not response.is_success:
            said = parsed if isinstance(parsed, dict) else sent[:4000].decode(errors="replace")
            raise ModelHTTPError(response.status_code, self.model, said, headers=response.headers)
        reply = read_reply(parsed)
        if reply.error:
            # OpenRouter reports a provider's failure inside a 200, with the real status as the code.
            code = reply.error_type or ""
            said = {"message": reply.error, "code": code}
            raise ModelHTTPError(int(code) if code.isdecimal() else 502, self.model, said, headers=response.headers)
        if not reply.messages and not reply.usage.known:
            start = sent[:100].decode(errors="replace")
            raise ModelUnavailableError(self.model, f"the answer is not a model's reply: {start}")
        return reply

    async def _read(self, response: httpx2.Response) -> bytes:
        received = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                received += chunk
                if len(received) > MAX_REPLY_BYTES:
                    raise ValueError(f"the reply is larger than {MAX_REPLY_BYTES >> 20} MB")
        finally:
            await response.aclose()
        return bytes(received)


def http_client() -> httpx2.AsyncClient:
    """It follows no redirect, so a key goes only where the user pointed it."""
    return httpx2.AsyncClient(verify=_certificates())


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
