"""Talking to one server, and writing values as SQL."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from textwrap import shorten
from typing import Any, Protocol

from spanlab.model import ConfigError, StoreError
from spanlab.store.clickhouse.address import Address

type Values = tuple[Any, ...]
type Answer = Callable[[], list[Values]]
"""Waits for a query's rows. Call it once."""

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
_SERVER_NOISE = re.compile(r"(?:Code: \d+, e\.displayText\(\) = |, e\.what\(\) = )?DB::\w*Exception:?")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\0": "\\0"})
logging.getLogger("clickhouse_driver").addHandler(logging.NullHandler())  # it logs each failure with a traceback


class NoSchemaError(StoreError):
    """The database or one of its tables does not exist."""


class Session(Protocol):
    def query(self, sql: str) -> list[Values]: ...

    def ask(self, sql: str) -> Answer:
        """Send a query and carry on, so that the server works while we do."""

    def insert(self, table: str, rows: Sequence[Values]) -> None: ...

    def close(self) -> None: ...


def literal(value: str | int | float) -> str:
    return f"'{value.translate(_ESCAPES)}'" if isinstance(value, str) else repr(value)


def one_of(column: str, values: Iterable[str | int]) -> str:
    listed = ", ".join(map(literal, values))
    return f"{column} IN ({listed})" if listed else "0"


class DriverSession:
    """Connections over the native protocol: one for each statement under way, and new ones after a fork."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._process = os.getpid()
        self._idle = [self._new_client()]

    def query(self, sql: str) -> list[Values]:
        return self.ask(sql)()

    def ask(self, sql: str) -> Answer:
        client = self._take()
        with self._explained():
            coming = client.execute_iter(sql)

        def answer() -> list[Values]:
            with self._explained():
                found = list(coming)
            self._idle.append(client)
            return found

        return answer

    def insert(self, table: str, rows: Sequence[Values]) -> None:
        if rows:
            client = self._take()
            with self._explained():
                client.execute(f"INSERT INTO {table} VALUES", list(zip(*rows, strict=True)), columnar=True)
            self._idle.append(client)

    def close(self) -> None:
        idle, self._idle = self._idle, []
        if self._process == os.getpid():
            for client in idle:
                client.disconnect()

    def _take(self) -> Any:
        if self._process != os.getpid():
            self._idle, self._process = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            return self._new_client()

    def _new_client(self) -> Any:
        """It connects at its first statement."""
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
        return Client(
            a.host, a.port, database="", user=a.user, password=a.password, connect_timeout=5, settings=SETTINGS, **tls
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from clickhouse_driver.errors import Error

        try:
            yield
        except (Error, OSError, EOFError) as error:
            reason = str(getattr(error, "message", None) or error).split("Stack trace")[0]
            if self._address.password:
                reason = reason.replace(self._address.password, "***")
            # The server repeats its cause for each try, with the names of its own exceptions.
            reason = " ".join(dict.fromkeys(_SERVER_NOISE.sub("", reason).splitlines()))
            message = f"The store {self._address} failed: {shorten(reason, 400, placeholder=' …').rstrip(':. ')}."
            raise (NoSchemaError if getattr(error, "code", None) in _NO_SUCH_TABLE else StoreError)(message) from None
