import json

import business
from openai import OpenAI

client = OpenAI()
TOOLS = [{"type": "function", "function": {"name": tool.__name__}} for tool in business.TOOLS]


def instrument(provider):
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument(tracer_provider=provider)


def answer(question):
    messages = [{"role": "system", "content": business.PROMPT}, {"role": "user", "content": question}]
    while True:
        reply = client.chat.completions.create(model="gpt-5-mini", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = getattr(business, call.function.name)(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
