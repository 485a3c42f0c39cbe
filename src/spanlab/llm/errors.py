"""Why a model call failed, and whether to try again."""

import re

from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelConnectionError,
    ModelHTTPError,
    ModelQuotaExceededError,
    ModelUnavailableError,
)

from spanlab.model import SpanlabError
from spanlab.wire import Reply, read_reply
from spanlab.wire.shapes import object_of

_WORTH_RETRYING = frozenset({408, 409, 425, 429})
# OpenAI sends these codes with the status of a rate limit.
_NO_MONEY = frozenset(
    {"insufficient_quota", "billing_hard_limit_reached", "credit_balance_exhausted", "usage_limit_reached"}
    | {"organization_spend_limit_exceeded", "project_spend_limit_exceeded", "organization_usage_limit_exceeded"}
)
# Anthropic's empty account and Google's wrong key come as a 400, told from others only by the message.
_EVERY_CALL_REFUSED = re.compile(r"Your credit balance is too low|You have reached your specified|API key not valid")
# OpenRouter's moderation and guardrails answer 403, as a key without permission does.
_ONE_INPUT_REFUSED = re.compile(r"moderation|flagged|guardrail|request blocked", re.IGNORECASE)


class ModelError(SpanlabError):
    """One call failed. Others may still succeed."""


def status_of(error: Exception) -> int | None:
    return error.status_code if isinstance(error, ModelHTTPError) else None


def describe(error: Exception) -> str:
    """The provider's own words where it gave any, on one line."""
    if isinstance(error, TimeoutError):
        return "no answer within the time limit"
    if not isinstance(error, ModelHTTPError):
        return " ".join((str(error) or type(error).__name__).split())[:300]
    said = _as_reply(error).error or ""
    return f"HTTP {error.status_code} {' '.join(re.sub(r'<[^<>]*>', ' ', said[:4000]).split())[:300]}".rstrip(". ")


def stops_the_run(error: Exception) -> bool:
    """A wrong key, an empty account and an unknown model fail every call alike."""
    if _is_paused(error):
        return False
    if not isinstance(error, ModelHTTPError):
        return isinstance(error, ModelQuotaExceededError)
    reply = _as_reply(error)
    if error.status_code == 403:
        return not _ONE_INPUT_REFUSED.search(reply.error or "")
    if error.status_code in (401, 402, 404) or isinstance(error, ModelQuotaExceededError):
        return True
    # A server's error may quote the input, so these words count only where the provider itself would put them.
    return error.status_code in (400, 429) and bool(
        reply.error_type in _NO_MONEY or _EVERY_CALL_REFUSED.match(reply.error or "") or _spend_cap(error.body)
    )


def is_transient(error: Exception) -> bool:
    if isinstance(error, ModelHTTPError):
        worth_it = error.status_code in _WORTH_RETRYING or error.status_code >= 500 or _is_paused(error)
        return worth_it and error.provider_retry_hint is not False
    return isinstance(error, TimeoutError | ModelConnectionError | ModelUnavailableError)


def retry_after(error: Exception) -> float | None:
    return error.retry_after if isinstance(error, ModelAPIError) else None


def _is_paused(error: Exception) -> bool:
    """OpenRouter answers 402 with a time to wait while the calls under way might use up the account's credit."""
    return status_of(error) == 402 and retry_after(error) is not None


def _as_reply(error: ModelHTTPError) -> Reply:
    """OpenAI's client hands over only what is under `error`."""
    return read_reply(error.body if "error" in object_of(error.body) else {"error": error.body})


def _spend_cap(body: object) -> bool:
    """Anthropic's monthly cap looks like a rate limit, but for this detail."""
    details = object_of(object_of(object_of(body).get("error")).get("details"))
    return details.get("error_code") == "enforced_spend_limit_reached"
