"""Agent traces of ten spans and about 3.6 KB a span, in the GenAI conventions, with text from tau-bench's runs."""

import json
import random
from collections.abc import Iterator
from functools import cache
from itertools import count, islice

from spanlab.model import Batch, RawSpan, Resource, Scope
from tests.support.components import SHARED

RESOURCE = Resource({"service.name": "airline", "telemetry.sdk.language": "python"})
SCOPE = Scope("airline.agent", "1.0")
MODELS = ("gpt-4o", "gpt-4o-mini", "gpt-4.1")
_START_NS, _SECOND = 1_790_000_000 * 10**9, 10**9


def agent_batches(spans: int, size: int = 500, seed: int = 0) -> Iterator[Batch]:
    """Each trace draws its own texts and marks them with its number, so that no message repeats between traces."""
    rng = random.Random(seed)
    made = islice((span for number in count(seed * 10**6) for span in _trace(number, rng)), spans)
    while some := list(islice(made, size)):
        yield Batch(some)


@cache
def _texts():
    runs = json.loads((SHARED / "public/tau-bench/gpt-4o-airline.json").read_bytes())
    messages = [message for run in runs for message in run["traj"]]
    said = {
        role: [m["content"] for m in messages if m["role"] == role and m["content"]] for role in ("user", "assistant")
    }
    calls = [call["function"] for message in messages for call in message.get("tool_calls") or ()]
    results = [message["content"][:1500] for message in messages if message["role"] == "tool"]
    system = json.dumps([{"type": "text", "content": messages[0]["content"][:3000]}])
    return system, said["user"], said["assistant"], list(zip(calls, results, strict=True))


def _message(role, **part):
    return json.dumps({"role": role, "parts": [part]})


def _trace(number, rng):
    """Five model calls around four tool calls, then their agent, in the order in which they end."""
    system, questions, answers, tools = _texts()
    trace_id, root, start = rng.randbytes(16).hex(), rng.randbytes(8).hex(), _START_NS + number * 20 * _SECOND

    def span(step, operation, subject, attributes):
        begins = start + step * _SECOND + rng.randrange(10**8)
        attributes = {"gen_ai.operation.name": operation, **attributes}
        times = begins, begins + rng.randrange(10**8, 8 * 10**8)
        return RawSpan(
            trace_id, rng.randbytes(8).hex(), root, f"{operation} {subject}", *times, attributes, RESOURCE, SCOPE
        )

    model = rng.choice(MODELS)
    history = [_message("user", type="text", content=f"{rng.choice(questions)} (ticket {number})")]
    for turn in range(5):
        (call, result), call_id = rng.choice(tools), f"call_{rng.randbytes(12).hex()}"
        if turn < 4:
            reply = _message("assistant", type="tool_call", id=call_id, **call)
        else:
            reply = _message("assistant", type="text", content=f"{rng.choice(answers)} (ticket {number})")
        yield span(
            2 * turn,
            "chat",
            model,
            {
                "gen_ai.provider.name": "openai",
                "gen_ai.request.model": model,
                "gen_ai.request.temperature": 0.2,
                "gen_ai.response.model": model,
                "gen_ai.response.id": f"chatcmpl-{rng.randbytes(14).hex()}",
                "gen_ai.response.finish_reasons": ["tool_calls" if turn < 4 else "stop"],
                "gen_ai.usage.input_tokens": (len(system) + sum(map(len, history))) // 4,
                "gen_ai.usage.output_tokens": len(reply) // 4,
                "gen_ai.system_instructions": system,
                "gen_ai.input.messages": f"[{', '.join(history)}]",
                "gen_ai.output.messages": f"[{reply}]",
            },
        )
        if turn < 4:
            result = f"{result} (ticket {number})"
            tool = {
                "name": call["name"],
                "call.id": call_id,
                "call.arguments": call["arguments"],
                "call.result": result,
            }
            yield span(2 * turn + 1, "execute_tool", call["name"], {f"gen_ai.tool.{k}": v for k, v in tool.items()})
            history += [reply, _message("tool", type="tool_call_response", id=call_id, response=result)]
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "airline"}
    yield RawSpan(trace_id, root, None, "invoke_agent airline", start, start + 10 * _SECOND, agent, RESOURCE, SCOPE)
