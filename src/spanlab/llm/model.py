"""A model that can be called: the one request function, with its limits and retries."""

import asyncio
import functools
import os
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.models import Model as PydanticModel

from spanlab.config import load_config
from spanlab.llm import adapter, direct
from spanlab.llm.endpoint import key_of, model_named
from spanlab.llm.errors import ModelError, describe, is_transient, retry_after, status_of, stops_the_run
from spanlab.llm.names import qualified
from spanlab.llm.parameters import refused_by, translate
from spanlab.model import ConfigError, Json, Prompt, Usage
from spanlab.pricing import Prices
from spanlab.redaction import Redactor
from spanlab.wire import Reply, without_credentials

type AnyModel = str | PydanticModel

CONCURRENCY = 8
TIMEOUT_S = 120.0
_LONGEST_WAIT_S = 120
_TRIES, _TRIES_WHEN_LIMITED, _TRIES_AFTER_TIMEOUT = 4, 8, 2
_FAILURES_UNTIL_DOWN = 5
_ANTHROPIC_MAX_TOKENS = 4096
_MAKERS = (".api.openai.com", ".openai.azure.com", ".api.anthropic.com")
"""Hosts that refuse a parameter which the model does not take, where routers and local servers ignore it."""


@dataclass(frozen=True, slots=True)
class _Lane:
    """What one event loop uses to call a model. Neither part may be shared with another loop."""

    slots: asyncio.Semaphore
    idle: list[httpx2.AsyncClient]
    """One connection each, because a pool looks over all of its connections at every request."""


