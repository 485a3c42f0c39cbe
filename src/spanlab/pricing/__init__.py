"""What a model call costs: the user's own prices, then the bundled ones."""

from spanlab.pricing.prices import Prices
from spanlab.pricing.rates import ListedPrice, Rates

__all__ = ["ListedPrice", "Prices", "Rates"]
