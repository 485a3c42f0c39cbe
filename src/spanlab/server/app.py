"""Puts the receiver and the dashboard behind one guard, and runs them."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from starlette.applications import Starlette
from starlette.middleware import Middleware

from spanlab.server import otlp_http
from spanlab.server.receiver import Receiver
from spanlab.store import Store
from spanlab.web import Access, Guard, run

_KEPT_BYTES = 8 * 2**20


def create_app(
    store: Store, access: Access | None = None, *, dashboard: bool = True, receiver: Receiver | None = None
) -> Starlette:
    """By default it answers only to loopback names, and asks for no token."""
    receiver = receiver or Receiver(store)
    routes = otlp_http.routes(receiver)
    if dashboard:
        from spanlab.server.dashboard import routes as dashboard_routes

        routes += dashboard_routes(store)
    guard = Middleware(Guard, access or Access(), partial(otlp_http.refuse, receiver))
    return Starlette(routes=routes, middleware=[guard])


def serve(
    store: Store,
    access: Access,
    port: int,
    *,
    grpc_port: int | None = None,
    dashboard: bool = True,
    on_ready: Callable[[str, str | None], None] = lambda _url, _grpc: None,
    on_problem: Callable[[str], None] = lambda _: None,
) -> int:
    """Runs until Ctrl-C or SIGTERM, and returns the number of spans stored. `on_ready` gets the two addresses."""
    store.count()  # a store that cannot be read is reported now, not to the first sender
    # glibc hands free memory back to the system after every request, and faults it in again for the next, until it has
    # seen a block this large freed. The block is never touched, so it costs nothing.
    bytes(_KEPT_BYTES)
    with ExitStack() as stack:
        receiver = stack.enter_context(closing(Receiver(store, on_problem)))
        grpc_address = None
        if grpc_port is not None:
            from spanlab.server.otlp_grpc import listening

            grpc_address = stack.enter_context(listening(receiver, access, grpc_port))
        app = create_app(store, access, dashboard=dashboard, receiver=receiver)
        run(app, access, port, lambda url: on_ready(url, grpc_address))
    return receiver.stored
