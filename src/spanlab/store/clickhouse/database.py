"""One database on a server or a cluster: creating its schema, and running a statement on each server."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from spanlab.model import ConfigError, StoreError
from spanlab.store.clickhouse.address import Address
from spanlab.store.clickhouse.schema import MIGRATIONS, Node
from spanlab.store.clickhouse.session import Answer, NoSchemaError, Session, Values, literal

_DELETE_SECONDS = 3600


class Database:
    def __init__(self, address: Address, connect: Callable[[Address], Session]) -> None:
        self.name = address.database
        self._address = address
        self._connect = connect
        self._session = connect(address)
        self._layout: Node | None = None

    def query(self, sql: str) -> list[Values]:
        return self.ask(sql)()

    def ask(self, sql: str) -> Answer:
        self._prepare()
        return self._session.ask(sql)

    def insert(self, table: str, rows: Sequence[Values]) -> None:
        self._prepare()
        self._session.insert(f"{self.name}.{table}", rows)

    def delete(self, table: str, where: str | None, *, wait: bool = True) -> None:
        """The rows that match, or all of them."""
        # Replicas repeat each other's changes, so one of each shard is enough.
        for node, session in self._servers(self._prepare(), every_replica=False):
            local = node.local(table)
            session.query(f"ALTER TABLE {local} DELETE WHERE {where}" if where else f"TRUNCATE TABLE {local}")
            pending = f"""SELECT count() FROM system.mutations
                WHERE concat(database, '.', table) = {literal(local)} AND NOT is_done"""
            deadline = time.monotonic() + _DELETE_SECONDS
            while where and wait and any(count for (count,) in session.query(pending)):
                if time.monotonic() > deadline:
                    raise StoreError(f"The server is still deleting from {local}. See its table system.mutations.")
                time.sleep(0.05)

    def close(self) -> None:
        self._session.close()

    def _prepare(self) -> Node:
        if self._layout is None:
            self._layout = self._migrated()
        return self._layout

    def _migrated(self) -> Node:
        address, session = self._address, self._session
        layout, reached = Node(self.name, address.cluster, address.replicated), 0
        try:
            found = session.query(f"SELECT format, cluster, replicated FROM {self.name}.formats ORDER BY format")
        except NoSchemaError:
            found = []
        if found:
            reached, cluster, replicated = found[-1]
            layout = Node(self.name, cluster or None, bool(replicated))
            if address.cluster not in (None, layout.cluster):
                made = f"for the cluster {cluster!r}" if cluster else "on a single server"
                raise ConfigError(f"{address} was made {made}. Name a new database, and fill it with `spanlab copy`.")
        if reached > len(MIGRATIONS):
            raise StoreError(
                f"{address} was written by a newer spanlab (format {reached}). Upgrade spanlab to open it."
            )
        for number, migration in enumerate(MIGRATIONS[reached:], reached + 1):
            for node, server in self._servers(layout, every_replica=True):
                for statement in migration(node):
                    server.query(statement)
            session.insert(f"{self.name}.formats", [(number, layout.cluster or "", int(layout.replicated))])
        return layout

    def _servers(self, layout: Node, *, every_replica: bool) -> Iterator[tuple[Node, Session]]:
        """Each is reached directly: ON CLUSTER would need ZooKeeper, which plain shards do without."""
        session = self._session
        if layout.cluster is None:
            yield layout, session
            return
        members = session.query(
            f"""SELECT shard_num, replica_num, host_name, port FROM system.clusters
            WHERE cluster = {literal(layout.cluster)} ORDER BY shard_num, replica_num"""
        )
        if not members:
            raise ConfigError(f"{self._address} knows no cluster {layout.cluster!r}. See its remote_servers setting.")
        for shard, replica, host, port in members:
            if every_replica or replica == 1 or not layout.replicated:
                with closing(self._connect(replace(self._address, host=host, port=port))) as server:
                    yield layout._replace(shard=shard, replica=replica), server
