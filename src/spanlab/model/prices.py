"""A price that the user sets for a model."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ModelPrice:
    """US dollars for a million tokens. Cached tokens cost the same as other input unless they have a price here."""

    input: float
    output: float = 0.0
    cache_read: float | None = None
    cache_write: float | None = None
