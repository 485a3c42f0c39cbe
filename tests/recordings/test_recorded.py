import asyncio
import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from queue import SimpleQueue

import anthropic
import openai
import pytest

import spanlab
from spanlab import Divergence, SpanlabError
from spanlab.formats import to_otlp_json
from spanlab.model import Batch
from spanlab.recordings import DATES, load_recording, recording_of
from spanlab.recordings.files import recording_text
from spanlab.sdk.answers import marked_tools
from tests.support import corpus
from tests.support.gateway import Gateway
from tests.support.provider import Provider, Turn
from tests.support.shop import SCRIPT, TOOLS, Shop, shop_trace

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def provider():
    """Stands where a real provider would, to show that nothing reaches it."""
    with Provider() as provider:
        yield provider
    assert provider.requests == []


def saved(*traces):
    path = Path("run.jsonl")
    path.write_text(recording_text(recording_of(*traces)), encoding="utf-8")
    return path


def record(run, *script):
    with Provider(*script) as provider, spanlab.capture() as captured:
        run(provider)
    return saved(*captured.traces)


def divergence(source, run, **options):
    with pytest.raises(Divergence) as caught, spanlab.recorded(source, **options):
        run()
    return caught.value


def test_both_recorded(provider):
    path, shop = saved(shop_trace()), Shop(provider.openai())
    with spanlab.recorded(path):
        assert shop.answer("Refund order 7") == "Order 7 is refunded."
    assert shop.ran == []


def test_a_replay_is_not_the_applications_traffic(provider):
    trace, shop = shop_trace(), Shop(provider.openai())
    spanlab.instrument()
    with spanlab.recorded(trace):
        shop.answer("Refund order 7")
    with spanlab.capture() as captured, spanlab.recorded(trace):
        shop.answer("Refund order 7")
    spanlab.flush()
    with spanlab.open_store() as store:
        assert (store.spans(), store.traces(), store.metrics().cost_usd) == ([], [], None)
        assert store.count() == 2 * len(trace.spans)
    assert captured.trace.cost_usd == trace.cost_usd > 0


@pytest.mark.parametrize(
    ("options", "ran"), [({"tools": "live"}, ["look_up", "refund"]), ({"live_tools": ["look_up"]}, ["look_up"])]
)
def test_live_tools(provider, options, ran):
    trace, shop = shop_trace(), Shop(provider.openai())
    with spanlab.recorded(trace, **options):
        shop.answer("Refund order 7")
    assert shop.ran == ran


def test_live_models():
    trace = shop_trace()
    with Provider(*SCRIPT[:2], "All done.") as provider:
        shop = Shop(provider.openai(), system="Be brief.", model="gpt-5-nano")
        with spanlab.recorded(trace, models="live"):
            assert shop.answer("Refund order 7") == "All done."
    assert (shop.ran, len(provider.requests)) == ([], 3)


@pytest.mark.parametrize(
    ("change", "step", "lines"),
    [
        ({"system": "Be brief."}, 1, ["  system text:", "    - You handle refunds.", "    + Be brief."]),
        ({"model": "gpt-5-nano"}, 1, ["  model:", "    - gpt-5-mini", "    + gpt-5-nano"]),
        ({"temperature": 0}, 1, ["  parameters:", "    + temperature: 0"]),
        ({"fee": 5}, 4, ["  arguments:", "    - amount: 40", "    + amount: 35", "      order: 7"]),
    ],
)
def test_a_change_is_named_at_its_step(provider, change, step, lines):
    trace, shop = shop_trace(), Shop(provider.openai(), **change)
    found = divergence(trace, lambda: shop.answer("Refund order 7"))
    title = "model gpt-5-mini" if step == 1 else "tool refund"
    assert str(found).split("\n") == [f"Step {step} of 5 ({title}) differs (- recorded, + now):", *lines]
    assert (found.step, shop.ran) == (step, [])


