"""A price list as a table, CSV or JSON."""

from collections.abc import Sequence
from typing import TextIO

from spanlab.model import Json
from spanlab.pricing import ListedPrice
from spanlab.reports.tables import write_csv, write_json, write_table
from spanlab.reports.text import UNKNOWN, number

_RATES = ("input", "output", "cache_read", "cache_write")
_FIELDS = ("provider", "model", *_RATES, "context_window", "varies", "source")
_HEADINGS = ("Provider", "Model", "Input", "Output", "Cache read", "Cache write", "Context", "Source")


def write_prices(file: TextIO, prices: Sequence[ListedPrice], format: str) -> None:
    if format == "json":
        write_json(file, (dict(zip(_FIELDS, _values(price), strict=True)) for price in prices))
    elif format == "csv":
        write_csv(file, _FIELDS, map(_values, prices))
    elif prices:
        write_table(file, _HEADINGS, map(_cells, prices), measured=len(prices))


def _rates(price: ListedPrice) -> list[float | None]:
    return [getattr(price.rates, name, None) for name in _RATES]


def _values(price: ListedPrice) -> list[Json]:
    return [price.provider or None, price.model, *_rates(price), price.context_window, price.varies, price.source]


def _cells(price: ListedPrice) -> list[str]:
    rates = [UNKNOWN if rate is None else _dollars(rate) + "*" * price.varies for rate in _rates(price)]
    return [price.provider or UNKNOWN, price.model, *rates, number(price.context_window), price.source]


def _dollars(rate: float) -> str:
    """Cents always, and smaller digits where the rate has them."""
    shown = f"${rate:,.6f}"
    return shown[:-4] + shown[-4:].rstrip("0")
