"""Real ClickHouse servers on 127.0.0.1, and the current engine in process through chdb."""

import json
import socket
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from spanlab.model import StoreError
from spanlab.store.clickhouse.session import SETTINGS, NoSchemaError, literal
from tests.support.components import debian_program, free_port

PASSWORD = "s3cret/p@ss"
LOGIN = "team:s3cret%2Fp%40ss"

_USERS = f"""<yandex><profiles><default/></profiles><quotas><default/></quotas><users>
<default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></default>
<team><password>{PASSWORD}</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile>
<quota>default</quota></team></users></yandex>"""


def wait_for_port(port, process):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise AssertionError(f"{process.args} did not start")


@dataclass
class Server:
    folder: Path
    port: int = field(default_factory=free_port)
    process: subprocess.Popen | None = None

    def configure(self, more):
        self.folder.mkdir(parents=True)
        (self.folder / "users.xml").write_text(_USERS)
        (self.folder / "config.xml").write_text(
            f"""<yandex><logger><level>warning</level><log>{self.folder}/log</log></logger>
            <listen_host>127.0.0.1</listen_host><tcp_port>{self.port}</tcp_port><path>{self.folder}/data/</path>
            <users_config>users.xml</users_config><mark_cache_size>268435456</mark_cache_size>{more}</yandex>"""
        )

    def start(self):
        command = [debian_program("clickhouse-server", "clickhouse-server"), f"--config-file={self.folder}/config.xml"]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_for_port(self.port, self.process)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Cluster:
    """Two servers: two shards as the cluster `shards`, and two replicas of one shard as the cluster `replicas`."""

    def __init__(self, folder, more=lambda: ""):
        self.servers = [Server(folder / "one"), Server(folder / "two")]
        replicas = [f"<replica><host>127.0.0.1</host><port>{s.port}</port></replica>" for s in self.servers]
        clusters = f"""<remote_servers><shards>{"".join(f"<shard>{replica}</shard>" for replica in replicas)}</shards>
            <replicas><shard><internal_replication>true</internal_replication>{"".join(replicas)}</shard></replicas>
            </remote_servers>"""
        for server in self.servers:
            server.configure(clusters + more())

    def __enter__(self):
        for server in self.servers:
            server.start()
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.kill()

    def url(self, database, options="cluster=shards", entry=0):
        return f"clickhouse://{LOGIN}@127.0.0.1:{self.servers[entry].port}/{database}?{options}"


class ChdbSession:
    """The store's Session on chdb. `engine` is a `chdb.session.Session`."""

    def __init__(self, engine):
        self._engine = engine
        for name, value in (SETTINGS | {"output_format_json_quote_64bit_integers": 0}).items():
            engine.query(f"SET {name} = {literal(value)}")

    def query(self, sql):
        try:
            answer = self._engine.query(sql, "JSONCompactEachRow").bytes()
        except RuntimeError as error:
            missing = "UNKNOWN_DATABASE" in str(error) or "UNKNOWN_TABLE" in str(error)
            raise (NoSchemaError if missing else StoreError)(f"{error}\n{sql[:2000]}") from None
        return [tuple(json.loads(line)) for line in answer.splitlines()]

    def ask(self, sql):
        found = self.query(sql)
        return lambda: found

    def insert(self, table, rows):
        def written(value):
            return f"unhex('{value.hex()}')" if isinstance(value, bytes) else literal(value * 1)

        if rows:
            self.query(f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(map(written, row))})" for row in rows))

    def close(self):
        pass
