"""Code evaluators in other processes. Closures do not pickle, so each process loads the suite files for itself."""

import functools
import multiprocessing
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager

from spanlab.evals.evaluators.bridge import context_of
from spanlab.evals.evaluators.checks import Check, Findings
from spanlab.evals.evaluators.loop import in_background
from spanlab.evals.running.items import Item
from spanlab.evals.running.scorer import Offload
from spanlab.evals.suites.loading import Loaded, SuiteSource, load_suites
from spanlab.evals.suites.plans import evaluators_of
from spanlab.model import Span, SpanlabError, Trace
from spanlab.store import Store, open_store

_for_life = ExitStack()


@contextmanager
def processes(count: int, source: SuiteSource, store: Store) -> Iterator[Callable[[str], Offload]]:
    """Gives, for a suite's name, the function that sends one of its checks to a process."""
    # Forking would copy the locks that other threads hold, and Windows cannot do it at all.
    pool = ProcessPoolExecutor(
        count, multiprocessing.get_context("spawn"), initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )

    def send(suite: str, index: int, item: Item) -> Future[Findings]:
        return pool.submit(_check, source, store.location, suite, index, item.subject)

    try:
        yield lambda suite: functools.partial(send, suite)
    except BrokenProcessPool:
        raise SpanlabError(
            "An evaluator's process died. The scores so far are saved; run without --parallel."
        ) from None
    finally:
        pool.terminate_workers()  # a heavy evaluator would hold up Ctrl-C


def _check(source: SuiteSource, location: str, suite: str, index: int, subject: Span | Trace) -> Findings:
    started = _checks(source, suite)[index].start(context_of(subject, _store(location).trace))
    return started if isinstance(started, list) else in_background(started).result()


@functools.cache
def _checks(source: SuiteSource, name: str) -> list[Check]:
    loaded = _loaded(source)
    (suite,) = (suite for suite in loaded.suites if suite.name == name)
    return [Check(evaluator) for evaluator in evaluators_of(suite, loaded.metrics)]


@functools.cache
def _loaded(source: SuiteSource) -> Loaded:
    return _for_life.enter_context(load_suites(source))


@functools.cache
def _store(location: str) -> Store:
    return _for_life.enter_context(open_store(location))
