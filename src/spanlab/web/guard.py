"""Keeps other sites' pages, and clients with no token, out of an ASGI application."""

import hashlib
import hmac
from collections.abc import Callable
from http import HTTPStatus

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from spanlab.web.access import TOKEN_HEADER, Access

_FOREIGN_HOST = "This server does not go by that Host name. Add it with --allow-host."
_NO_TOKEN = "A token is required: send it in the X-Spanlab-Token header, or in a browser give it as the password."

type Refuse = Callable[[HTTPConnection, HTTPStatus, str], Response]
"""Makes the answer to a request that is turned away, in the form that its client reads."""


def refuse_in_text(_: HTTPConnection, status: HTTPStatus, message: str) -> Response:
    return PlainTextResponse(f"{message}\n", status)


class Guard:
    """A browser signs in at its own prompt, or by opening any page with `?token=`, which leaves a cookie."""

    def __init__(self, app: ASGIApp, access: Access, refuse: Refuse = refuse_in_text) -> None:
        self._app = app
        self._access = access
        self._refuse = refuse
        # A browser gives a host's cookies to every port on it, so the cookie is not the token itself.
        self._pass = hmac.new((access.token or "").encode(), b"spanlab cookie", hashlib.sha256).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif (answer := self._answer(HTTPConnection(scope))) is not None:
            await answer(scope, receive, send)
        else:
            # The gateway hands headers on to a provider.
            scope["headers"] = [pair for pair in scope["headers"] if pair[0] != TOKEN_HEADER.encode()]
            await self._app(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> Response | None:
        headers = request.headers
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._access.knows_host(host):
            return self._refuse(request, HTTPStatus.FORBIDDEN, _FOREIGN_HOST)
        site = headers.get("sec-fetch-site")
        # A page that sends no referrer posts its own forms with the origin `null`.
        own_origin = origin is None or origin.partition("://")[2].lower() == host.lower() or site == "same-origin"
        embedded = site in ("cross-site", "same-site") and headers.get("sec-fetch-dest") != "document"
        if embedded or not own_origin:
            return self._refuse(request, HTTPStatus.FORBIDDEN, "Requests from other sites' pages are refused.")
        if not self._access.token:
            return None

        cookie = f"spanlab-{(request.scope.get('server') or ('', 0))[1]}"
        if request.scope.get("method") == "GET" and self._access.is_token(request.query_params.get("token", "")):
            # The redirect takes the token out of the address bar.
            url = request.url.remove_query_params("token")
            response = RedirectResponse("/" + url.path.lstrip("/\\") + (f"?{url.query}" if url.query else ""), 303)
            response.set_cookie(cookie, self._pass, httponly=True, samesite="lax")
            return response
        if self._access.admits(headers):
            return None
        if hmac.compare_digest(request.cookies.get(cookie, "").encode(errors="replace"), self._pass.encode()):
            return None
        refusal = self._refuse(request, HTTPStatus.UNAUTHORIZED, _NO_TOKEN)
        refusal.headers["WWW-Authenticate"] = 'Basic realm="spanlab", charset="UTF-8"'
        return refusal
