"""Runs the gateway until the process is told to stop."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Receive, Scope, Send

from spanlab import web
from spanlab.config import private_folder
from spanlab.exporters.policy import current_redactor
from spanlab.gateway.incoming import refusal
from spanlab.gateway.proxy import Proxy
from spanlab.gateway.recorder import Recorder
from spanlab.gateway.replaying import Replay
from spanlab.gateway.upstream import Upstream
from spanlab.model import StoreError
from spanlab.recordings import Player, load_recording
from spanlab.sdk.clients.gateways import sign_of
from spanlab.store import Store

type Say = Callable[[str], None]


def forward(upstream: Upstream, store: Store, access: web.Access, port: int, *, on_ready: Say, on_problem: Say) -> int:
    """The number of model calls recorded. Raises StoreError, once stopped, if any call was not."""
    with Recorder(store, on_problem) as recorder, ExitStack() as at_end:

        def put_up_sign(url: str) -> None:
            sign = sign_of(store.location, urlsplit(url).port or port)
            with suppress(OSError):  # a store on a server needs no folder that can be written to
                private_folder(sign.parent)
                sign.touch()
                at_end.callback(sign.unlink, missing_ok=True)
            on_ready(url)

        _run(Proxy(upstream, access, recorder.record), access, port, put_up_sign)
    if lost := recorder.calls - recorder.recorded:
        raise StoreError(f"{lost:,} of {recorder.calls:,} model calls could not be recorded.")
    return recorder.recorded


def replay(path: Path, ignore: Sequence[str], access: web.Access, port: int, *, on_ready: Say, on_problem: Say) -> int:
    """The number of model calls answered. Raises Divergence, once stopped, if a run left the recording."""
    new_player = partial(Player, load_recording(path), tools=False, ignore=ignore, redactor=current_redactor())
    app = Replay(new_player, on_problem)
    _run(app, access, port, on_ready)
    app.finish()
    return app.answered


def _run(app: ASGIApp, access: web.Access, port: int, on_ready: Say) -> None:
    guarded = web.Guard(app, access, refusal)

    async def http_only(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await guarded(scope, receive, send)

    server_log = logging.getLogger("uvicorn.error")
    server_log.addFilter(_is_news)
    try:
        web.run(http_only, access, port, on_ready)
    finally:
        server_log.removeFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """Leaving a reply unfinished is how the gateway passes a cut on, or stops with a stream still open."""
    cancelled = bool(record.exc_info) and not isinstance(record.exc_info and record.exc_info[1], Exception)
    return not cancelled and not str(record.msg).startswith(("ASGI callable returned without", "Cancel %s running"))
