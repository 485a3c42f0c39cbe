import pytest

from spanlab.store import open_store
from tests.store.contract import Contract


class TestSQLite(Contract):
    orders = 30

    @pytest.fixture
    def reopen(self):
        return lambda config=None: open_store(config=config)
