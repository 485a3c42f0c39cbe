"""The prices that come with genai-prices. Its data decides; the sums are ours, because its own take 95 us a call."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices, TimeOfDateConstraint

from spanlab.pricing.rates import ListedPrice, Rates

# The GenAI conventions' and frameworks' names for a provider, where genai-prices has another.
_ALIASES = {
    "aws.bedrock": "aws",
    "amazon-bedrock": "aws",
    "amazon_bedrock": "aws",
    "azure.ai.openai": "azure",
    "azure.ai.inference": "azure",
    "az.ai.openai": "azure",
    "az.ai.inference": "azure",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gcp.vertex_ai": "google",
    "google_genai": "google",
    "mistral_ai": "mistral",
    "mistralai": "mistral",
    "together_ai": "together",
    "x_ai": "x-ai",
    "xai": "x-ai",
}
_SELF_HOSTED = re.compile(r"ollama|vllm|llama[-._]?cpp|lm[-_]?studio|sglang")
# Nobody else can run these, so an unknown host that answers for one is a proxy and the maker's price applies.
_CLOSED_WEIGHTS = re.compile(r"(.*/)?(gpt-(?!oss)|chatgpt|o\d|text-embedding-(3|ada)|claude|gemini|grok)")
# An OpenAI or Anthropic client names itself as the provider, whatever it is pointed at.
_CLIENTS = ("openai", "anthropic")


class Schedule:
    """One model's rates, by the time of the call and the length of its input."""

    def __init__(self, model: ModelInfo) -> None:
        self._model = model
        self._fixed = _tiers(model.prices) if isinstance(model.prices, ModelPrice) else None
        self._by_minute = lru_cache(maxsize=256)(self._at_minute)

    def _at_minute(self, minute: int) -> tuple[list[int], list[Rates | None]]:
        return _tiers(self._model.get_prices(datetime.fromtimestamp(minute * 60, UTC)))

    def rates(self, time_ns: int, input_tokens: int) -> Rates | None:
        starts, rates = self._fixed or self._by_minute(time_ns // 60_000_000_000)
        return rates[bisect_left(starts, input_tokens)]


def _tiers(price: ModelPrice) -> tuple[list[int], list[Rates | None]]:
    """The input lengths past which the rates change, and the rates up to and after each."""
    given = {key: value for key, value in vars(price).items() if value is not None}
    starts = sorted({tier.start for value in given.values() if isinstance(value, TieredPrices) for tier in value.tiers})
    return starts, [_rates(given, length) for length in (0, *(start + 1 for start in starts))]


def _rates(given: dict[str, Any], length: int) -> Rates | None:
    def rate(key: str) -> float | None:
        value = given.get(key)
        if isinstance(value, TieredPrices):
            value = next((tier.price for tier in reversed(value.tiers) if length > tier.start), value.base)
        return None if value is None else float(value)

    if given and not given.keys() & {"input_mtok", "output_mtok"}:
        return None
    return Rates(
        input=rate("input_mtok") or 0.0,
        output=rate("output_mtok") or 0.0,
        cache_read=rate("cache_read_mtok"),
        cache_write=rate("cache_write_mtok"),
        reasoning=rate("output_reasoning_mtok"),
        request=(rate("requests_kcount") or 0.0) / 1000,
    )


def _named(name: str | None) -> Provider | None:
    name = (name or "").lower()
    return find_provider_by_id(get_snapshot().providers, _ALIASES.get(name, name)) if name else None


def _at(endpoint: str) -> Provider | None:
    url = endpoint if "://" in endpoint else f"https://{endpoint}/"
    return next((provider for provider in get_snapshot().providers if re.match(provider.api_pattern, url)), None)


def _sellers(name: str, provider: str | None, endpoint: str | None) -> Iterator[tuple[Provider | None, str]]:
    """Who may have sold this call, likeliest first, with the model's name in their list."""
    prefix, _, rest = name.partition("/")
    seller, named = _at(endpoint) if endpoint else None, _named(provider)
    if seller is None and named is not None and named.id not in _CLIENTS:
        seller = named
    if seller is not None:
        yield from ((seller, name), (seller, rest))
    elif not _SELF_HOSTED.search(f"{provider} {prefix}".lower()) and (not endpoint or _CLOSED_WEIGHTS.match(name)):
        yield named, name
        if rest:
            yield from ((_named(prefix), rest), (_named("openrouter"), name))
        makers = (each for each in get_snapshot().providers if each.model_match and each.model_match.is_match(name))
        yield next(makers, _named("openai") if _CLOSED_WEIGHTS.match(name) else None), name


def find_schedule(name: str, provider: str | None, endpoint: str | None) -> Schedule | None:
    for seller, listed in _sellers(name.lower(), provider, endpoint):
        if seller and listed and (model := seller.find_model(listed, all_providers=get_snapshot().providers)):
            return Schedule(model)
    return None


def bundled_prices(now: datetime) -> Iterator[ListedPrice]:
    for provider in get_snapshot().providers:
        for model in provider.models:
            starts, rates = _tiers(model.get_prices(now))
            by_hour = isinstance(model.prices, list) and any(
                isinstance(price.constraint, TimeOfDateConstraint) for price in model.prices
            )
            yield ListedPrice(provider.id, model.id, rates[0], "bundled", model.context_window, bool(starts) or by_hour)
