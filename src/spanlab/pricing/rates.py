"""The arithmetic of a price."""

from dataclasses import dataclass
from typing import Literal

from spanlab.model import ModelPrice, Usage


@dataclass(frozen=True, slots=True)
class Rates:
    """US dollars for a million tokens. A kind of token with no rate of its own costs as plain input or output."""

    input: float
    output: float = 0.0
    cache_read: float | None = None
    cache_write: float | None = None
    reasoning: float | None = None
    request: float = 0.0
    """Dollars for each call, on top of its tokens."""

    @staticmethod
    def of(price: ModelPrice) -> Rates:
        return Rates(price.input, price.output, price.cache_read, price.cache_write)

    def cost(self, usage: Usage) -> float | None:
        """None when a count that the price depends on is unknown."""
        if (usage.input_tokens is None and self.input) or (usage.output_tokens is None and self.output):
            return None
        plain, written, total = usage.input_tokens or 0, usage.output_tokens or 0, 0.0
        if usage.cache_read_tokens and self.cache_read is not None:
            total += usage.cache_read_tokens * self.cache_read
            plain -= usage.cache_read_tokens
        if usage.cache_write_tokens and self.cache_write is not None:
            total += usage.cache_write_tokens * self.cache_write
            plain -= usage.cache_write_tokens
        if usage.reasoning_tokens and self.reasoning is not None:
            total += usage.reasoning_tokens * self.reasoning
            written -= usage.reasoning_tokens
        total += max(plain, 0) * self.input + max(written, 0) * self.output
        return round(total / 1e6 + self.request, 12)


@dataclass(frozen=True, slots=True)
class ListedPrice:
    """A row of a price list. `rates` is None for a model that is not priced by the token."""

    provider: str
    model: str
    rates: Rates | None
    source: Literal["configuration", "bundled", "live"]
    context_window: int | None = None
    varies: bool = False
    """The rates change with the length of the input or the time of day."""
