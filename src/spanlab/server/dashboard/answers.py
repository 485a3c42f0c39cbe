"""Pages, JSON and the two static files, as HTTP responses."""

from starlette.responses import HTMLResponse, Response

from spanlab.model import Json, NotFoundError
from spanlab.reports.tables import json_bytes
from spanlab.server.dashboard.query import Query
from spanlab.store import Store

_STATIC = {"style.css": "text/css", "script.js": "text/javascript"}


def page(template: str, query: Query, status: int = 200, /, **context: object) -> Response:
    from spanlab.reports.html.rendering import SERVED, render

    return HTMLResponse(render(template, SERVED, query=query, **context).encode(errors="replace"), status)


def json_answer(value: Json, status: int = 200) -> Response:
    return Response(json_bytes(value, indented=True), status, media_type="application/json")


def static(_: Store, query: Query) -> Response:
    """A page asks for these by their digest, so a browser may keep them."""
    from spanlab.reports.html.rendering import asset

    if (name := query.ids["name"]) not in _STATIC:
        raise NotFoundError("There is no such file.")
    return Response(asset(name), headers={"Cache-Control": "private, max-age=31536000"}, media_type=_STATIC[name])
