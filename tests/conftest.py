import os
import signal

import pytest
from click.testing import CliRunner
from hypothesis import settings

from spanlab.cli.app import app
from tests.support.tracing import untraced_afterwards  # noqa: F401 (a fixture for every test)

pytest.register_assert_rewrite("tests.store.contract")

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")

# A background job starts with Ctrl-C ignored, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

OUTSIDE_SETTINGS = ("SPANLAB_", "OTEL_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_", "TRACELOOP_", "TRACEPARENT")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Every test runs in an empty project, with its own home and none of the developer's keys or settings."""
    for name in [name for name in os.environ if name.startswith(OUTSIDE_SETTINGS)]:
        monkeypatch.delenv(name)
    folder, home = tmp_path / "project", tmp_path / "home"
    (folder / ".git").mkdir(parents=True)
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def cli():
    """Runs a command in this process. The result has `exit_code`, `stdout` and `stderr`."""
    return lambda *words, input=None: CliRunner().invoke(app, [str(w) for w in words], input, catch_exceptions=False)
