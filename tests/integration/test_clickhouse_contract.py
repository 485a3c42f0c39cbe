"""The store's contract on two real shards, and the same SQL on the current engine."""

from uuid import uuid4

import chdb.session
import pytest

from spanlab.config import Config
from spanlab.store import Store, open_store
from spanlab.store.clickhouse import ClickHouseBackend
from tests.store.contract import Contract
from tests.support.clickhouse import ChdbSession, Cluster


class TestTwoShards(Contract):
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster(tmp_path_factory):
        with Cluster(tmp_path_factory.mktemp("clickhouse")) as running:
            yield running

    @pytest.fixture
    def reopen(self, cluster):
        url = cluster.url(f"test_{uuid4().hex}")
        return lambda config=None: open_store(url, config=config)


class TestCurrentEngine(Contract):
    @pytest.fixture(scope="class")
    @staticmethod
    def session(tmp_path_factory):
        engine = chdb.session.Session(str(tmp_path_factory.mktemp("chdb")))
        yield ChdbSession(engine)
        engine.close()

    @pytest.fixture
    def reopen(self, session):
        url = f"clickhouse://127.0.0.1/test_{uuid4().hex}"
        return lambda config=None: Store(ClickHouseBackend(url, lambda _: session), url, config or Config())
