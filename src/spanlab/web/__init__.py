"""What the receiver, the dashboard and the gateway share: who may connect, and running the server."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.web.access import Access
    from spanlab.web.guard import Guard
    from spanlab.web.serving import run
else:
    __getattr__ = lazy_exports(
        __name__, {"spanlab.web.access": "Access", "spanlab.web.guard": "Guard", "spanlab.web.serving": "run"}
    )

__all__ = ["Access", "Guard", "run"]
