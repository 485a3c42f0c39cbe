"""Which calls make one run. Passages go straight to the grouping, with real bodies and no server."""

import itertools
import json

import pytest

from spanlab.gateway.calls import read_call
from spanlab.gateway.passage import Passage
from spanlab.gateway.runs import IDLE_SECONDS, Runs
from spanlab.model import Batch, Message, Prompt, Text, ToolResult
from spanlab.store import to_traces
from spanlab.wire import read_reply, write_request
from tests.support import provider_bodies
from tests.support.model_calls import APIS
from tests.support.provider import Turn

SECOND = 10**9
LOOK = Turn(tools=[("weather", {"city": "Oslo"}), ("time", {})])
BOOK = Turn("Booking.", [("book", {"seat": 7})])


class Traffic:
    def __init__(self):
        self.runs, self.spans, self.numbers = Runs(), [], itertools.count(1)

    def call(self, history, turn, api="chat", headers=None, **parameters):
        """The history with the reply and its tools' results added."""
        number = next(self.numbers)
        request = write_request(api, "m", Prompt(f"It is {number} o'clock.", tuple(history), (), parameters))
        ok = turn.status == 200
        body = (
            provider_bodies.whole(api, turn, request, number) if ok else provider_bodies.error(api, turn.status, "No.")
        )
        passage = Passage(api, "host", None, headers or {}, json.dumps(request).encode(), 2 * number * SECOND)
        passage.status, passage.end_ns = turn.status, (2 * number + 1) * SECOND
        passage.heard.add(json.dumps(body).encode())
        self.spans += self.runs.add(read_call(passage))
        if not ok:
            return history
        reply = read_reply(body).message
        return [*history, reply, *(Message("tool", (ToolResult(c.id, f"{c.name} done"),)) for c in reply.tool_calls)]

    @property
    def traces(self):
        return to_traces(Batch(self.spans))

    @property
    def paths(self):
        return [[span.step if span.kind != "llm" else span.status for span in trace.spans] for trace in self.traces]


def user(text):
    return Message("user", (Text(text),))


@pytest.fixture
def traffic():
    return Traffic()


@pytest.mark.parametrize("api", APIS)
def test_a_tool_loop_is_one_trace_and_the_next_turn_shares_its_conversation(traffic, api):
    history = traffic.call([user("Book Oslo.")], LOOK, api)
    assert traffic.traces[0].status == "unfinished"
    history = traffic.call(traffic.call(history, BOOK, api), Turn("Booked."), api)
    traffic.call([*history, user("Thanks.")], Turn("Welcome."), api)
    traffic.call([user("Thanks.")], Turn("For what?"), api)
    run, thanks, stranger = traffic.traces
    assert traffic.paths == [["gateway", "ok", "weather", "time", "ok", "book", "ok"], ["ok"], ["ok"]]
    assert (run.status, run.gaps, run.input, run.output, run.input_tokens) == ("ok", (), "Book Oslo.", "Booked.", 36)
    assert [(tool.input, tool.output, round(tool.duration_ms)) for tool in run.tool_calls] == [
        ({"city": "Oslo"}, "weather done", 1000),
        ({}, "time done", 1000),
        ({"seat": 7}, "book done", 1000),
    ]
    assert run.conversation == thanks.conversation != stranger.conversation


def test_interleaved_runs_stay_apart_even_when_the_server_repeats_its_ids(traffic):
    same_id = Turn(tools=[("weather", {}, "call_0")])
    histories = [traffic.call([user(question)], same_id) for question in ("A", "B", "B")]
    for history in reversed(histories):
        traffic.call(history, Turn(f"Re: {history[0].text}"))
    assert [(trace.input, trace.output) for trace in traffic.traces] == [("A", "Re: A"), ("B", "Re: B"), ("B", "Re: B")]
    assert traffic.paths == [["gateway", "ok", "weather", "ok"]] * 3


def test_a_trimmed_history_still_continues_its_run(traffic):
    history = traffic.call(traffic.call([user("Book Oslo.")], LOOK), BOOK)
    traffic.call([user("A summary."), *history[-2:]], Turn("Booked."))
    assert traffic.paths == [["gateway", "ok", "weather", "time", "ok", "book", "ok"]]


@pytest.mark.parametrize("link", [{"previous_response_id": "resp_1"}, {"conversation": {"id": "conv_1"}}])
def test_history_that_the_server_keeps(traffic, link):
    history = traffic.call([user("Book.")], BOOK, "responses", conversation=link.get("conversation"))
    traffic.call(history[-1:], Turn("Booked."), "responses", **link)
    assert traffic.paths == [["gateway", "ok", "book", "ok"]]
    assert traffic.traces[0].tool_calls[0].output == "book done"


def test_a_retry_stays_in_its_run_and_a_failure_that_is_not_retried_fails_it(traffic):
    history = traffic.call(traffic.call([user("Book.")], BOOK), Turn(status=429))
    traffic.call(history, Turn("Booked."))
    traffic.call(traffic.call([user("Again.")], BOOK), Turn(status=500))
    traffic.spans += traffic.runs.expire()
    assert traffic.paths == [["gateway", "ok", "book", "error", "ok"], ["gateway", "ok", "book", "error"]]
    assert [trace.status for trace in traffic.traces] == ["ok", "error"]


def test_a_tool_whose_result_never_comes_is_recorded_once_when_the_run_expires(traffic):
    history = traffic.call([user("Book.")], BOOK)
    assert list(traffic.runs.expire(IDLE_SECONDS * SECOND)) == []
    traffic.spans += traffic.runs.expire((IDLE_SECONDS + 3) * SECOND)
    traffic.call(history, Turn("Booked, late."))
    assert traffic.paths == [["gateway", "ok", "book"], ["ok"]]
    assert traffic.traces[0].tool_calls[0].output is None


def test_a_run_that_began_before_the_gateway_did_shows_its_last_tools(traffic):
    traffic.call(Traffic().call([user("Book.")], BOOK), Turn("Booked."))
    assert traffic.paths == [["gateway", "book", "ok"]]


def test_under_a_traceparent_the_steps_join_the_callers_trace(traffic):
    headers = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    traffic.call(traffic.call([user("Book.")], BOOK, headers=headers), Turn("Booked."), headers=headers)
    (trace,) = traffic.traces
    assert traffic.paths == [["ok", "book", "ok"]]
    assert (trace.trace_id, {span.parent_id for span in trace.spans}, trace.gaps) == ("ab" * 16, {"cd" * 8}, ())
