"""Reads any framework's span into the canonical view.

A dialect translates its own attribute names into the GenAI conventions' (`view`), and one reader builds the Span from
those (`reader`). To add a framework, write its `translate` and list it in `registry`.
"""

from spanlab.dialects.reader import VERSION, read_span

__all__ = ["VERSION", "read_span"]
