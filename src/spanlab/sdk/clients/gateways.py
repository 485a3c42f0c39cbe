"""A call that this process records must not be recorded again by a gateway into the same store.

A gateway keeps a file beside its store while it runs. Only a request to a port that has one is marked, so no other
server sees a header that the program did not write.
"""

import functools
import os
import zlib
from pathlib import Path
from typing import Any

from spanlab.config import store_folder
from spanlab.sdk.observer import OBSERVER

RECORDED_HEADER = "x-spanlab-recorded"


@functools.lru_cache
def sign_of(store: str, port: int) -> Path:
    """The store's name is not spelled out, since a URL may hold a password."""
    return store_folder(store) / f".gateway-{port}-{zlib.crc32(os.fsencode(Path(store).name)):08x}"


def tell_gateway(request: Any) -> None:
    store, port = OBSERVER.store, request.url.port
    if store and port and sign_of(store, port).exists():
        request.headers[RECORDED_HEADER] = "1"
