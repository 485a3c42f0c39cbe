"""Reads a reply's `usage` object."""

from collections.abc import Mapping

from spanlab.model import NO_USAGE, Json, Usage
from spanlab.wire.shapes import first_of, object_of, objects_of

_LARGEST = 2**53
_ANTHROPIC_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def read_usage(value: Json) -> Usage:
    """Token counts from any of the formats, with cached tokens included in the input."""
    usage = object_of(value)
    if not usage:
        return NO_USAGE
    if "iterations" in usage:
        usage = _with_compactions(usage)
    sent = _count(first_of(usage, "prompt_tokens", "input_tokens"))
    sent_details = object_of(first_of(usage, "prompt_tokens_details", "input_tokens_details"))
    written_details = object_of(first_of(usage, "completion_tokens_details", "output_tokens_details"))
    read, stored = _count(usage.get("cache_read_input_tokens")), _count(usage.get("cache_creation_input_tokens"))
    if sent is not None and "prompt_tokens" not in usage and not sent_details:
        # Anthropic's input_tokens leaves out what was read from the cache and written to it.
        sent += (read or 0) + (stored or 0)
    if read is None:
        read = _count(sent_details.get("cached_tokens", usage.get("prompt_cache_hit_tokens")))
    if stored is None:
        stored = _count(sent_details.get("cache_write_tokens"))
    written = _count(first_of(usage, "completion_tokens", "output_tokens"))
    return Usage(sent, written, read, stored, _count(first_of(written_details, "reasoning_tokens", "thinking_tokens")))


def read_cost(value: Json) -> float | None:
    """The cost in dollars that OpenRouter puts in `usage`."""
    usage = object_of(value)
    cost = _dollars(usage.get("cost"))
    if cost is not None and usage.get("is_byok") is True:
        # With the user's own provider key, `cost` is only OpenRouter's fee.
        cost += _dollars(object_of(usage.get("cost_details")).get("upstream_inference_cost")) or 0.0
    return cost


def _with_compactions(usage: Mapping[str, Json]) -> Mapping[str, Json]:
    """Anthropic's totals leave out the tokens that it spent on summarising a long context."""
    spent = [usage, *(one for one in objects_of(usage["iterations"]) if one.get("type") == "compaction")]
    known = (name for name in _ANTHROPIC_COUNTS if _count(usage.get(name)) is not None)
    return {**usage, **{name: sum(_count(one.get(name)) or 0 for one in spent) for name in known}}


def _count(value: Json) -> int | None:
    return int(value) if type(value) in (int, float) and 0 <= value < _LARGEST else None


def _dollars(value: Json) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < _LARGEST else None
