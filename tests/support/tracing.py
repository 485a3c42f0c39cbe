"""Keeps the SDK's process-wide state from passing between tests."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def untraced_afterwards():
    yield
    if "spanlab.sdk.provider" in sys.modules:
        from spanlab.sdk import reset

        reset()


def program(source, name="app.py"):
    """Writes a program into the test's folder, and gives the command that runs it."""
    Path(name).write_text(textwrap.dedent(source), encoding="utf-8")
    return [sys.executable, name]


def run_program(source, *arguments, **options):
    command = [*program(source), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)
