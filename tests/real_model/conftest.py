"""Checks against a real model. They download it, so they run only when asked for: `nox -s real_model`."""

import pytest

from tests.support.local_model import running_model


@pytest.fixture(scope="session")
def local_model():
    with running_model() as model:
        yield model
