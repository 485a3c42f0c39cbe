import asyncio
import contextvars
import signal
import sys

import pytest
from opentelemetry import trace as otel
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import spanlab
from spanlab.sdk import llm, own_trace, remove_callback


@spanlab.tool
def echo(text):
    return text


def names(captured):
    return [span.step for span in captured.spans]


def foreign_chat():
    return otel.get_tracer("other").start_as_current_span("chat m", attributes={"gen_ai.operation.name": "chat"})


def test_a_capture_takes_any_librarys_spans_and_writes_nothing(project):
    with spanlab.capture() as captured, spanlab.context(tags="t"), foreign_chat():
        echo("a")
    echo("later")
    assert [(span.kind, span.tags) for span in captured.trace.spans] == [("llm", ("t",)), ("tool", ("t",))]
    assert [path.name for path in project.iterdir()] == [".git"]


async def test_concurrent_captures_keep_apart_and_nested_ones_share():
    async def one(text):
        with spanlab.capture() as inner:
            await asyncio.sleep(0)
            echo(text)
            await asyncio.sleep(0)
        return inner.trace.output

    with spanlab.capture() as outer:
        assert await asyncio.gather(one("a"), one("b")) == ["a", "b"]
    assert len(outer.traces) == 2
    with pytest.raises(spanlab.SpanlabError, match="2 traces were captured"):
        _ = outer.trace


def test_only_a_capture_everywhere_sees_work_outside_its_context():
    with spanlab.capture(everywhere=True) as wide, spanlab.capture() as narrow:
        contextvars.Context().run(echo, "a")
    assert (names(wide), names(narrow)) == (["echo"], [])
    with pytest.raises(spanlab.SpanlabError, match="No span was captured"):
        _ = narrow.trace


def test_the_span_around_a_capture_is_not_a_lost_parent():
    with spanlab.capture(), spanlab.trace("outer"), spanlab.capture() as inner:
        echo("a")
    assert (inner.trace.gaps, inner.trace.status) == ((), "ok")


def test_a_capture_sees_steps_that_the_programs_sampler_drops():
    spanlab.attach(TracerProvider(ALWAYS_OFF))
    with spanlab.capture() as captured, spanlab.trace("run"):
        echo("a")
    assert names(captured) == ["run", "echo"]


def test_an_own_trace_is_apart_from_all_around_it():
    with (
        spanlab.capture(everywhere=True) as outer,
        spanlab.context(tags="app"),
        spanlab.trace("app"),
        own_trace("verdict", input="q", judge=True) as run,
    ):
        run.set_output(echo("a"))
    assert names(outer) == ["app"]
    assert [(s.kind, s.from_judge, s.tags) for s in run.trace.spans] == [("other", True, ()), ("tool", True, ())]
    assert (run.trace.root.parent_id, run.trace.input, run.trace.output) == (None, "q", "a")


def listen():
    heard = []
    for moment in ("llm_start", "llm_end", "tool_start", "tool_end"):
        getattr(spanlab, f"on_{moment}")(lambda span, moment=moment: heard.append((moment, span.input, span.output)))
    return heard


def test_the_four_callbacks_need_no_other_setup():
    heard = listen()
    echo(llm(lambda prompt: "hello")("hi"))
    assert heard == [
        ("llm_start", "hi", None),
        ("llm_end", "hi", "hello"),
        ("tool_start", {"text": "hello"}, None),
        ("tool_end", {"text": "hello"}, "hello"),
    ]


def test_a_call_that_is_recorded_twice_is_told_of_once():
    heard = listen()
    with foreign_chat():
        llm(lambda prompt: "hello")("hi")
    assert heard == [("llm_start", None, None), ("llm_end", "hi", "hello")]


def test_a_callback_that_raises_or_calls_a_tool_harms_nothing(caplog):
    @spanlab.on_tool_end
    def broken(span):
        raise ValueError(echo("again"))

    assert (echo("a"), echo("b")) == ("a", "b")
    assert [message.rpartition(".")[2] for message in caplog.messages] == ["broken raised ValueError: again"]


def test_an_async_callback_runs_until_it_is_removed():
    heard = []

    @spanlab.on_tool_end
    async def note(span):
        heard.append(span.output)

    async def main():
        echo("in a loop")
        await asyncio.sleep(0)

    echo("outside")
    asyncio.run(main())
    remove_callback(note)
    echo("removed")
    assert heard == ["outside", "in a loop"]


def test_a_callback_cannot_exit_the_program(caplog):
    async def leave(_):
        sys.exit(4)

    spanlab.on_tool_start(lambda _: sys.exit(3))
    spanlab.on_tool_end(leave)
    assert echo("a") == "a"
    assert caplog.text.count("raised SystemExit") == 2


def test_a_signal_handler_can_exit_the_program_during_a_callback():
    spanlab.on_tool_end(lambda _: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, lambda *_: sys.exit(5))
    try:
        with pytest.raises(SystemExit, match="5"):
            echo("a")
    finally:
        signal.signal(signal.SIGINT, before)