def test_other_changes(provider):
    trace, client = shop_trace(), provider.openai()
    assert "  tools:" in str(divergence(trace, lambda: Shop(client, tools=TOOLS[:1]).answer("Refund order 7")))
    assert '+ user: "Refund order 8"' in str(divergence(trace, lambda: Shop(client).answer("Refund order 8")))
    assert divergence(trace, lambda: Shop(client, fee=5).answer("Refund order 7"), tools="live").step == 5


def test_a_swallowed_divergence_a_missing_step_and_an_extra_one(provider):
    trace, shop = shop_trace(), Shop(provider.openai())

    def swallowing():
        with contextlib.suppress(BaseException):
            shop.answer("Something else")
        shop.answer("Refund order 7")

    assert divergence(trace, swallowing).step == 1
    assert str(divergence(trace, lambda: None)) == "Step 1 of 5 (model gpt-5-mini) never happened, nor did 4 more."
    assert "after the recording's last" in str(divergence(trace, lambda: [shop.answer("Refund order 7") for _ in "12"]))
    early = divergence(trace, lambda: shop.tools["refund"](7, 40))
    assert str(early) == "Step 1 of 5 (model gpt-5-mini) did not happen before step 4 (tool refund)."
    assert "cannot answer" in str(divergence(trace, lambda: shop.client.embeddings.create(model="e", input="x")))
    assert shop.ran == []


def test_a_thread_that_was_already_running_reaches_no_real_tool(provider):
    trace, shop = shop_trace(), Shop(provider.openai())
    with ThreadPoolExecutor(1) as pool:
        jobs = SimpleQueue()
        worker = pool.submit(lambda: shop.answer(jobs.get()))
        with spanlab.recorded(trace):
            jobs.put("Refund order 7")
            assert worker.result() == "Order 7 is refunded."
    assert shop.ran == []


def test_unmarked_tools_are_refused_before_anything_runs(provider, monkeypatch):
    trace = shop_trace(marked=False)
    for name in ("look_up", "refund"):
        monkeypatch.delitem(marked_tools, name, raising=False)
    with pytest.raises(SpanlabError, match=r"not marked.*look_up, refund.*@spanlab\.tool"), spanlab.recorded(trace):
        pytest.fail("The block ran.")
    shop = Shop(provider.openai())
    with spanlab.recorded(trace):
        assert shop.answer("Refund order 7") == "Order 7 is refunded."
    assert shop.ran == []


def test_every_client_and_form(provider):
    async def asynchronous(provider):
        async with provider.async_openai() as one, provider.async_anthropic() as other:
            stream = await one.chat.completions.create(model="m", messages=HELLO, stream=True)
            said = "".join([chunk.choices[0].delta.content or "" async for chunk in stream])
            return [said, (await other.messages.create(model="m", max_tokens=9, messages=HELLO)).content[0].text]

    def run(provider):
        with provider.anthropic().messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
            said = ["".join(stream.text_stream)]
        with provider.openai().responses.stream(model="m", input="Hello") as stream:
            said.append(stream.get_final_response().output_text)
        return said + asyncio.run(asynchronous(provider))

    replies = ["one two three", "four five", "six seven", "eight"]
    with spanlab.recorded(record(run, *replies)):
        assert run(provider) == replies


def test_no_key_is_needed_and_none_is_left_behind(provider):
    path = record(lambda p: p.openai().responses.create(model="m", input="Hello"), "Hi")
    with spanlab.recorded(path), openai.OpenAI(base_url=provider.url) as client:
        assert client.responses.create(model="m", input="Hello").output_text == "Hi"
    assert "OPENAI_API_KEY" not in os.environ


def test_offline_lends_keys_and_sends_nothing(provider):
    with spanlab.offline(), pytest.raises(SpanlabError, match=r"/v1/responses under spanlab\.offline"):
        openai.OpenAI(base_url=provider.url).responses.create(model="m", input="Hello")
    assert "OPENAI_API_KEY" not in os.environ


