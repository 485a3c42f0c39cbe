"""The latency that the gateway adds to a call, beside the LiteLLM proxy, and 200 streams through it at once."""

import asyncio
import http.client
import json
import statistics
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import httpx2

import spanlab
from benchmarks import harness
from tests.support.components import free_port, python_with
from tests.support.provider import Provider, Turn

CALLS = 100
STREAMS = 200
REQUEST = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Where is order 1182? " * 100}]}
KEY = "sk-benchmark"
FETCHED = ("ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
"""What LiteLLM downloads unless it is told to use its own copy."""


def median_ms(port):
    """Over one kept-alive connection, one call at a time."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    body, headers = json.dumps(REQUEST).encode(), {"content-type": "application/json", "authorization": f"Bearer {KEY}"}

    def call():
        connection.request("POST", "/v1/chat/completions", body, headers)
        reply = connection.getresponse()
        text = reply.read()
        assert b"scripted model" in text, (reply.status, text)

    taken = statistics.median(harness.seconds(call) for _ in range(CALLS))
    connection.close()
    return taken * 1000


def wait_for(port):
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/v1/models", trust_env=False)
        time.sleep(0.2)
    raise TimeoutError(f"Nothing answers on port {port}.")


async def many_streams(provider, port):
    """The upstream answers none until it has all of the requests, so they are certain to be open together."""
    together = threading.Barrier(STREAMS)

    def reply(request):
        together.wait(60)
        return Turn(request.json["messages"][0]["content"] + " word" * 50, gap=0.01)

    provider.default = reply
    limits = httpx2.Limits(max_connections=None)
    async with httpx2.AsyncClient(
        base_url=f"http://127.0.0.1:{port}", limits=limits, timeout=90, trust_env=False
    ) as client:
        bodies = [
            {"model": "m", "stream": True, "messages": [{"role": "user", "content": str(n)}]} for n in range(STREAMS)
        ]
        replies = await asyncio.gather(*(client.post("/v1/chat/completions", json=body) for body in bodies))
    assert all(reply.text.endswith("data: [DONE]\n\n") for reply in replies)


def main():
    litellm = python_with("litellm", "litellm[proxy]", spanlab=False).with_name("litellm")
    ports = {"spanlab": free_port(), "LiteLLM proxy": free_port()}
    with harness.scratch() as (folder, environment), Provider() as provider:
        model = {"model": f"openai/{REQUEST['model']}", "api_base": provider.url, "api_key": KEY}
        settings = {
            "model_list": [{"model_name": REQUEST["model"], "litellm_params": model}],
            "general_settings": {"master_key": KEY},
            "litellm_settings": {"telemetry": False},
        }
        (folder / "litellm.yaml").write_text(json.dumps(settings), encoding="utf-8")
        ours = [sys.executable, "-m", "spanlab", "gateway", "--upstream", provider.url, "--store", "spans.db"]
        theirs = [litellm, "--config", "litellm.yaml", "--host", "127.0.0.1"]
        environment |= {f"LITELLM_LOCAL_{name}": "True" for name in FETCHED}
        start = partial(harness.running, cwd=folder, env=environment)
        with start([*ours, "--port", ports["spanlab"]]):
            with start([*theirs, "--port", ports["LiteLLM proxy"]]):
                for port in ports.values():
                    wait_for(port)
                contenders = {
                    name: partial(median_ms, port) for name, port in (ports | {"direct": provider.port}).items()
                }
                taken = harness.alternate(contenders, rounds=7)
            added = {name: taken[name] - taken["direct"] for name in ports}
            harness.report("Gateway, added latency", "ms", added.pop("spanlab"), added, at_most=0.2)
            asyncio.run(many_streams(provider, ports["spanlab"]))
        with spanlab.open_store(folder / "spans.db") as store:
            assert store.count(model=REQUEST["model"]) == 7 * CALLS
            whole = {span.input for span in store.spans(model="m") if span.output == span.input + " word" * 50}
        harness.report(
            f"Gateway, whole spans stored of {STREAMS} concurrent streams", "spans", len(whole), at_least=STREAMS
        )


if __name__ == "__main__":
    main()
