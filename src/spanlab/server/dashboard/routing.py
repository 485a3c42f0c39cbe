"""Which function answers which address, and what every answer has in common."""

from functools import partial
from importlib import import_module

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from spanlab.model import NotFoundError, SpanlabError, StoreError, UsageError
from spanlab.server.dashboard.answers import json_answer, page
from spanlab.server.dashboard.query import Query
from spanlab.store import Store

# A module is imported when one of its addresses is first asked for, so that a receiver starts without any.
_READS = {
    "/": "list_pages:overview",
    "/traces": "list_pages:traces",
    "/spans": "list_pages:spans",
    "/conversations": "list_pages:conversations",
    "/conversation": "list_pages:conversation",
    "/triage": "list_pages:triage",
    "/traces/{trace}": "trace_pages:trace",
    "/traces/{trace}/spans/{span}": "trace_pages:panel",
    "/traces/{trace}/case": "trace_pages:case",
    "/diff": "trace_pages:diff",
    "/evals": "run_pages:history",
    "/evals/diff": "run_pages:side_by_side",
    "/evals/{run}": "run_pages:run",
    "/label": "labelling:queue",
    "/static/{name}": "answers:static",
    "/api/traces": "api:traces",
    "/api/traces/{trace}": "api:trace",
    "/api/spans": "api:spans",
    "/api/spans/{span}": "api:span",
    "/api/conversations": "api:conversations",
    "/api/metrics": "api:metrics",
    "/api/runs": "api:runs",
    "/api/runs/{run}": "api:run",
    "/api/scores": "api:scores",
    "/api/diff": "api:diff",
    "/api/triage": "api:triage",
}
_LONGEST_BODY = 65_536
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def routes(store: Store) -> list[BaseRoute]:
    reads: list[BaseRoute] = [Route(path, partial(_read, store, home)) for path, home in _READS.items()]
    return [*reads, Route("/api/labels", partial(_write, store, "labelling:save"), methods=["POST"])]


async def _read(store: Store, home: str, request: Request) -> Response:
    return await run_in_threadpool(_answer, store, home, request)


async def _write(store: Store, home: str, request: Request) -> Response:
    """Behind the guard's check of the origin: another site's page cannot send JSON without asking first."""
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        return json_answer({"error": "The Content-Type must be application/json."}, 415)
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_BODY:
            return json_answer({"error": f"The body may be at most {_LONGEST_BODY:,} bytes."}, 413)
    return await run_in_threadpool(_answer, store, home, request, body)


def _answer(store: Store, home: str, request: Request, body: bytes = b"") -> Response:
    module, name = home.split(":")
    given = {key: value for key, value in request.query_params.items() if value.strip()}
    query = Query(str(request.base_url).rstrip("/"), request.url.path, given, request.path_params, body)
    in_api = query.path.startswith("/api/")
    try:
        if in_api:
            query.refuse_unknown()
        response: Response = getattr(import_module(f"{__package__}.{module}"), name)(store, query)
    except SpanlabError as error:
        status = {NotFoundError: 404, UsageError: 400, StoreError: 503}.get(type(error), 422)
        if in_api or request.headers.get("accept") == "application/json":
            response = json_answer({"error": str(error)}, status)
        else:
            response = page("problem.html", query, status, problem=str(error))
    for header, value in _HEADERS.items():
        response.headers.setdefault(header, value)
    return response
