import json

import httpx2
import openai
import pytest

from tests.support.gateway import Gateway, stored_spans
from tests.support.provider import Turn


def agent(client, question):
    messages = [{"role": "user", "content": question}]
    reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
    messages += [reply, {"role": "tool", "tool_call_id": reply.tool_calls[0].id, "content": "rain"}]
    chunks = client.chat.completions.create(model="m", messages=messages, stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


@pytest.fixture
def recording(cli, project, provider, gateway):
    """A run that the gateway itself recorded, in which the client retried once."""
    provider.add(Turn(tools=[("weather", {"city": "Oslo"})]), Turn(status=429), "It rains.")
    agent(provider.openai(base_url=gateway.url, max_retries=1), "Oslo on 2027-01-02?")
    gateway.stop()
    assert cli("export", "-o", "run.jsonl").exit_code == 0
    provider.requests.clear()
    return project / "run.jsonl"


def test_a_recording_serves_one_run_after_another_and_nothing_is_stored(provider, recording):
    with Gateway("--replay", recording, "--ignore", r"\d{4}-\d\d-\d\d") as replay:
        client = provider.openai(base_url=replay.url, max_retries=1)
        assert [agent(client, f"Oslo on 2027-01-0{day}?") for day in (2, 9)] == ["It rains."] * 2
        assert httpx2.get(f"{replay.url}/models").status_code == 404
        assert replay.stop() == 0
    assert (provider.requests, len(stored_spans(0))) == ([], 5)


def test_a_request_that_differs_is_refused_with_the_difference_and_fails_the_exit(provider, recording):
    with Gateway("--replay", recording) as replay:
        client = provider.openai(base_url=replay.url, max_retries=2)
        with pytest.raises(openai.BadRequestError) as refused:
            agent(client, "Rome on 2027-01-02?")
        with pytest.raises(openai.BadRequestError, match="a recording cannot answer"):
            client.embeddings.create(model="e", input="a")
        assert agent(client, "Oslo on 2027-01-02?") == "It rains."
        assert replay.stop() == 5
    for text in (json.dumps(refused.value.body), replay.messages):
        assert all(word in text for word in ("Step 1 of", "Oslo", "Rome"))


def test_a_run_that_stops_short_fails_the_exit(provider, recording):
    with Gateway("--replay", recording) as replay:
        question = [{"role": "user", "content": "Oslo on 2027-01-02?"}]
        provider.openai(base_url=replay.url).chat.completions.create(model="m", messages=question)
        assert replay.stop() == 5
    assert "never happened" in replay.messages
