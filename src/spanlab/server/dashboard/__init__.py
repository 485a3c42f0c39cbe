"""The dashboard's pages and its JSON API."""

from spanlab.server.dashboard.routing import routes

__all__ = ["routes"]
