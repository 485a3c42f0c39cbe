"""Failures that a user can act on. The command line prints the message as one line and exits with the code."""


class SpanlabError(Exception):
    """The message names the cause and the way out."""

    exit_code = 1


class NotFoundError(SpanlabError, LookupError):
    """An id matches nothing, or more than one thing."""


class StoreError(SpanlabError):
    """The store cannot be opened, read or written."""


class StoreBusyError(StoreError):
    """Another program is writing to the store, and has been for long. Trying again may work."""


class UsageError(SpanlabError, ValueError):
    """An argument is wrong."""

    exit_code = 2


class ConfigError(SpanlabError):
    """The configuration is wrong, a key is missing, or a suite does not import."""

    exit_code = 3


class NoSuitesError(SpanlabError):
    """There is no suite to run."""

    exit_code = 4
