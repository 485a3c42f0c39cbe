"""Spans into a store."""

import os
import threading
from typing import TYPE_CHECKING, Any

from spanlab.config import find_store, is_url
from spanlab.exporters.base import BatchExporter
from spanlab.exporters.policy import Patterns, usable_config
from spanlab.model import Batch

if TYPE_CHECKING:
    from spanlab.store import Store


class SQLiteExporter(BatchExporter):
    """Writes to the store at `path`, or to the project's. Any number of threads and processes may share the file."""

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, redact: Patterns = (), capture_content: bool = True
    ) -> None:
        super().__init__(redact=redact, capture_content=capture_content)
        self._config = usable_config()
        self.location = find_store(path, self._config)
        self._store: Store | None = None
        self._opening = threading.Lock()

    def write(self, batch: Batch) -> None:
        self._open().add_redacted(batch)

    def _open(self) -> Store:
        """At the first write, so that starting a program costs nothing and a bad store cannot stop it."""
        with self._opening:
            if self._store is None:
                from spanlab.store import open_store

                self._store = open_store(self.location, config=self._config)
            return self._store

    def shutdown(self) -> None:
        with self._opening:
            store, self._store = self._store, None
        if store is not None:
            store.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.location,), {"_own_redactor": self._own_redactor}

    def __repr__(self) -> str:
        # SPANLAB_STORE may name a server, and its URL may hold a password.
        return "the store on a server" if is_url(self.location) else f"the store {self.location}"
