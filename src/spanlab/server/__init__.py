"""The OTLP receiver and the dashboard, which are one application."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.server.app import create_app, serve
else:
    __getattr__ = lazy_exports(__name__, {"spanlab.server.app": "create_app serve"})

__all__ = ["create_app", "serve"]
