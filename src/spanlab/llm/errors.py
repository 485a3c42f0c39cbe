"""Why a model call failed, and whether to try again."""

import re

from pydantic_ai.exceptions import ModelAPIError, ModelConnectionError, ModelHTTPError, ModelUnavailableError

from spanlab.model import SpanlabError, as_text
from spanlab.wire import read_reply

_WORTH_RETRYING = frozenset({408, 409, 425, 429})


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
    body = error.body
    said = read_reply(body if isinstance(body, dict) and "error" in body else {"error": body}).error or ""
    return f"HTTP {error.status_code} {' '.join(re.sub(r'<[^<>]*>', ' ', said[:4000]).split())[:300]}".rstrip(". ")


def stops_the_run(error: Exception) -> bool:
    """A wrong key, an empty account and an unknown model fail every call alike."""
    if not isinstance(error, ModelHTTPError):
        return False
    said = as_text(error.body).lower()
    if error.status_code == 403:
        # OpenRouter also answers 403 when its moderation flags one input.
        return "moderation" not in said and "flagged" not in said
    return error.status_code in (401, 402, 404) or "insufficient_quota" in said or "api_key_invalid" in said


def is_transient(error: Exception) -> bool:
    if isinstance(error, ModelHTTPError):
        return error.provider_retry_hint is not False and (
            error.status_code in _WORTH_RETRYING or error.status_code >= 500
        )
    return isinstance(error, TimeoutError | ModelConnectionError | ModelUnavailableError)


def retry_after(error: Exception) -> float | None:
    return error.retry_after if isinstance(error, ModelAPIError) else None
