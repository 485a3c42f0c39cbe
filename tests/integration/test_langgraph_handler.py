"""The callback handler under the real LangGraph and langchain-openai."""

import subprocess

from spanlab import open_store
from tests.support.components import python_with
from tests.support.provider import KEY, Provider, Turn

PROGRAM = '''
import asyncio, sys
from typing import TypedDict

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

import spanlab
from spanlab.sdk.langchain import SpanlabHandler


@spanlab.tool
def get_weather(city: str) -> str:
    """The forecast."""
    return f"Rain in {city}"


class Order(TypedDict):
    number: int


spanlab.instrument()
config = {"callbacks": [SpanlabHandler()], "configurable": {"thread_id": "t-1"}}
model = ChatOpenAI(model="gpt-4o-mini", base_url=sys.argv[1], api_key=sys.argv[2])
agent = create_agent(model, [get_weather], name="travel")
question = {"messages": [("user", "Weather?")]}
agent.invoke(question, config)
asyncio.run(agent.ainvoke(question, config))
list(agent.stream(question, config, stream_mode="messages"))

graph = StateGraph(Order)
graph.add_node("fetch", lambda state: {"number": 7}).add_node("approve", lambda state: interrupt("needs approval"))
graph.add_edge(START, "fetch").add_edge("fetch", "approve")
graph.compile(checkpointer=InMemorySaver(), name="refund").invoke({"number": 1}, config)
'''


def test_an_agent_and_a_graph():
    python = python_with("langgraph-handler", "langchain", "langchain-openai")
    calls = Turn(tools=[("get_weather", {"city": "Oslo"}), ("get_weather", {"city": "Lima"})])
    with Provider(*[calls, "It rains."] * 3) as provider:
        done = subprocess.run([python, "-c", PROGRAM, provider.url, KEY], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    with open_store() as store:
        *runs, refund = sorted(store.traces(), key=lambda trace: trace.start_ns)
    assert len(runs) == 3
    for run in runs:
        assert [step.step for step in run.steps] == ["travel", "get_weather", "get_weather"]
        assert sorted(call.output for call in run.tool_calls) == ["Rain in Lima", "Rain in Oslo"]
        assert (run.input, run.output, run.status, len(run.model_calls)) == ("Weather?", "It rains.", "ok", 2)
    assert [(run.input_tokens, run.output_tokens) for run in runs[:2]] == [(24, 10)] * 2
    assert [step.step for step in refund.steps] == ["refund", "fetch", "approve"]
    assert (refund.status, refund.interrupt, refund.conversation) == ("interrupted", "needs approval", "t-1")
