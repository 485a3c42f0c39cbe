import asyncio
import collections
import dataclasses
import functools
import inspect
import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pydantic
import pytest
from opentelemetry.trace import get_current_span

import spanlab
from spanlab.model import UsageError
from spanlab.sdk import llm, threads
from spanlab.sdk.serialising import to_json


def outline(trace):
    return [(depth, span.kind, span.step, span.input, span.output, span.error) for depth, span in trace.walk()]


def shape(trace):
    return [(depth, span.step) for depth, span in trace.walk()]


@spanlab.tool
def double(n: int) -> int:
    """Twice n."""
    return n * 2


def test_each_decorator_records_arguments_and_result():
    @spanlab.memory("WRITE", name="save", tags="notes")
    def remember(note, *more, **options): ...

    @spanlab.operation("plan")
    def think(goal):
        return [goal]

    @spanlab.agent(name="Support", id="a-1")
    def run(question):
        remember("a", "b", sure=True)
        return double(len(think(goal=question)))

    with spanlab.capture() as captured:
        assert run("why") == 2
    assert outline(captured.trace) == [
        (0, "agent", "Support", {"question": "why"}, 2, None),
        (1, "memory", "save", {"note": "a", "more": ["b"], "sure": True}, None, None),
        (1, "operation", "plan", {"goal": "why"}, ["why"], None),
        (1, "tool", "double", {"n": 1}, 2, None),
    ]
    root, saved, *_ = captured.trace.spans
    assert (root.name, root.attributes["gen_ai.agent.id"]) == ("invoke_agent Support", "a-1")
    assert (saved.name, saved.tags) == ("upsert_memory save", ("notes",))


def test_signatures_and_sorts_are_kept_and_nothing_is_needed_to_call_them():
    async def coroutine(): ...

    def generator():
        yield 1

    async def stream():
        yield 1

    async def drain():
        return [item async for item in spanlab.tool(stream)()]

    assert (double.__name__, double.__doc__, str(inspect.signature(double))) == (
        "double",
        "Twice n.",
        "(n: int) -> int",
    )
    assert inspect.iscoroutinefunction(spanlab.tool(coroutine))
    assert inspect.isgeneratorfunction(spanlab.tool(generator))
    assert inspect.isasyncgenfunction(spanlab.tool(stream))
    assert (double(2), list(spanlab.tool(generator)()), asyncio.run(drain())) == (4, [1], [1])


def test_an_exception_is_recorded_and_raised_as_it_was():
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    @spanlab.tool
    def fail(error):
        raise error

    for error, message in [(KeyError("x"), "KeyError: 'x'"), (Unprintable(), "Unprintable")]:
        with spanlab.capture() as captured, pytest.raises(type(error)) as raised:
            fail(error)
        assert raised.value is error
        assert captured.trace.root.raw.status_message == message
        assert captured.trace.status == "error"


def test_arguments_are_recorded_as_they_were_at_the_call():
    @spanlab.operation
    def grow(items, password):
        items.append(2)
        return items

    with spanlab.capture() as captured:
        grow([1], "hunter2").append(3)
    root = captured.trace.root
    assert (root.input, root.output) == ({"items": [1], "password": "[REDACTED:password]"}, [1, 2])


def test_any_object_is_serialised_and_no_iterator_is_consumed():
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    class Order(pydantic.BaseModel):
        n: int
        pin: pydantic.SecretStr

    @dataclasses.dataclass
    class Place:
        city: str
        hidden: str = dataclasses.field(repr=False)

    loop, numbers = [], iter([1])
    loop.append(loop)
    pair = collections.namedtuple("Pair", "a b")(1, 2)
    ordinary = [Order(n=1, pin="1"), Place("Oslo", "x"), {2, 1}, b"ab", pair, object(), float("nan")]
    shown = [{"n": 1, "pin": "SecretStr('**********')"}, {"city": "Oslo"}, [1, 2], "<2 bytes>", {"a": 1, "b": 2}]
    shown += ["<object>", None]
    assert json.loads(to_json(ordinary)) == shown
    *hard, hostile, _ = json.loads(to_json([*ordinary, loop, 2**70, "\ud800", {(1, 2): 3}, Hostile(), numbers]))
    assert hard == [*shown, ["<cycle>"], str(2**70), "\ufffd", {"(1, 2)": 3}]
    assert hostile.endswith("Hostile>")
    assert list(numbers) == [1]


