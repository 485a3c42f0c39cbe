"""A small tool-calling agent on the real OpenAI client, for tests of datasets, expectations and recordings."""

import json
from dataclasses import replace

import spanlab
from spanlab.model import Trace
from tests.support.provider import Provider, Turn

SCRIPT = (
    Turn(tools=[("look_up", {"order": 7})]),
    Turn(tools=[("refund", {"order": 7, "amount": 40})]),
    "Order 7 is refunded.",
)
TOOLS = [
    {"type": "function", "function": {"name": name, "description": f"Does {name}.", "parameters": {"type": "object"}}}
    for name in ("look_up", "refund")
]


class Shop:
    """`ran` lists the tools that really ran. `fee` is taken off a refund between the model and the tool."""

    def __init__(self, client, *, system="You handle refunds.", fee=0, marked=True, **parameters):
        self.client, self.system, self.fee, self.parameters = client, system, fee, parameters
        self.ran = ran = []

        def look_up(order: int) -> dict:
            ran.append("look_up")
            return {"order": order, "total": 40}

        def refund(order: int, amount: int, notify: bool = True) -> str:
            ran.append("refund")
            return f"refunded {amount}"

        self.tools = {tool.__name__: spanlab.tool(tool) if marked else tool for tool in (look_up, refund)}
        self.answer = spanlab.agent(name="support")(self._answer)

    def _answer(self, question):
        messages = [{"role": "system", "content": self.system}, {"role": "user", "content": question}]
        while True:
            options = {"model": "gpt-5-mini", "tools": TOOLS} | self.parameters
            reply = self.client.chat.completions.create(messages=messages, **options).choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply)
            for call in reply.tool_calls:
                arguments = json.loads(call.function.arguments)
                if "amount" in arguments:
                    arguments["amount"] -= self.fee
                result = self.tools[call.function.name](**arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


def shop_trace(*script, question="Refund order 7", **options):
    with Provider(*(script or SCRIPT)) as provider, spanlab.capture() as captured:
        Shop(provider.openai(), **options).answer(question)
    return captured.trace


def steps_trace(*calls, error=None):
    """The trace of an agent that calls these tools. Each is a name or (name, arguments)."""

    @spanlab.agent(name="agent")
    def run():
        for name, arguments in [(call, {}) if isinstance(call, str) else call for call in calls]:
            with spanlab.trace(name, "tool", input=arguments) as step:
                step.set_output("ok")
        if error:
            raise error
        return "done"

    with spanlab.capture() as captured:
        try:
            run()
        except Exception as raised:
            assert raised is error  # noqa: PT017
    return captured.trace


def with_last_span(trace, **raw_fields):
    last = trace.spans[-1]
    return Trace(trace.trace_id, (*trace.spans[:-1], replace(last, raw=replace(last.raw, **raw_fields))))
