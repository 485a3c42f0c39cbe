"""What a replay reads from, and lends to, the process's environment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

RECORD_AGAIN = "SPANLAB_RECORD"
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENROUTER_API_KEY", "AZURE_OPENAI_API_KEY")
_DUMMY = "no-key-needed"


def recording_again() -> bool:
    return os.environ.get(RECORD_AGAIN, "").lower() in ("1", "true", "yes")


@contextmanager
def dummy_keys() -> Iterator[None]:
    """Inside, a model client can be made with no key. Real keys are left as they are."""
    lent = {} if recording_again() else {name: os.environ.get(name) for name in _KEYS if not os.environ.get(name)}
    os.environ.update(dict.fromkeys(lent, _DUMMY))
    try:
        yield
    finally:
        for name, before in lent.items():
            if os.environ.get(name) == _DUMMY:
                del os.environ[name]
                os.environ.update({} if before is None else {name: before})
