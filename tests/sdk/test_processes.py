"""No span is lost however a real process ends, and the process ends as it would have."""

import multiprocessing
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import spanlab
from tests.support.collector import Collector
from tests.support.tracing import program, run_program

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, limits or fork")
HEAD = """
import multiprocessing, os, signal, sys, time
import spanlab

@spanlab.tool
def step(n):
    return n
"""


def app(body):
    return HEAD + textwrap.dedent(body)


def outputs():
    with spanlab.open_store() as store:
        return sorted(span.output for span in store.spans(kind="tool"))


def test_a_burst_from_several_threads_is_all_stored_at_exit():
    done = run_program(
        app("""
        from concurrent.futures import ThreadPoolExecutor
        spanlab.instrument()
        ThreadPoolExecutor(4).map(lambda _: [step(n) for n in range(12_500)], range(4))
        """)
    )
    with spanlab.open_store() as store:
        assert (done.returncode, done.stderr, store.count()) == (0, "", 50_000)


@pytest.mark.parametrize(("ending", "status"), [("raise ValueError('boom')", 1), ("sys.exit(7)", 7)])
def test_spans_are_stored_after_an_exception_and_from_later_exit_handlers(ending, status):
    done = run_program(
        app(f"""
        import atexit
        atexit.register(step, 2)
        spanlab.instrument()
        step(1)
        {ending}
        """)
    )
    assert (done.returncode, "spanlab" in done.stderr.replace("test_spanlab", ""), outputs()) == (status, False, [1, 2])


