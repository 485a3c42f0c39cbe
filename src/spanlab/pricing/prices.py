"""Choosing the price that applies to a call."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from types import MappingProxyType

from spanlab.model import ModelPrice, Usage
from spanlab.pricing.rates import Rates

type _RatesAt = Callable[[int, int], Rates | None]
_LONGEST_NAME = 300
_SNAPSHOT = re.compile(r"[-@]20[0-9]{2}-?[0-9]{2}-?[0-9]{2}$")


class Prices:
    """`custom` is keyed by a model's name, `provider:name`, or a pattern such as `llama3*`, in any letter case."""

    def __init__(self, custom: Mapping[str, ModelPrice] = MappingProxyType({})) -> None:
        self._custom = {name.lower(): Rates.of(price) for name, price in custom.items()}
        self._find = lru_cache(maxsize=4096)(self._look_up)

    def cost(
        self,
        usage: Usage,
        *,
        model: str | None,
        response_model: str | None = None,
        provider: str | None = None,
        endpoint: str | None = None,
        time_ns: int,
    ) -> float | None:
        """US dollars, or None when the usage or the price is unknown."""
        if not usage.known or (rates_at := self._find(model, response_model, provider, endpoint)) is None:
            return None
        rates = rates_at(time_ns, usage.input_tokens or 0)
        if rates is None:
            return None
        if usage.output_tokens is None and "embed" in (response_model or model or ""):
            usage = replace(usage, output_tokens=0)
        return rates.cost(usage)

    def _look_up(
        self, model: str | None, response_model: str | None, provider: str | None, endpoint: str | None
    ) -> _RatesAt | None:
        # The model that answered comes first: the one requested may be a router's alias or a deployment's name.
        names = [name for name in dict.fromkeys((response_model, model)) if name and len(name) <= _LONGEST_NAME]
        if (own := self._own(names, provider)) is not None:
            return lambda _time_ns, _input_tokens: own
        # A snapshot that is newer than the list is priced as its model.
        for name in dict.fromkeys([*names, *(_SNAPSHOT.sub("", name) for name in names)]):
            from spanlab.pricing.bundled import find_schedule

            if schedule := find_schedule(name, provider, endpoint and endpoint[:_LONGEST_NAME]):
                return schedule.rates
        return None

    def _own(self, names: list[str], provider: str | None) -> Rates | None:
        keys = [key.lower() for key in (*(f"{provider}:{name}" for name in names if provider), *names)]
        exact = (self._custom[key] for key in keys if key in self._custom)
        longest_first = sorted(self._custom, key=len, reverse=True)
        matched = (self._custom[pattern] for pattern in longest_first if any(fnmatchcase(k, pattern) for k in keys))
        return next(exact, None) or next(matched, None)
