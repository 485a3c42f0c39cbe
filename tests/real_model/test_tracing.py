import pytest

import spanlab
from tests.support.model_calls import APIS, word_in

MESSAGES = [{"role": "user", "content": "What is the capital of France?"}]
WEATHER = {
    "name": "weather",
    "description": "The weather in a city.",
    "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
}


def ask(model, api, stream):
    """The reply's text, as the client gave it to the program."""
    given = {"model": model.name, "stream": stream}
    if api == "chat":
        given |= {"stream_options": {"include_usage": True}} if stream else {}
        reply = model.openai().chat.completions.create(messages=MESSAGES, max_tokens=24, temperature=0, **given)
    elif api == "responses":
        reply = model.openai().responses.create(input=MESSAGES, max_output_tokens=24, temperature=0, **given)
    else:
        reply = model.anthropic().messages.create(
            messages=MESSAGES, max_tokens=24, extra_body={"temperature": 0}, **given
        )
    if stream:
        return "".join(filter(None, map(word_in, reply)))
    if api == "chat":
        return reply.choices[0].message.content
    return reply.output_text if api == "responses" else reply.content[0].text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_stored_tokens_equal_the_servers_own_counts(local_model, api, stream):
    spanlab.instrument()
    before = local_model.tokens_written()
    text = ask(local_model, api, stream)
    written = local_model.tokens_written() - before
    spanlab.flush()
    with spanlab.open_store() as store:
        (span,) = store.spans()
    assert "Paris" in text
    assert (span.output, span.error) == (text, None)
    assert (span.input_tokens, span.output_tokens) == (local_model.prompt_tokens(MESSAGES), written)


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_call(local_model, stream):
    worked = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Rome"}'}}
    history = [
        {"role": "user", "content": "What is the weather in Rome?"},
        {"role": "assistant", "tool_calls": [worked]},
        {"role": "tool", "tool_call_id": "a", "content": "Sunny"},
        {"role": "assistant", "content": "It is sunny."},
        {"role": "user", "content": "What is the weather in Oslo?"},
    ]
    with spanlab.capture() as captured:
        list(
            local_model.openai().chat.completions.create(
                model=local_model.name,
                messages=history,
                tools=[{"type": "function", "function": WEATHER}],
                tool_choice="required",
                temperature=0,
                max_tokens=60,
                stream=stream,
            )
        )
    assert [(call.name, call.arguments) for call in captured.spans[0].tool_calls] == [("weather", {"city": "Oslo"})]


def test_a_stream_that_is_closed_early_keeps_its_text(local_model):
    story = [{"role": "user", "content": "Tell a long story about a fox."}]
    with spanlab.capture() as captured:
        calls = local_model.openai().chat.completions
        with calls.create(
            model=local_model.name, messages=story, stream=True, extra_body={"ignore_eos": True}
        ) as stream:
            text = "".join(word_in(next(stream)) or "" for _ in range(6))
    (span,) = captured.spans
    assert text
    assert (span.output.startswith(text), span.partial, span.output_tokens) == (True, True, None)
