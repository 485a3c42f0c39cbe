"""Talking to one server, and writing values as SQL."""

import logging
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias

from spanlab.model import ConfigError, StoreError
from spanlab.store.clickhouse.address import Address

Values: TypeAlias = tuple[Any, ...]

SETTINGS = {
    # An insert is acknowledged only once every shard has it, and a read never leaves a shard out.
    "insert_distributed_sync": 1,
    "skip_unavailable_shards": 0,
    # Reads go to the replica that took the write, for as long as it is up.
    "load_balancing": "in_order",
    "max_query_size": 64 * 2**20,
    "max_ast_elements": 2**22,
    "max_expanded_ast_elements": 2**23,
}
_NO_SUCH_TABLE = (60, 81)
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\0": "\\0"})
logging.getLogger("clickhouse_driver").addHandler(logging.NullHandler())  # it logs each failure with a traceback


class NoSchemaError(StoreError):
    """The database or one of its tables does not exist."""


class Session(Protocol):
    def query(self, sql: str) -> list[Values]: ...

    def insert(self, table: str, rows: Sequence[Values]) -> None: ...

    def close(self) -> None: ...


def literal(value: str | int | float) -> str:
    return f"'{value.translate(_ESCAPES)}'" if isinstance(value, str) else repr(value)


def one_of(column: str, values: Iterable[str | int]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{column} IN ({listed})" if listed else "0"


class DriverSession:
    """One connection over the native protocol, used by one thread at a time and made anew after a fork."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._start()

    def _start(self) -> None:
        try:
            from clickhouse_driver import Client
        except ImportError:
            raise ConfigError(
                "A ClickHouse store needs clickhouse-driver. Install spanlab's clickhouse extra."
            ) from None
        a = self._address
        tls = (
            {"secure": True, "verify": a.verify, "ca_certs": a.ca_certs, "server_hostname": a.host} if a.secure else {}
        )
        self._client = Client(
            a.host, a.port, database="", user=a.user, password=a.password, connect_timeout=5, settings=SETTINGS, **tls
        )
        self._lock = threading.Lock()
        self._process = os.getpid()

    def query(self, sql: str) -> list[Values]:
        return self._execute(sql)

    def insert(self, table: str, rows: Sequence[Values]) -> None:
        if rows:
            self._execute(f"INSERT INTO {table} VALUES", list(zip(*rows, strict=True)), columnar=True)

    def close(self) -> None:
        if self._process == os.getpid():
            with self._lock:
                self._client.disconnect()

    def _execute(self, sql: str, *data: object, columnar: bool = False) -> list[Values]:
        from clickhouse_driver.errors import Error

        if self._process != os.getpid():
            self._start()
        try:
            with self._lock:
                found: list[Values] = self._client.execute(sql, *data, columnar=columnar)
                return found
        except (Error, OSError, EOFError) as error:
            reason = str(getattr(error, "message", None) or error).split("Stack trace")[0].replace("DB::Exception:", "")
            if self._address.password:
                reason = reason.replace(self._address.password, "***")
            message = f"The store {self._address} failed: {' '.join(reason.split())[:400].rstrip(':. ')}."
            raise (NoSchemaError if getattr(error, "code", None) in _NO_SUCH_TABLE else StoreError)(message) from None
