"""How tracing tells of a problem without raising it into the program."""

import logging

from spanlab.model import SpanlabError
from spanlab.model.printing import printable

logger = logging.getLogger("spanlab")
_reported: set[str] = set()


def report(topic: str, message: str) -> None:
    """Log one line, the first time that `topic` comes up. With logging not set up, it goes to standard error."""
    if topic not in _reported:
        _reported.add(topic)
        from spanlab.redaction import Redactor

        logger.warning("spanlab: %s", printable(Redactor().text(" ".join(message.split()))))


def forget_reports() -> None:
    _reported.clear()


def describe(error: BaseException) -> str:
    """An exception as a phrase. Its own `__str__` may be broken."""
    try:
        message = str(error)
    except Exception:
        message = ""
    if isinstance(error, SpanlabError):
        return message
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
