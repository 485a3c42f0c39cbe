"""The price list that a user can look through."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from spanlab.model import ModelPrice, SpanlabError
from spanlab.pricing.bundled import bundled_prices
from spanlab.pricing.openrouter import cached_list, fetch_list, save_list
from spanlab.pricing.rates import ListedPrice, Rates


def list_prices(
    custom: Mapping[str, ModelPrice],
    cache: Path,
    *,
    search: str = "",
    refresh: bool = False,
    tell: Callable[[str], None] = lambda _: None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[ListedPrice]:
    """The user's own prices, then every provider's, keeping those whose names hold all the words of `search`.

    OpenRouter's part is its live list while `cache` is fresh. Only `refresh` uses the network.
    """
    live = cached_list(cache)
    if refresh:
        if live:
            tell("Using OpenRouter's list as fetched within the last hour.")
        else:
            live = _refreshed(cache, tell, warn)
    own = [ListedPrice("", name, Rates.of(price), "configuration") for name, price in custom.items()]
    bundled = [row for row in bundled_prices(datetime.now(UTC)) if not (live and row.provider == "openrouter")]
    words = search.lower().split()
    rows = own + sorted(bundled + (live or []), key=lambda row: (row.provider, row.model))
    return [row for row in rows if all(word in f"{row.provider}:{row.model}".lower() for word in words)]


def _refreshed(cache: Path, tell: Callable[[str], None], warn: Callable[[str], None]) -> list[ListedPrice] | None:
    try:
        live, body = fetch_list()
    except SpanlabError as error:
        warn(f"Cannot fetch OpenRouter's list ({error}). Showing the bundled prices.")
        return None
    try:
        save_list(cache, body)
    except OSError as error:
        warn(f"Fetched OpenRouter's list, but cannot keep it in {cache.parent}: {error.strerror}.")
    else:
        tell(f"Fetched {len(live):,} prices from OpenRouter.")
    return live
