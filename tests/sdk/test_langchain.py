import asyncio
from contextlib import suppress
from typing import Any

import pytest
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel, FakeListLLM
from langchain_core.messages import AIMessage, AIMessageChunk, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool, ToolException, tool
from opentelemetry.trace import get_current_span

import spanlab
from spanlab.model import ToolCall, ToolDefinition
from spanlab.sdk import reset
from spanlab.sdk.langchain import SpanlabHandler
from tests.support.provider import Provider, Turn


class Chat(BaseChatModel):
    """A chat model on the real OpenAI client."""

    client: Any
    model: str = "gpt-4o-mini"

    @property
    def _llm_type(self):
        return "test"

    def _create(self, messages, **options):
        return self.client.chat.completions.create(
            model=self.model, messages=convert_to_openai_messages(messages), **options
        )

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply = self._create(messages, **options)
        said, used = reply.choices[0].message, reply.usage
        message = AIMessage(
            said.content or "",
            additional_kwargs={"tool_calls": [call.model_dump() for call in said.tool_calls or ()]},
            usage_metadata={
                "input_tokens": used.prompt_tokens,
                "output_tokens": used.completion_tokens,
                "total_tokens": 0,
            },
            response_metadata={"id": reply.id, "finish_reason": reply.choices[0].finish_reason},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        with self._create(messages, stream=True) as stream:
            for chunk in stream:
                yield ChatGenerationChunk(message=AIMessageChunk(chunk.choices[0].delta.content or ""))


class Shelf(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("Oslo is wet.", id="d1")]


@tool
def weather(city: str) -> dict:
    """The forecast."""
    return {"rain": True}


@pytest.fixture(autouse=True)
def untraced_afterwards():
    yield
    reset()
    assert not get_current_span().get_span_context().is_valid


@pytest.fixture
def provider():
    with Provider(default="It rains.") as server:
        yield server


@pytest.fixture
def chat(provider):
    return Chat(client=provider.openai())


@pytest.fixture
def config():
    return {"callbacks": [SpanlabHandler()]}


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_a_chain_with_a_retriever_a_model_and_a_tool(provider, chat, config, mode):
    provider.script.append(Turn(tools=[("weather", {"city": "Oslo"}, "call_1")], input_tokens=30, output_tokens=7))
    offered = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]

    @spanlab.operation
    def act(call):
        return weather.invoke(call)

    def answer(question):
        Shelf().invoke(question)
        reply = chat.invoke([("system", "Be brief."), ("user", question)], tools=offered, seed=1)
        return act(reply.tool_calls[0]).content

    config |= {"tags": ["demo"], "metadata": {"thread_id": 7}}
    with spanlab.capture() as captured, spanlab.trace("request"):
        chain = RunnableLambda(answer)
        chain.invoke("Rain?", config) if mode == "sync" else await chain.ainvoke("Rain?", config)
        with spanlab.trace("afterwards"):
            pass
    own = [(depth, span) for depth, span in captured.trace.walk() if span.kind != "llm" or depth == 2]
    assert [(depth, span.kind, span.step) for depth, span in own] == [
        (0, "operation", "request"),
        (1, "operation", "answer"),
        (2, "retrieval", "Shelf"),
        (2, "llm", "gpt-4o-mini"),
        (2, "operation", "act"),
        (3, "tool", "weather"),
        (1, "operation", "afterwards"),
    ]
    _, chain, found, call, _, used, _ = (span for _, span in own)
    assert (chain.input, chain.output, chain.tags, chain.conversation) == ("Rain?", '{"rain": true}', ("demo",), "7")
    assert (found.input, found.output) == ("Rain?", [{"id": "d1", "content": "Oslo is wet.", "metadata": {}}])
    assert (call.system, call.input, call.finish_reason) == ("Be brief.", "Rain?", "tool_calls")
    assert (captured.trace.input_tokens, captured.trace.output_tokens) == (30, 7)
    assert call.tool_calls == (ToolCall("call_1", "weather", {"city": "Oslo"}),)
    assert call.prompt.tools == (ToolDefinition("weather", None, {"type": "object"}),)
    assert call.prompt.parameters == {"seed": 1}
    assert (used.input, used.output, used.tool_call_id) == ({"city": "Oslo"}, {"rain": True}, "call_1")


WAYS = {
    "invoke": (1, lambda chat, config: chat.invoke("a", config)),
    "ainvoke": (1, lambda chat, config: asyncio.run(chat.ainvoke("a", config))),
    "stream": (1, lambda chat, config: list(chat.stream("a", config))),
    "batch": (3, lambda chat, config: chat.batch(["a"] * 3, config)),
    "abatch": (3, lambda chat, config: asyncio.run(chat.abatch(["a"] * 3, config))),
    "generate": (2, lambda chat, config: chat.generate([[AIMessage("a")], [AIMessage("b")]], **config)),
}


@pytest.mark.parametrize(("calls", "run"), WAYS.values(), ids=WAYS)
def test_each_call_counts_once_when_the_client_is_traced_too(provider, chat, config, calls, run):
    spanlab.instrument()
    with spanlab.capture() as captured, spanlab.trace("request"):
        run(chat, config | {"tags": ["demo"]})
    trace = captured.trace
    assert len(provider.requests) == calls
    assert sum(span.kind == "llm" for span in trace.spans) == 2 * calls
    assert [(call.output, call.tags) for call in trace.model_calls] == [("It rains.", ("demo",))] * calls
    assert len(trace.children(trace.root)) == calls


def test_a_decorated_tool_runs_once(config):
    @spanlab.tool
    def book(hotel: str) -> str:
        """Book it."""
        return "done"

    with spanlab.capture() as captured:
        tool(book).invoke({"hotel": "Grand"}, config)
    assert (len(captured.trace.spans), [call.output for call in captured.trace.tool_calls]) == (2, ["done"])


def test_failures_whether_raised_or_handed_to_the_model(config):
    def book(hotel: str) -> str:
        """Book it."""
        raise ToolException("full")

    call = {"name": "book", "args": {"hotel": "Grand"}, "id": "c", "type": "tool_call"}
    with spanlab.capture() as captured:
        StructuredTool.from_function(book, handle_tool_error=True).invoke(call, config)
        with pytest.raises(ToolException):
            StructuredTool.from_function(book).invoke(call, config)
    assert [trace.error for trace in captured.traces] == ["ToolError: full", "ToolException: full"]


def test_a_cut_stream_keeps_what_arrived(provider, chat, config):
    provider.script.append(Turn("one two three four", fault="cut", after=2))
    with spanlab.capture() as captured, suppress(Exception):
        list(chat.stream("a", config))
    call = captured.trace.root
    assert (call.status, call.output.strip(), call.partial) == ("error", "one two", True)


async def test_a_cancelled_call_still_ends(config):
    class Slow(FakeListLLM):
        async def _acall(self, *args, **options):
            started.set()
            await asyncio.Event().wait()

    started = asyncio.Event()
    with spanlab.capture() as captured:
        task = asyncio.create_task(Slow(responses=[]).ainvoke("a", config))
        await started.wait()
        task.cancel()
        await asyncio.wait([task])
    assert (captured.trace.input, captured.trace.status) == ("a", "error")


def test_content_stays_out_when_it_is_turned_off(chat, config):
    spanlab.instrument(capture_content=False)
    with spanlab.capture() as captured:
        (RunnableLambda(lambda text: text) | chat).invoke("a secret", config)
    assert "a secret" not in repr([span.raw for span in captured.trace.spans])
    assert "It rains" not in repr([span.raw for span in captured.trace.spans])
    assert captured.trace.input_tokens == 12