def test_a_generator_is_current_only_while_it_runs():
    @spanlab.operation
    def steps():
        with spanlab.trace("inner"):
            sent = yield 1
            double(sent)
        try:
            yield 2
        except ValueError:
            yield 3
        return "done"

    with spanlab.capture() as captured, spanlab.trace("outer"):
        running = steps()
        next(running)
        double(0)
        assert (running.send(5), running.throw(ValueError())) == (2, 3)
        with pytest.raises(StopIteration, match="done"):
            next(running)
    assert outline(captured.trace) == [
        (0, "operation", "outer", None, None, None),
        (1, "operation", "steps", {}, [1, 2, 3], None),
        (2, "operation", "inner", None, None, None),
        (3, "tool", "double", {"n": 5}, 10, None),
        (1, "tool", "double", {"n": 0}, 0, None),
    ]


def test_an_abandoned_async_generator_ends_once_as_partial(caplog):
    cleaned, kept = [], []

    @spanlab.agent
    async def talk():
        try:
            yield "Hel"
            yield "lo"
            yield "!"
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    async def main():
        kept.append(talk())
        assert [await anext(kept[0]), await anext(kept[0])] == ["Hel", "lo"]

    with spanlab.capture() as captured:
        asyncio.run(main())
    assert [(span.output, span.partial) for span in captured.spans] == [("Hello", True)]
    assert (cleaned, caplog.text) == ([True], "")


async def test_concurrent_tasks_keep_their_own_parents_and_cancelling_is_an_error():
    @spanlab.agent
    async def worker(n):
        await asyncio.sleep(0 if n else 60)
        return await asyncio.to_thread(double, n)

    with spanlab.capture() as captured:
        stuck = asyncio.create_task(worker(0))
        await asyncio.gather(*map(worker, range(1, 6)))
        stuck.cancel()
        await asyncio.wait([stuck])
    assert [[span.input["n"] for span in trace.spans] for trace in captured.traces] == [[0]] + [
        [n, n] for n in range(1, 6)
    ]
    assert "CancelledError" in captured.traces[0].error


async def test_a_coroutine_behind_a_plain_wrapper_is_timed_to_its_end():
    async def fetch():
        return double(1)

    with spanlab.capture() as captured:
        assert await spanlab.operation(functools.wraps(fetch)(lambda: fetch()))() == 2  # noqa: PLW0108
    assert (shape(captured.trace), captured.trace.output) == ([(0, "fetch"), (1, "double")], 2)


def test_a_template_is_its_text_and_a_function_has_no_address():
    city = "Oslo"
    shown = [t"{city!r} at {3.14159:.1f} {city:sql}", json.loads]
    assert json.loads(to_json(shown)) == ["'Oslo' at 3.1 Oslo", "<function loads>"]


def test_threads_and_reused_pools_run_under_the_span_that_gave_them_the_work():
    @spanlab.agent
    def fan_out(n, executor, pool):
        thread = threading.Thread(target=double, args=(n,))
        thread.start()
        thread.join()
        return list(executor.map(double, [n])) + pool.map(double, [n]) + list(pool.imap(double, [n]))

    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        with spanlab.capture() as captured:
            for n in (1, 2):
                fan_out(n, executor, pool)
        assert not executor.submit(get_current_span).result().get_span_context().is_valid
    assert [[span.input["n"] for span in trace.spans] for trace in captured.traces] == [[1] * 5, [2] * 5]


