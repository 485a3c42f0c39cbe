"""A recorded model call as the HTTP answer that a client gets."""

import re
from dataclasses import replace

from spanlab.recordings.steps import ModelStep
from spanlab.wire import Answer, Api, Reply, Request, answer_error, answer_with

_STATUS_IN_MESSAGE = re.compile(r"(?:Error code|status_code): ([45]\d\d)\b")
_TIMEOUT = re.compile(r"timeout|timed out", re.IGNORECASE)
_SEEN_BY_SPANLAB = ("abandoned", "cancelled", "incomplete_stream", "too_large", "unreadable_reply")


def answer_of(step: ModelStep, api: Api, request: Request) -> Answer:
    """What the call answered, failures included, in whichever API and form is now asked for."""
    reply = Reply(
        (step.reply,) if step.reply else (),
        (step.finish_reason,) if step.finish_reason else (),
        step.usage,
        step.response_model,
        f"recorded-{step.number}",
    )
    if step.error is None:
        return answer_with(api, request, reply)
    if not (step.partial and request.stream):
        return replace(_failure(step, step.error, api), retry=step.one_try)
    if _provider_said_so(step):
        reply = replace(reply, error=step.error, error_type=step.error_type)
    answer = answer_with(api, request, reply, cut=True)
    return replace(answer, fault=None) if step.error_type == "incomplete_stream" else answer


def _failure(step: ModelStep, error: str, api: Api) -> Answer:
    if step.status is not None and (step.status >= 400 or _provider_said_so(step)):
        return answer_error(api, step.status, error.removeprefix(f"HTTP {step.status}: "), step.error_type)
    # Other instrumentations keep only the exception's text.
    if found := _STATUS_IN_MESSAGE.search(error):
        return answer_error(api, int(found[1]), error, step.error_type)
    if _TIMEOUT.search(f"{step.error_type} {error}"):
        return replace(answer_error(api, 504, error), fault="timeout")
    return replace(answer_error(api, 502, error), fault="unreachable")


def _provider_said_so(step: ModelStep) -> bool:
    """Whether the failure came inside a reply. Its type is then the provider's code, and not an exception's name."""
    kind = step.error_type
    return step.exact and kind is not None and not kind[:1].isupper() and kind not in _SEEN_BY_SPANLAB