@posix
@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("", "", -signal.SIGTERM),
        ("signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))", "", 3),
        ("", "old = signal.signal(signal.SIGTERM, lambda *a: (callable(old) and old(*a), sys.exit(4)))", 4),
    ],
    ids=["default", "own handler", "own handler that chains"],
)
def test_sigterm_keeps_the_spans_and_the_exit_status(before, after, status):
    source = f"""
        {before}
        spanlab.instrument()
        {after}
        for n in range(100):
            step(n)
        print("ready", flush=True)
        for _ in range(600):  # Python runs no handler for a signal that comes just as a sleep begins, until it ends
            time.sleep(0.1)
    """
    with subprocess.Popen(program(app(source)), stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == status
    assert outputs() == list(range(100))


@posix
@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("SIGTERM", "The process was terminated."),
        ("SIGHUP", "The process was terminated."),
        ("SIGINT", "KeyboardInterrupt"),
    ],
)
def test_a_signal_keeps_the_steps_that_were_running_and_the_exit_status(name, error):
    done = run_program(
        app(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        spanlab.instrument()

        @spanlab.agent
        def run(question):
            with spanlab.trace("wait"):
                signal.raise_signal(signal.{name})

        run("Rain?")
        """)
    )
    with spanlab.open_store() as store:
        found = [(span.step, span.input, span.error) for span in store.spans()]
    assert done.returncode == -getattr(signal, name)
    assert found == [("wait", None, error), ("run", {"question": "Rain?"}, error)]


def test_a_daemon_threads_step_that_is_running_at_exit_is_stored():
    done = run_program(
        app("""
        import threading
        spanlab.instrument()
        started = threading.Event()
        threading.Thread(target=spanlab.agent(lambda: (started.set(), time.sleep(60))), daemon=True).start()
        started.wait()
        """)
    )
    with spanlab.open_store() as store:
        assert (done.stderr, [span.error for span in store.spans()]) == (
            "",
            ["The process ended before this step did."],
        )


def test_a_generator_that_is_unfinished_at_exit_is_stored_as_partial():
    done = run_program(
        app("""
        spanlab.instrument()

        @spanlab.tool
        def pages():
            yield from (1, 2, 3)

        reading = pages()
        next(reading)
        """)
    )
    with spanlab.open_store() as store:
        found = [(span.output, span.partial) for span in store.spans()]
    assert (done.returncode, done.stderr, found) == (0, "", [([1], True)])


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_pool_workers_write_to_every_exporter_under_their_jobs_parent_and_install_no_handler(method, monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        done = run_program(
            app(f"""
            def work(n):
                assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
                return step(f"{{n}} hidden")

            if __name__ == "__main__":
                from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
                from spanlab.exporters import JSONLExporter
                exporters = [JSONLExporter("out.jsonl", redact=["job"]), OTLPSpanExporter()]
                spanlab.instrument(redact=["hidden"], exporters=exporters)
                with spanlab.trace("start"):
                    pool = multiprocessing.get_context({method!r}).Pool(2)
                with pool:
                    with spanlab.context(tags="job"), spanlab.trace("run"):
                        pool.map(work, range(4))
                    pool.apply(work, [4])
                spanlab.flush()
            """)
        )
    assert (done.returncode, done.stderr) == (0, "")
    with spanlab.open_store() as store:
        (run,) = store.spans(name="run")
        found = sorted((span.output, span.parent_id, span.tags) for span in store.spans(kind="tool"))
    inside = [(f"{n} [REDACTED:custom]", run.span_id, ("job",)) for n in range(4)]
    assert found == [*inside, ("4 [REDACTED:custom]", None, ())]
    assert sorted(span.tags for span in spanlab.read_spans("out.jsonl")) == [()] * 2 + [("[REDACTED:custom]",)] * 5
    assert len(collector.spans) == 7


def test_a_spawned_worker_that_names_exporters_inherits_none_and_one_that_cannot_go_is_named():
    done = run_program(
        app("""
        from concurrent.futures import ProcessPoolExecutor
        from spanlab.exporters import JSONLExporter, WorkflowExporter

        def set_up(*more):
            spanlab.instrument(exporters=[JSONLExporter("out.jsonl"), *more])

        if __name__ == "__main__":
            set_up(WorkflowExporter())
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), set_up) as pool, spanlab.trace("run"):
                pool.submit(step, 1).result()
        """)
    )
    assert done.stderr == "spanlab: WorkflowExporter cannot be handed to worker processes, so it lacks their spans.\n"
    assert Path("out.jsonl").read_text(encoding="utf-8").count('"spanId"') == 2
    assert len({span.trace_id for span in spanlab.read_spans("out.jsonl")}) == 1


@posix
def test_forking_while_spans_are_being_written_loses_and_repeats_none():
    done = run_program(
        app("""
        from spanlab.exporters import JSONLExporter
        spanlab.instrument(exporters=[JSONLExporter("out.jsonl")])
        for n in range(0, 20, 2):
            step(n)
            time.sleep(0.03)
            if os.fork() == 0:
                step(n + 1)
                os._exit(0)
        for _ in range(10):
            os.wait()
        """)
    )
    assert (done.returncode, outputs()) == (0, list(range(20)))
    with open("out.jsonl") as lines:  # noqa: PTH123
        assert lines.read().count('"spanId"') == 20


@pytest.mark.parametrize(
    "damage",
    [
        "open('s.db', 'w').write('not a database' * 100)",
        "os.mkdir('s.db')",
        pytest.param("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))", marks=posix),
    ],
    ids=["corrupt", "a folder", "full"],
)
def test_a_failing_store_gives_one_line_and_harms_nothing(damage, project):
    done = run_program(
        app(f"""
        sys.dont_write_bytecode = True
        {damage}
        spanlab.instrument("s.db")
        print([(step(n), spanlab.flush()) for n in range(2)])
        """)
    )
    assert (done.returncode, done.stdout) == (0, "[(0, False), (1, False)]\n")
    assert [line.startswith("spanlab: ") and "s.db" in line for line in done.stderr.splitlines()] == [True]


def test_a_provider_that_is_set_later_wins_and_traceparent_is_joined(monkeypatch):
    monkeypatch.setenv("TRACEPARENT", f"00-{'a' * 32}-{'b' * 16}-01")
    monkeypatch.setenv("SPANLAB_TAGS", "nightly, eu")
    done = run_program(
        app("""
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        spanlab.instrument()
        step(1)
        trace.set_tracer_provider(own := TracerProvider())
        trace.get_tracer("app").start_span("theirs").end()
        step(2)
        print(trace.get_tracer_provider() is own, {"pydantic_ai", "pydantic_evals", "openai"} & set(sys.modules))
        """)
    )
    assert (done.stdout, done.stderr) == ("True set()\n", "")
    with spanlab.open_store() as store:
        trace = store.trace("a" * 32)
    assert [(span.step, span.parent_id) for span in trace.spans] == [(n, "b" * 16) for n in ("step", "theirs", "step")]
    assert (trace.gaps, {span.tags for span in trace.spans}) == ((), {("nightly", "eu")})


@pytest.mark.parametrize("watch", ["", "spanlab.on_llm_end(id)"], ids=["written later", "written at once"])
@pytest.mark.parametrize(
    ("ending", "status"), [("", 0), pytest.param("signal.raise_signal(signal.SIGTERM)", -signal.SIGTERM, marks=posix)]
)
def test_a_model_call_that_awaits_its_reply_is_stored_when_the_process_ends(watch, ending, status):
    done = run_program(
        app(f"""
        import openai, socket, threading
        spanlab.instrument()
        {watch}
        silent = socket.create_server(("127.0.0.1", 0))
        client = openai.OpenAI(api_key="none", base_url=f"http://127.0.0.1:{{silent.getsockname()[1]}}/v1")
        asked = {{"model": "m", "messages": [{{"role": "user", "content": "Rain?"}}]}}
        threading.Thread(target=client.chat.completions.create, kwargs=asked, daemon=True).start()
        connection = silent.accept()
        {ending}
        """)
    )
    with spanlab.open_store() as store:
        (span,) = store.spans()
    assert (done.returncode, done.stderr) == (status, "")
    assert (span.kind, span.model, span.error) == ("llm", "m", "The process ended before the reply came.")
    assert "Rain?" in span.attributes["gen_ai.input.messages"]