def test_a_class_has_one_agent_span_for_each_outermost_call():
    class Base:
        def ask(self, text):
            return self.answer(text)

    @spanlab.agent
    class Clerk(Base):
        def __init__(self, boss=None):
            self.boss = boss

        def answer(self, text):
            return self.boss.ask(text) if self.boss else self.look_up(text)

        @spanlab.tool
        def look_up(self, text):
            return text.upper()

    class Trainee(Clerk):
        def guess(self):
            return self.answer("x")

    boss = Clerk()
    with spanlab.capture() as captured:
        assert (Clerk(boss).ask("hi"), boss.answer("a"), Trainee().guess()) == ("HI", "A", "X")
    first, second, third = captured.traces
    assert outline(first) == [
        (0, "agent", "Clerk", {"text": "hi"}, "HI", None),
        (1, "agent", "Clerk", {"text": "hi"}, "HI", None),
        (2, "tool", "look_up", {"text": "hi"}, "HI", None),
    ]
    junior, senior, again = (span.attributes["gen_ai.agent.id"] for span in (*first.spans[:2], second.root))
    assert junior != senior == again
    assert (shape(third), third.root.input) == ([(0, "Clerk"), (1, "look_up")], {})


def test_an_agent_class_keeps_its_method_resolution_order():
    class Base:
        def ask(self):
            return "base"

    class Mixin(Base):
        def ask(self):
            return "mixin"

    class Both(spanlab.agent(type("Clerk", (Base,), {})), Mixin): ...

    with spanlab.capture() as captured:
        assert Both().ask() == "mixin"
    assert shape(captured.trace) == [(0, "Clerk")]


def test_static_and_class_methods_can_be_marked_in_either_order():
    class Box:
        @spanlab.tool
        @staticmethod
        def one(a):
            return a

        @classmethod
        @spanlab.tool
        def two(cls, b):
            return b

    with spanlab.capture() as captured:
        assert (Box().one(1), Box.two(2)) == (1, 2)
    assert [span.input for span in captured.spans] == [{"a": 1}, {"b": 2}]


def test_llm_reads_plain_text_and_a_providers_reply():
    @llm(model="local-1")
    def complete(prompt, system="unused"):
        return "Paris"

    @llm
    def chat(messages, model="gpt-4o-mini"):
        choice = {"message": {"role": "assistant", "content": "Yes"}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}

    with spanlab.capture() as captured:
        complete("Capital?", system="Be brief")
        chat([{"role": "system", "content": "Agree"}, {"role": "user", "content": "Sure?"}])
    assert [(s.kind, s.model, s.system, s.input, s.output, s.input_tokens) for s in captured.spans] == [
        ("llm", "local-1", "Be brief", "Capital?", "Paris", None),
        ("llm", "gpt-4o-mini", "Agree", "Sure?", "Yes", 7),
    ]
    assert captured.spans[1].cost_usd > 0


