"""A ReAct agent on the openai client, traced into the store.

It talks to the demo's scripted model, so no key is needed. For a real one, use `OpenAI()` instead.
"""

import json

from openai import OpenAI

import spanlab
from spanlab.demo.agent import calculator, search, weather  # plain functions under @spanlab.tool
from spanlab.demo.scripted import scripted_model

spanlab.instrument()

TOOLS = {"weather": (weather, "city"), "calculator": (calculator, "expression"), "search": (search, "query")}
DEFINITIONS = [
    {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": {argument: {"type": "string"}}}},
    }
    for name, (_, argument) in TOOLS.items()
]


@spanlab.agent(name="Travel")
class TravelAgent:
    def __init__(self, client: OpenAI) -> None:
        self.client = client

    def ask(self, question: str) -> str:
        messages = [{"role": "user", "content": question}]
        while True:
            completion = self.client.chat.completions.create(model="gpt-6-luna", messages=messages, tools=DEFINITIONS)
            reply = completion.choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply)
            for call in reply.tool_calls:
                result = TOOLS[call.function.name][0](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


with scripted_model() as url:
    TravelAgent(OpenAI(base_url=url, api_key="none")).ask("How warm is Oslo in Fahrenheit, and what should I see?")

spanlab.flush()
[run] = spanlab.open_store().traces(limit=1)
print(" > ".join(step.step for step in run.steps))
print(f"{len(run.model_calls)} model calls, {run.status}")
