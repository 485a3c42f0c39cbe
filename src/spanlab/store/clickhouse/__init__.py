"""The store for many machines: a ClickHouse server or cluster."""

from spanlab.store.clickhouse.backend import ClickHouseBackend

__all__ = ["ClickHouseBackend"]
