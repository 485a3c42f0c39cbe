"""The `spanlab` command."""

from spanlab.cli.app import main

__all__ = ["main"]
