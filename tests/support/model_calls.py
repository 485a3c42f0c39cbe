"""One way to make the same call with each of the three APIs, for tests that cover them all."""

APIS = ["chat", "responses", "messages"]
MODELS = {"chat": "gpt-4o-mini", "responses": "gpt-4o-mini", "messages": "claude-haiku-4-5"}
QUESTION = "Rain in Oslo?"


def resource(provider, api, *, asynchronous=False, **options):
    """`client.chat.completions`, `client.responses` or `client.messages`, of a new client."""
    name = "anthropic" if api == "messages" else "openai"
    client = getattr(provider, f"async_{name}" if asynchronous else name)(**options)
    return client.chat.completions if api == "chat" else getattr(client, api)


def arguments(api, *, stream=False, **more):
    said = [{"role": "user", "content": QUESTION}]
    given = {
        "chat": {"messages": [{"role": "system", "content": "Be brief."}, *said]},
        "responses": {"instructions": "Be brief.", "input": said},
        "messages": {"system": "Be brief.", "messages": said, "max_tokens": 64},
    }[api]
    if stream:
        given |= {"stream": True} | ({"stream_options": {"include_usage": True}} if api == "chat" else {})
    return {"model": MODELS[api], **given, **more}


def word_in(event):
    """The piece of the reply's text that a stream's event carries, if any."""
    if getattr(event, "choices", None):
        return event.choices[0].delta.content
    if getattr(event, "type", None) == "response.output_text.delta":
        return event.delta
    return getattr(getattr(event, "delta", None), "text", None)