def test_model_errors_are_raised_again(provider):
    def run(provider):
        with pytest.raises(openai.RateLimitError, match="Slow down"):
            provider.openai().chat.completions.create(model="m", messages=HELLO)
        with pytest.raises(anthropic.BadRequestError):
            provider.anthropic(max_retries=3).messages.create(model="m", max_tokens=9, messages=HELLO)

    with spanlab.recorded(record(run, Turn(status=429, error="Slow down"), Turn(status=400))):
        run(provider)


def test_a_trace_from_the_gateway_with_a_retry(provider):
    script = SCRIPT[0], Turn(status=429), *SCRIPT[1:]
    with Provider(*script) as upstream, Gateway("--upstream", upstream.url) as gateway:
        Shop(upstream.openai(base_url=gateway.url, max_retries=1), marked=False).answer("Refund order 7")
    with spanlab.open_store() as store:
        path = saved(*store.traces())
    shop = Shop(provider.openai(max_retries=1))
    with spanlab.recorded(path):
        assert shop.answer("Refund order 7") == "Order 7 is refunded."
    assert shop.ran == []


@dataclass
class Parcel:
    sent: date
    size: tuple[int, int]


class OutOfStock(Exception):
    def __init__(self, item, count):
        super().__init__(f"{count} of {item}")


def test_results_keep_their_types_and_exceptions_their_classes():
    ran = []

    @spanlab.tool
    async def track() -> Parcel:
        ran.append(inner(1))
        return Parcel(date(2026, 1, 2), (3, 4))

    @spanlab.tool
    def inner(n):
        return n

    @spanlab.tool
    def pages():
        yield from ({"n": 1}, {"n": 2})

    @spanlab.tool
    def fail(how):
        raise {"key": KeyError("sku"), "own": OutOfStock("tea", 2), "bare": TimeoutError()}[how]

    def run(_=None):
        assert asyncio.run(track()) == Parcel(date(2026, 1, 2), (3, 4))
        assert list(pages()) == [{"n": 1}, {"n": 2}]
        for how, kind, text in [
            ("key", KeyError, "'sku'"),
            ("own", OutOfStock, "2 of tea"),
            ("bare", TimeoutError, ""),
        ]:
            with pytest.raises(kind) as caught:
                fail(how)
            assert str(caught.value) == text

    with spanlab.recorded(record(run)):
        run()
    assert ran == [1]


def test_parallel_calls_match_in_any_order(provider):
    @spanlab.tool
    def double(n):
        return 2 * n

    def run(provider, order=(1, 2, 3)):
        client = provider.openai()

        def chain(n):
            return client.responses.create(model="m", input=str(double(n))).output_text

        with ThreadPoolExecutor(3 if order[0] == 1 else 1) as pool:
            return list(pool.map(chain, order))

    path = record(run, *[lambda request: Turn(f"got {request.json['input']}", delay=0.3)] * 3)
    with spanlab.recorded(path):
        assert run(provider, (3, 1, 2)) == ["got 6", "got 2", "got 4"]


async def test_replays_side_by_side_each_answer_their_own(provider):
    async def replay(path):
        with spanlab.recorded(path):
            await asyncio.sleep(0)
            async with provider.async_openai() as client:
                return (await client.responses.create(model="m", input="Hello")).output_text

    ask = lambda p: p.openai().responses.create(model="m", input="Hello")  # noqa: E731
    assert await asyncio.gather(*[replay(load_recording(record(ask, word))) for word in "ab"]) == ["a", "b"]


def test_volatile_values_and_secrets(provider):
    key = "sk-proj-" + "a1B2c3D4" * 6
    path = saved(shop_trace(system=f"Today is 2026-01-02. Use {key} to pay."))
    assert key not in path.read_text(encoding="utf-8")

    def run(system):
        return lambda: Shop(provider.openai(), system=system).answer("Refund order 7")

    for secret in (key, "dummy"):
        with spanlab.recorded(path, ignore=DATES):
            run(f"Today is 2027-03-04. Use {secret} to pay.")()
    assert divergence(path, run(f"Today is 2027-03-04. Use {key} to pay.")).step == 1
    assert divergence(path, run("Today is 2026-01-02. Use any means at all to pay.")).step == 1


