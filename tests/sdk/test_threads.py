"""Work that leaves the caller's thread stays in its trace, and in its capture."""

import contextvars
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import spanlab
from tests.support.tracing import run_program


@spanlab.tool
def step(n):
    return n


def parents(captured):
    names = {span.span_id: span.step for span in captured.spans}
    return {span.output: names.get(span.parent_id) for span in captured.spans if span.kind == "tool"}


def test_a_thread_runs_in_the_context_that_it_is_given():
    with spanlab.capture(everywhere=True) as captured:
        with spanlab.trace("first"):
            contexts = {"saved": contextvars.copy_context(), "empty": contextvars.Context(), "none": None}
        with spanlab.trace("second"):
            for name, context in contexts.items():
                (thread := threading.Thread(target=step, args=[name], context=context)).start()
                thread.join()
    assert parents(captured) == {"saved": "first", "empty": None, "none": "second"}


def test_a_jobs_callback_runs_under_the_span_that_added_it():
    go = threading.Event()
    with ThreadPool(1) as pool, spanlab.capture() as captured, spanlab.trace("run"), ThreadPoolExecutor(1) as executor:
        executor.submit(go.wait).add_done_callback(lambda _: step("future"))
        go.set()
        pool.apply_async(str, ["pool"], callback=step).wait()
    assert parents(captured) == {"future": "run", "pool": "run"}


@pytest.mark.parametrize("way", ["thread", "job", "step in a daemon"])
def test_a_capture_that_is_read_before_the_runs_work_is_over_has_a_gap(way):
    began, go = threading.Event(), threading.Event()

    def work():
        began.set()
        go.wait()

    thread = (
        threading.Thread(target=work) if way == "thread" else threading.Thread(target=spanlab.tool(work), daemon=True)
    )
    with spanlab.capture() as outer, ThreadPoolExecutor(1) as executor:
        with spanlab.capture() as inner, spanlab.trace("run"):
            finish = executor.submit(work).result if way == "job" else (thread.start() or thread.join)
            began.wait()
        before = outer.trace.gaps
        go.set()
        finish()
    assert (before, inner.trace.gaps, outer.trace.gaps) == (("unfinished work",), ("unfinished work",), ())


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_capture_holds_its_worker_processes_spans_and_leaves_no_file(method):
    done = run_program(f"""
import multiprocessing, spanlab
from concurrent.futures import ProcessPoolExecutor

@spanlab.tool
def step(n):
    return n

if __name__ == "__main__":
    context = multiprocessing.get_context({method!r})
    with ProcessPoolExecutor(1, context) as executor:
        with spanlab.capture() as captured, spanlab.trace("run"):
            executor.submit(step, 1).result()
            (process := context.Process(target=step, args=[2])).start()
            process.join()
            inbox = captured._sink.inbox()
        executor.submit(step, 3).result()
    print([span.output for span in captured.trace.tool_calls], captured.trace.gaps, inbox.exists())
""")
    assert (done.stdout, done.stderr) == ("[1, 2] () False\n", "")


def test_a_thread_may_begin_tracing_after_the_main_one_has_ended():
    done = run_program("""
import spanlab, threading
threading.Thread(target=lambda: (threading.main_thread().join(), spanlab.instrument(), spanlab.tool(abs)(-7))).start()
""")
    with spanlab.open_store() as store:
        assert (done.stderr, [span.output for span in store.spans()]) == ("", [7])


def test_a_pool_of_interpreters_works_as_it_does_untraced():
    done = run_program("""
import spanlab
from concurrent.futures import InterpreterPoolExecutor
spanlab.instrument()
with InterpreterPoolExecutor(1) as pool, spanlab.trace("run"):
    print(pool.submit(abs, -7).result())
""")
    assert (done.stdout, done.stderr) == ("7\n", "")
