import pytest

from tests.support.gateway import Gateway
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def gateway(provider):
    with Gateway("--upstream", provider.url) as running:
        yield running
