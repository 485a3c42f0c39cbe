"""Getting queued spans out however the process ends: normally, by a signal, or as a worker that is given no notice."""

import atexit
import functools
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol
from weakref import WeakSet

_SIGNAL_SECONDS = 5.0
_FORK_SECONDS = 5.0
_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]


class Watched(Protocol):
    def shutdown(self, seconds: float = ...) -> None: ...
    def force_flush(self, timeout_millis: int = ...) -> bool: ...
    def work_locks(self) -> list[threading.Lock]: ...
    def restart_in_child(self) -> None: ...


watched: WeakSet[Watched] = WeakSet()
_last_words: set[Callable[[], object]] = set()
_forked = False
_held = threading.local()


def watch(processor: Watched) -> None:
    watched.add(processor)
    _install_hooks()
    # A handler runs only between bytecodes, so in a worker it would delay `Pool.terminate` behind C code.
    is_worker = may_end_unannounced() or getattr(multiprocessing.current_process(), "_inheriting", False)
    for number in _SIGNALS:
        if not is_worker and signal.getsignal(number) is signal.SIG_DFL:
            with suppress(ValueError):  # only the main thread may set a handler
                signal.signal(number, _on_signal)


def before_exit(action: Callable[[], object]) -> None:
    """`action` ends spans that would otherwise stay open."""
    _last_words.add(action)


def flush_all(seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    flushed = [processor.force_flush(int((deadline - time.monotonic()) * 1000)) for processor in list(watched)]
    return all(flushed)


def forget() -> None:
    watched.clear()
    _remove_handlers()


def may_end_unannounced() -> bool:
    """Workers and forked children end with `os._exit` or are terminated, so they write each span as it ends."""
    return _forked or multiprocessing.parent_process() is not None


@functools.cache
def _install_hooks() -> None:
    atexit.register(_at_exit)
    if hasattr(os, "register_at_fork"):
        # Hooks run last first. The store's must follow ours, or it would hold a lock that a batch in progress needs.
        import spanlab.store.sqlite.connection  # noqa: F401

        os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_restart)


def _at_exit() -> None:
    _shut_down()
    trace = getattr(sys, "last_traceback", None)
    uncaught = trace is not None and trace.tb_frame.f_back is None and not hasattr(sys, "ps1")
    if uncaught and getattr(sys, "last_type", None) is KeyboardInterrupt:
        # CPython ends by SIGINT only if the last source text that it ran raised KeyboardInterrupt. The imports that
        # a first write needs run some (each dataclass does), which would turn exit status 130 into 1.
        with suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


def _shut_down(seconds: float = 30.0, terminated: bool = False) -> None:
    from spanlab.sdk.spans import end_open_steps

    deadline = time.monotonic() + seconds
    for action in list(_last_words):
        action()
    end_open_steps(terminated)
    for processor in list(watched):
        processor.shutdown(deadline - time.monotonic())


def _on_signal(number: int, _frame: object) -> None:
    # The program may have put its own handler over ours and be calling the one before. Then it decides what follows.
    if signal.getsignal(number) is not _on_signal:
        return
    _remove_handlers()
    try:
        # On another thread, since this one may have been stopped while it held a span's lock.
        closing = threading.Thread(target=_shut_down, args=(_SIGNAL_SECONDS - 0.5, True), daemon=True)
        closing.start()
        closing.join(_SIGNAL_SECONDS)
    finally:
        signal.raise_signal(number)


def _remove_handlers() -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is _on_signal:
            signal.signal(number, signal.SIG_DFL)


def _pause() -> None:
    """Fork between batches, or the child would inherit the locks of an import or a write that nobody will finish."""
    deadline = time.monotonic() + _FORK_SECONDS
    locks = [lock for processor in list(watched) for lock in processor.work_locks()]
    _held.locks = [lock for lock in locks if lock.acquire(timeout=max(deadline - time.monotonic(), 0))]


def _resume() -> None:
    for lock in vars(_held).pop("locks", ()):
        lock.release()


def _restart() -> None:
    global _forked  # noqa: PLW0603
    _forked = True
    _remove_handlers()
    for processor in list(watched):
        processor.restart_in_child()