def test_a_trace_without_content_is_refused(project):
    (project / "spanlab.toml").write_text("capture_content = false")
    spanlab.sdk.reset()
    with pytest.raises(SpanlabError, match=r"was not captured.*capture_content=True"):
        recording_of(shop_trace())


def test_the_file_holds_each_text_once_and_reads_back():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 50_000}}
    trace = shop_trace(question=[{"type": "text", "text": "Refund\u2028order 7"}, image])
    text = saved(trace).read_text(encoding="utf-8")
    assert [text.count(words) for words in ("You handle refunds.", "Does refund.", "order 7", "QUJD")] == [1, 1, 1, 0]
    assert recording_text(load_recording("run.jsonl")) == text
    assert [step.prompt for step in load_recording("run.jsonl").steps[::2]] == [
        step.prompt for step in recording_of(trace).steps[::2]
    ]


def test_format_1_still_replays(provider):
    shop = Shop(provider.openai())
    with spanlab.recorded(Path(__file__).with_name("format-1.jsonl")):
        assert shop.answer("Refund order 7") == "Order 7 is refunded."


def test_a_failure_that_a_framework_recorded_may_never_have_reached_the_function():
    @spanlab.tool
    def count(day: date, limit: int = 3) -> str:
        raise NotImplementedError

    refused = {"step": 1, "tool": "count", "arguments": {"day": "never"}, "error": "ValueError: no date"}
    answered = {"step": 2, "tool": "count", "arguments": {"day": "2026-01-02", "limit": "3"}, "result": 42}
    Path("run.jsonl").write_text(f"{HEADER}{json.dumps(refused)}\n{json.dumps(answered)}")
    with spanlab.recorded("run.jsonl"):
        assert count(date(2026, 1, 2)) == "42"
    assert divergence("run.jsonl", lambda: count(date(2026, 1, 2), limit=4)).step == 2


@pytest.mark.parametrize("name", ["pydantic-ai-v5", "openinference-langchain", "vercel-ai-7", "strands"])
def test_other_frameworks_trace_files(name):
    Path("trace.json").write_bytes(to_otlp_json(Batch([span.raw for span in corpus.trace(name, "agent").spans])))
    steps = load_recording("trace.json").steps
    assert [step.title.split()[0] for step in steps] == ["model", "tool", "model", "tool", "model"]


def test_a_trace_file_that_holds_the_mark_is_not_written_over(monkeypatch):
    @spanlab.tool
    def spanlab_recording():
        return 1

    with spanlab.capture() as captured:
        spanlab_recording()
    before = to_otlp_json(captured.batch)
    Path("trace.json").write_bytes(before)
    monkeypatch.setenv("SPANLAB_RECORD", "1")
    with spanlab.recorded("trace.json"):
        spanlab_recording()
    assert Path("trace.json").read_bytes() == before


HEADER = json.dumps({"spanlab_recording": 1}) + "\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"spanlab_recording": 2, "name": ["a list"]}', "format 2; upgrade spanlab"),
        (HEADER, "has no steps"),
        (HEADER + '{"step": 1, "tool"', "line 2: it is not a JSON object"),
        (HEADER + '{"step": 1, "tool": "a", "reslt": 1}', "line 2: reslt"),
        (HEADER + '{"step": 1, "tool": "a"}\n{"step": 1, "tool": "a"}', "line 3: step 1 comes twice"),
        (HEADER + '{"step": 2, "model": "m", "continues": 1}', "continues step 1"),
    ],
)
def test_a_damaged_file(text, message):
    Path("run.jsonl").write_text(text)
    with pytest.raises(SpanlabError, match=message):
        load_recording("run.jsonl")