def test_trace_context_and_interrupt():
    with (
        spanlab.capture() as captured,
        spanlab.context(tags=["a"], conversation="c-17"),
        spanlab.context(tags="b"),
        spanlab.trace("rerank", kind="Retrieval", metadata={"k": 3}, tags=["c"], input="q") as span,
    ):
        span.set_attribute("mine", 1)
        span.set_output([1])
        spanlab.interrupt("needs approval")
    root = captured.trace.root
    assert outline(captured.trace) == [(0, "retrieval", "rerank", "q", [1], None)]
    assert (root.tags, root.conversation, root.attributes["mine"]) == (("a", "b", "c"), "c-17", 1)
    assert root.attributes["spanlab.metadata"] == '{"k":3}'
    assert (captured.trace.status, captured.trace.interrupt) == ("interrupted", "needs approval")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: spanlab.memory("erase"), 'takes "read" or "write"'),
        (lambda: spanlab.trace("x", kind="thing"), "not a kind of span"),
        (lambda: spanlab.tool(dict), "only @spanlab.agent takes"),
        (lambda: spanlab.tool(property(len)), "not on a property"),
    ],
)
def test_a_mistake_is_named_where_it_is_made(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake()


async def test_context_decorates_every_sort_of_function_and_tags_nothing_between_items():
    tagged = spanlab.context(tags="t")

    @tagged
    def plain():
        double(1)

    @tagged
    async def coroutine():
        await asyncio.sleep(0)
        double(2)

    @tagged
    def generator():
        yield double(3)
        double(4)

    @tagged
    async def async_generator():
        yield double(5)
        double(6)

    with spanlab.capture() as captured:
        plain()
        await coroutine()
        for _ in generator():
            double(0)
        async for _ in async_generator():
            double(0)
    assert [(span.input["n"], span.tags) for span in captured.spans] == [
        (n, ("t",) if n else ()) for n in (1, 2, 3, 0, 4, 5, 0, 6)
    ]


async def test_one_trace_object_can_be_entered_nested_and_from_several_tasks():
    block = spanlab.trace("step")

    async def job(n):
        async with block as outer:
            with block:
                await asyncio.sleep(0)
                block.set_output(-n)
                outer.set_output(n)

    await asyncio.gather(job(1), job(2))  # with no provider
    with spanlab.capture() as captured:
        await asyncio.gather(job(1), job(2))
    found = [[(depth, span.output) for depth, span in trace.walk()] for trace in captured.traces]
    assert found == [[(0, 1), (1, -1)], [(0, 2), (1, -2)]]


@pytest.mark.parametrize("daemon", [False, True])
def test_a_thread_with_one_job_stays_in_the_run_that_it_outlives(daemon):
    go, connections = threading.Event(), queue.LifoQueue()
    connections.put("idle")

    def work():
        go.wait()
        connections.get()
        double(1)
        double(2)

    with spanlab.capture() as captured:
        with spanlab.context(tags="request"), spanlab.trace("run"):
            (thread := threading.Thread(target=work, daemon=daemon)).start()
        go.set()
        thread.join()
    assert shape(captured.trace) == [(0, "run"), (1, "double"), (1, "double")]
    assert {span.tags for span in captured.spans} == {("request",)}


@pytest.mark.parametrize(("daemon", "traces"), [(False, 1), (True, 2)])
def test_only_a_daemon_thread_leaves_a_run_that_ended_long_ago(daemon, traces, monkeypatch):
    monkeypatch.setattr(threads, "DAEMON_SECONDS", 0)
    go = threading.Event()
    with spanlab.capture() as captured:
        with spanlab.trace("run"):
            (thread := threading.Thread(target=lambda: (go.wait(), double(1)), daemon=daemon)).start()
        go.set()
        thread.join()
    assert len(captured.traces) == traces


def test_a_worker_thread_leaves_a_span_and_its_tags_when_they_end():
    jobs = queue.Queue()

    def work():
        for n in iter(jobs.get, None):
            double(n)
            jobs.task_done()

    def have_done(n):
        jobs.put(n)
        jobs.join()

    with spanlab.capture() as captured:
        with spanlab.context(tags="app"):
            with spanlab.context(tags="request", conversation="c"), spanlab.trace("first"):
                threading.Thread(target=work, daemon=True).start()
                have_done(1)
            have_done(2)
        have_done(3)
        jobs.put(None)
    assert [shape(trace) for trace in captured.traces] == [[(0, "first"), (1, "double")]] + [[(0, "double")]] * 2
    assert [(span.tags, span.attributes.get("gen_ai.conversation.id")) for span in captured.spans[1:]] == [
        (("app", "request"), "c"),
        (("app",), None),
        ((), None),
    ]


def test_annotations_may_name_types_that_are_not_imported():
    @spanlab.tool
    def find(order: OnlyForTypeCheckers, again: bool) -> OnlyForTypeCheckers:  # noqa: F821
        return order

    @spanlab.llm
    def ask(prompt: OnlyForTypeCheckers, model="small"):  # noqa: F821
        return prompt

    with spanlab.capture() as captured:
        ask(find(7, False))
    found, asked = (trace.root for trace in captured.traces)
    assert (found.input, asked.model) == ({"order": 7, "again": False}, "small")
