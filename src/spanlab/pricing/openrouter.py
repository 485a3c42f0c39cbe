"""OpenRouter's live price list. It is fetched only when the user asks, and kept for an hour."""

import math
import os
import time
from pathlib import Path

import orjson

from spanlab.model import Json, SpanlabError
from spanlab.pricing.rates import ListedPrice, Rates

FRESH_SECONDS = 3600
MAX_BYTES = 32 * 2**20
TIMEOUT_SECONDS = 15
_BASE_URL = "https://openrouter.ai/api/v1"


def cached_list(cache: Path) -> list[ListedPrice] | None:
    """The list that was fetched within the last hour, if there is one."""
    try:
        fresh = abs(time.time() - cache.stat().st_mtime) < FRESH_SECONDS
        return (_read(cache.read_bytes()) or None) if fresh else None
    except OSError:
        return None


def fetch_list() -> tuple[list[ListedPrice], bytes]:
    """The prices and the body that held them. Raises SpanlabError with the reason when there are none."""
    import httpx2

    url = (os.environ.get("OPENROUTER_BASE_URL") or _BASE_URL).rstrip("/") + "/models"
    body, deadline = bytearray(), time.monotonic() + TIMEOUT_SECONDS
    try:
        with httpx2.stream("GET", url, timeout=TIMEOUT_SECONDS) as response:
            if response.status_code != 200:
                raise SpanlabError(f"it answered {response.status_code}")
            for chunk in response.iter_bytes():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise SpanlabError(f"its answer is over {MAX_BYTES // 2**20} MB")
                if time.monotonic() > deadline:
                    raise SpanlabError(f"its answer took over {TIMEOUT_SECONDS} seconds")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise SpanlabError(str(error) or type(error).__name__) from error
    if not (prices := _read(bytes(body))):
        raise SpanlabError("its answer is not a list of models")
    return prices, bytes(body)


def save_list(cache: Path, body: bytes) -> None:
    cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = cache.with_name(f"{cache.name}.{os.getpid()}")
    partial.write_bytes(body)
    partial.replace(cache)


def _read(body: bytes) -> list[ListedPrice]:
    try:
        models = [model for model in orjson.loads(body)["data"] if isinstance(model, dict)]
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return []
    return [
        ListedPrice(
            "openrouter",
            model["id"],
            _rates(model["pricing"]) if isinstance(model.get("pricing"), dict) else None,
            "live",
            model["context_length"] if type(model.get("context_length")) is int else None,
        )
        for model in models
        if isinstance(model.get("id"), str)
    ]


def _rates(pricing: dict[str, Json]) -> Rates | None:
    def rate(name: str, tokens: float = 1e6) -> float | None:
        """Prices are strings of dollars for one token. A router, whose price depends on its choice, has -1."""
        try:
            dollars = float(pricing[name])
        except (KeyError, TypeError, ValueError):
            return None
        return round(dollars * tokens, 9) if 0 <= dollars * tokens < math.inf else None

    sent, written = rate("prompt"), rate("completion")
    if sent is None or written is None:
        return None
    cached = rate("input_cache_read"), rate("input_cache_write")
    return Rates(sent, written, *cached, rate("internal_reasoning") or None, rate("request", 1) or 0.0)
