"""Runs an ASGI application until the process is told to stop."""

import errno
import signal
import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from spanlab.model import SpanlabError
from spanlab.web.access import Access

_DRAIN_SECONDS = 10


def run(app: ASGIApp, access: Access, port: int, on_ready: Callable[[str], None] = lambda _: None) -> None:
    """Returns after Ctrl-C, SIGTERM or the closing of its terminal, once the requests under way are answered.

    `on_ready` gets the server's URL as soon as connections are accepted. Port 0 takes any free port.
    """
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        # Longer than senders keep an idle connection, so that none is closed just as it is used again.
        timeout_keep_alive=120,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again when it has stopped, which would end the process before the caller cleans up.
    before = {number: signal.signal(number, server.handle_exit) for number in _stopping_signals()}
    try:
        with _listen(access, port) as listener:
            on_ready(f"http://{access.authority(listener.getsockname()[1])}")
            server.run([listener])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stopping_signals() -> list[signal.Signals]:
    if threading.current_thread() is not threading.main_thread():
        return []
    # Windows has no SIGHUP, and nohup ignores it.
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hangs_up else [])]


def _listen(access: Access, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    try:
        listener = socket.create_server((access.host, port), family=family, backlog=2048)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while attempting")[0].rstrip(".")
        hint = " Stop what is using it, or choose another with --port." if error.errno == errno.EADDRINUSE else ""
        raise SpanlabError(f"Cannot listen on {access.authority(port)}: {reason}.{hint}") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
