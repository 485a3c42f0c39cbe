"""The way back: a prompt as a request body, and a reply or an error as an HTTP answer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from spanlab.model import NO_USAGE, Json, Prompt, SpanlabError, ToolDefinition
from spanlab.wire.bodies import Api, Reply, Request
from spanlab.wire.events import DONE, write_event
from spanlab.wire.shapes import dump_json, list_of, object_of
from spanlab.wire.writers import anthropic, chat, responses

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


class _Writer(Protocol):
    def conversation(self, prompt: Prompt) -> Json: ...
    def tool(self, definition: ToolDefinition) -> Json: ...
    def body(self, reply: Reply, asked: Prompt, /) -> Json: ...
    def events(self, whole: Json, *, cut: bool) -> Iterator[Json]: ...
    def error_event(self, message: str, code: str) -> Json: ...


_WRITERS: dict[Api, _Writer] = {"chat": chat, "responses": responses, "messages": anthropic}


@dataclass(frozen=True, slots=True)
class Answer:
    """An HTTP reply that no provider sent."""

    status: int
    chunks: tuple[bytes, ...]
    content_type: str = "application/json"
    fault: Literal["cut", "unreachable", "timeout"] | None = None
    """`cut` drops the connection after the chunks. The others stand for no reply at all: in process the client's own
    error is raised, and over HTTP the chunks are an error body."""
    retry: bool = False
    """Leaves it to the client whether to ask again."""

    @property
    def headers(self) -> dict[str, str]:
        # Both providers' clients obey this header.
        return {"content-type": self.content_type} | ({} if self.retry else {"x-should-retry": "false"})


def write_request(api: Api, model: str, prompt: Prompt) -> Json:
    """A request body. The prompt's parameters go in as they are, so they must be ones that `api` knows."""
    writer = _writer(api)
    body = {"model": model, **writer.conversation(prompt), **prompt.parameters}
    if tools := [*map(writer.tool, prompt.tools), *list_of(prompt.parameters.get("tools"))]:
        body["tools"] = tools
    return body


def answer_with(api: Api, request: Request, reply: Reply, *, cut: bool = False) -> Answer:
    """The reply in the form that the request asked for.

    `cut` breaks a stream off after the reply's content: with an error event if the reply has an error, and otherwise
    by dropping the connection.
    """
    writer, reply = _writer(api), replace(reply, model=reply.model or request.model)
    if not request.stream:
        return Answer(200, (dump_json(writer.body(reply, request.prompt)),))
    if api == "chat" and not object_of(request.prompt.parameters.get("stream_options")).get("include_usage"):
        # The usage event has no choices, which breaks callers that did not ask for it.
        reply = replace(reply, usage=NO_USAGE)
    chunks = [write_event(event) for event in writer.events(writer.body(reply, request.prompt), cut=cut)]
    if cut and reply.error is not None:
        chunks.append(write_event(writer.error_event(reply.error, reply.error_type or "api_error")))
    elif api == "chat" and not cut:
        chunks.append(DONE)
    return Answer(200, tuple(chunks), "text/event-stream", "cut" if cut and reply.error is None else None)


def answer_error(api: Api | None, status: int, message: str, code: str | None = None) -> Answer:
    """An error in the provider's own shape, so that its client raises the usual exception."""
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "api_error")
    if api == "messages":
        body = {"type": "error", "error": {"type": kind, "message": message}}
    else:
        body = {"error": {"message": message, "type": kind, "param": None, "code": code}}
    return Answer(status, (dump_json(body),))


def _writer(api: Api) -> _Writer:
    if api not in _WRITERS:
        raise SpanlabError("An embeddings call cannot be written from a trace, because its vectors are not recorded.")
    return _WRITERS[api]
