"""A store's file is made at the first write, so a mistyped path would otherwise read as an empty store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spanlab.config import is_url
from spanlab.model import SpanlabError, StoreError

FILLING = frozenset({"import", "serve", "gateway", "run", "compare", "ab"})
"""The commands for which a new store is nothing amiss."""


def is_missing(location: str) -> bool:
    return not is_url(location) and not Path(location).exists()


@contextmanager
def noting_if_missing(location: str) -> Iterator[None]:
    """Around a command that was given `--store`. A bad argument or configuration has another cause."""
    try:
        yield
    except SpanlabError as error:
        if error.exit_code != 1 or isinstance(error, StoreError) or not is_missing(location):
            raise
        raise SpanlabError(f"{error} The store {location} does not exist.") from error
