"""The `spanlab_evals` fixture and the `--spanlab-record` option."""

from spanlab.pytest_plugin.hooks import pytest_addoption, pytest_configure, pytest_runtest_call, spanlab_evals

__all__ = ["pytest_addoption", "pytest_configure", "pytest_runtest_call", "spanlab_evals"]
