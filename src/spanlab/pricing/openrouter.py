"""OpenRouter's live price list. It is fetched only when the user asks, and kept for an hour."""

import math
import os
import time
from pathlib import Path

import orjson

from spanlab.files import replacing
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
        return (_prices(_page(cache.read_bytes())[0]) or None) if fresh else None
    except OSError:
        return None


def fetch_list() -> tuple[list[ListedPrice], bytes]:
    """The prices, and every page of them as one body. Raises SpanlabError with the reason when there are none."""
    import httpx2

    models: list[dict[str, Json]] = []
    received, deadline = 0, time.monotonic() + TIMEOUT_SECONDS
    query: str | None = ""
    url = (os.environ.get("OPENROUTER_BASE_URL") or _BASE_URL).rstrip("/") + "/models"
    try:
        while query is not None:
            body = bytearray()
            with httpx2.stream("GET", url + query, timeout=TIMEOUT_SECONDS) as response:
                if response.status_code != 200:
                    raise SpanlabError(f"it answered {response.status_code}")
                for chunk in response.iter_bytes():
                    body += chunk
                    if (received := received + len(chunk)) > MAX_BYTES:
                        raise SpanlabError(f"its answer is over {MAX_BYTES // 2**20} MB")
                    if time.monotonic() > deadline:
                        raise SpanlabError(f"its answer took over {TIMEOUT_SECONDS} seconds")
            listed, query = _page(bytes(body))
            if not listed:
                raise SpanlabError("its answer is not a list of models")
            models += listed
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise SpanlabError(str(error) or type(error).__name__) from error
    return _prices(models), orjson.dumps({"data": models})


def save_list(cache: Path, body: bytes) -> None:
    cache.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(cache) as file:
        file.write(body.decode())


def _page(body: bytes) -> tuple[list[dict[str, Json]], str | None]:
    """The models, and the query for the next page. Only the query is followed, so the host is always the user's."""
    try:
        page = orjson.loads(body)
        models = [model for model in page["data"] if isinstance(model, dict) and isinstance(model.get("id"), str)]
    except orjson.JSONDecodeError, KeyError, TypeError:
        return [], None
    match page:
        case {"links": {"next": str(link)}} if "?" in link:
            return models, link[link.index("?") :]
    return models, None


def _prices(models: list[dict[str, Json]]) -> list[ListedPrice]:
    return [
        ListedPrice(
            "openrouter",
            model["id"],
            _rates(model["pricing"]) if isinstance(model.get("pricing"), dict) else None,
            "live",
            model["context_length"] if type(model.get("context_length")) is int else None,
        )
        for model in models
    ]


def _rates(pricing: dict[str, Json]) -> Rates | None:
    def rate(name: str, tokens: float = 1e6) -> float | None:
        """Prices are strings of dollars for one token. A router, whose price depends on its choice, has -1."""
        try:
            dollars = float(pricing[name])
        except KeyError, TypeError, ValueError:
            return None
        return round(dollars * tokens, 9) if 0 <= dollars * tokens < math.inf else None

    sent, written = rate("prompt"), rate("completion")
    if sent is None or written is None:
        return None
    cached = rate("input_cache_read"), rate("input_cache_write")
    return Rates(sent, written, *cached, rate("internal_reasoning") or None, rate("request", 1) or 0.0)