class Model:
    """Get one with `Model.of`, so that callers of one model share its connections and its limit."""

    def __init__(self, model: AnyModel, concurrency: int) -> None:
        self._model = model_named(model) if isinstance(model, str) else model
        self._route = direct.Route.of(self._model) if isinstance(model, str) else None
        self.api = self._route.api if self._route else None
        """The wire format of its requests, or None when pydantic-ai writes them."""
        self.name, self.provider = self._model.model_name, self._model.system
        base = urlsplit(self._model.base_url or "")
        self.host, self.port = base.hostname, base.port
        self._at_its_maker = f".{self.host}".endswith(_MAKERS)
        settings = sorted((self._model.settings or {}).items())
        self.address = f"{self._model.base_url} {self.api} {self.name} {settings}" if self.host else None
        """All that decides which model answers, and how. None for a model that runs in this process."""
        self._concurrency = concurrency
        self._lanes: dict[asyncio.AbstractEventLoop, _Lane] = {}
        self._resume_at = 0.0
        self._failures_in_a_row = 0
        self._refusal: ConfigError | None = None

    @classmethod
    def of(cls, model: AnyModel, concurrency: int | None = None) -> Model:
        """Raises ConfigError for an unknown provider or a missing key. Sends nothing."""
        concurrency = concurrency or load_config().concurrency or CONCURRENCY
        if not isinstance(model, str):
            return cls(model, concurrency)
        settings = tuple((name, os.environ[name]) for name in os.environ if name.endswith(("_KEY", "_URL", "_TOKEN")))
        return _shared(qualified(model.strip()), concurrency, settings)

    def translate(self, parameters: Mapping[str, Json], source: str | None = None) -> tuple[dict[str, Json], list[str]]:
        """Parameters from any API as this model takes them, and the names of those that it does not take."""
        kept, dropped = translate(parameters, source, self.api)
        refused = refused_by(self._model.profile, kept) if self.api and self._at_its_maker else []
        return {name: value for name, value in kept.items() if name not in refused}, dropped + refused

    async def request(self, prompt: Prompt, *, timeout: float = TIMEOUT_S) -> Reply:
        """Raises ModelError when this call failed, and ConfigError when every call would."""
        parameters = dict(prompt.parameters)
        if self.api == "messages":
            parameters.setdefault("max_tokens", _ANTHROPIC_MAX_TOKENS)
        elif self.api and self._at_its_maker and "max_tokens" in parameters:
            # OpenAI's reasoning models refuse the older name, which is the only one that many other servers read.
            parameters["max_completion_tokens"] = parameters.pop("max_tokens")
        return await self._retrying(replace(prompt, parameters=parameters), timeout)

    def cost(self, usage: Usage, prices: Prices, response_model: str | None = None) -> float | None:
        return prices.cost(
            usage,
            model=self.name,
            response_model=response_model,
            provider=self.provider,
            endpoint=self.host,
            time_ns=time.time_ns(),
        )

    async def _retrying(self, prompt: Prompt, timeout: float) -> Reply:
        lane, earlier_refusal, tries = self._lane(), self._refusal, 0
        # A call keeps its slot while it backs off, so a struggling provider gets fewer requests, not new ones.
        async with lane.slots:
            while True:
                while (wait := self._resume_at - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                if self._refusal and self._refusal is not earlier_refusal:
                    raise self._refusal
                tries += 1
                try:
                    reply = await self._send(lane, prompt, timeout)
                except Exception as error:
                    await asyncio.sleep(self._delay_or_raise(error, tries))
                else:
                    self._failures_in_a_row = 0
                    return reply

    def _lane(self) -> _Lane:
        if (lane := self._lanes.get(loop := asyncio.get_running_loop())) is None:
            lane = _Lane(asyncio.Semaphore(self._concurrency), [])
            self._lanes = {other: kept for other, kept in self._lanes.items() if not other.is_closed()} | {loop: lane}
        return lane

    async def _send(self, lane: _Lane, prompt: Prompt, timeout: float) -> Reply:
        async with asyncio.timeout(timeout):
            if self._route is None:
                return await adapter.ask(self._model, prompt)
            http = lane.idle.pop() if lane.idle else direct.http_client()
            try:
                return await self._route.post(http, prompt)
            finally:
                lane.idle.append(http)

    def _delay_or_raise(self, error: Exception, tries: int) -> float:
        if stops_the_run(error):
            self._refusal = ConfigError(self._refused(error))
            raise self._refusal from None
        asked = retry_after(error)
        allowed = _TRIES_WHEN_LIMITED if status_of(error) == 429 and asked is not None else _TRIES
        if isinstance(error, TimeoutError):
            allowed = _TRIES_AFTER_TIMEOUT
        if self._failures_in_a_row >= _FAILURES_UNTIL_DOWN and asked is None:
            # The provider is down. One try each ends the run quickly, and still notices when it is back.
            allowed = 1
        if not is_transient(error) or tries >= allowed or (asked or 0) > _LONGEST_WAIT_S:
            self._failures_in_a_row += is_transient(error)
            later = f" (it asks for a wait of {asked:.0f} s)" if asked and asked > _LONGEST_WAIT_S else ""
            raise ModelError(f"{self.name} failed: {self._without_key(describe(error))}{later}") from None
        if asked is None:
            return 0.25 * 2.0**tries * random.uniform(0.75, 1.25)
        # The limit is the account's, so every call waits.
        self._resume_at = max(self._resume_at, time.monotonic() + asked)
        return 0

    def _refused(self, error: Exception) -> str:
        where = self.host or self.provider
        if status_of(error) == 401:
            # The provider's own message quotes the key.
            variable = f"{self.provider.upper().replace('-', '_')}_API_KEY"
            return f"{where} refused the API key for {self.name} (HTTP 401). Check {variable}."
        advice = "the model's name and the base URL" if status_of(error) == 404 else "the API key and its account"
        return f"{where} refused to run {self.name} ({self._without_key(describe(error))}). Check {advice}."

    def _without_key(self, text: str) -> str:
        return Redactor().text(without_credentials(text, {"api-key": key_of(self._model) or ""}))


@functools.lru_cache(maxsize=64)
def _shared(name: str, concurrency: int, _environment: object) -> Model:
    return Model(name, concurrency)
