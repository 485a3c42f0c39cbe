"""Comparing variants, replaying recordings, and pinning a trace as a test."""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.experiments.command import Command
    from spanlab.experiments.comparing import compare
    from spanlab.experiments.result import Result
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.experiments.command": "Command",
            "spanlab.experiments.comparing": "compare",
            "spanlab.experiments.result": "Result",
        },
    )

__all__ = ["Command", "Result", "compare"]
