"""The prompt and the tools that all four agents share."""

import functools
import os
from pathlib import Path

import spanlab

PROMPT = "You handle refunds."
FEE = 0

mark = (lambda function: function) if os.environ.get("UNMARKED") else spanlab.tool


def less_fee(function):
    @functools.wraps(function)
    def deducting(order, amount, *args, **kwargs):
        return function(order, amount - FEE, *args, **kwargs)

    return deducting


@mark
def look_up(order: int) -> dict:
    """Find an order."""
    Path("side-effect").touch()
    return {"order": order, "total": 40, "paid": True}


@mark
def note(text: str) -> None:
    """Keep a note."""
    Path("side-effect").touch()


@less_fee
@mark
def refund(order: int, amount: int, notify: bool = True) -> str:
    """Refund an order."""
    Path("side-effect").touch()
    return f"refunded {amount}"


TOOLS = [look_up, note, refund]
