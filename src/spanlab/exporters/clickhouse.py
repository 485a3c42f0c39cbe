"""Spans to a ClickHouse store."""

import os

from spanlab.config import is_url
from spanlab.exporters.policy import Patterns
from spanlab.exporters.spool import MAX_BYTES, address_of
from spanlab.exporters.spooling import SpoolingExporter
from spanlab.model import Batch, ConfigError
from spanlab.store import open_store


class ClickHouseExporter(SpoolingExporter):
    """Writes to the store at a `clickhouse://` URL, by default SPANLAB_STORE's.

    Spans wait in a bounded spool on disk while the server or a shard is down, and are delivered when it is back.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        spool: str | os.PathLike[str] | None = None,
        max_spool_bytes: int = MAX_BYTES,
        redact: Patterns = (),
        capture_content: bool = True,
    ) -> None:
        self._store = open_store(url)
        if not is_url(self._store.location):
            raise ConfigError("ClickHouseExporter needs a clickhouse:// URL, as its argument or in SPANLAB_STORE.")
        super().__init__(
            address_of(str(self._store)),
            spool=spool,
            max_spool_bytes=max_spool_bytes,
            redact=redact,
            capture_content=capture_content,
        )

    def __repr__(self) -> str:
        return f"the store {self._store}"

    def deliver(self, batch: Batch) -> None:
        self._store.add_redacted(batch)
