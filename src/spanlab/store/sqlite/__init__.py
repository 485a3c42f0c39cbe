"""The store for one machine: one SQLite file."""

from spanlab.store.sqlite.backend import SQLiteBackend

__all__ = ["SQLiteBackend"]
