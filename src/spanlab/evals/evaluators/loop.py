"""The event loop on which async evaluators and tasks run.

It has a thread of its own and lasts as long as the process. So the caller stays free to save results and to take
Ctrl-C, may itself be inside a loop, and a client that binds to the first loop it meets keeps working.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import Future

_loops: dict[tuple[int, int], asyncio.AbstractEventLoop] = {}
_here = threading.local()


def in_background[T](pending: Awaitable[T]) -> Future[T]:
    """Start `pending` with the caller's context variables."""

    async def wait() -> T:
        return await pending

    return asyncio.run_coroutine_threadsafe(wait(), _loop())


def _loop() -> asyncio.AbstractEventLoop:
    # Code on one of these loops that waits for more such work would wait for ever, so it gets the next loop.
    key = os.getpid(), getattr(_here, "depth", 0)
    if key not in _loops and _loops.setdefault(key, new := asyncio.new_event_loop()) is new:
        threading.Thread(target=_serve, args=(new, key[1] + 1), name="spanlab-evals", daemon=True).start()
    return _loops[key]


def _serve(loop: asyncio.AbstractEventLoop, depth: int) -> None:
    _here.depth = depth
    asyncio.set_event_loop(loop)
    loop.run_forever()
