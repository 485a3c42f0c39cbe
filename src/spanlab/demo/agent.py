"""A ReAct agent: the model reasons, calls a tool, reads the result, and goes round again until it can answer."""

import ast
import json
import operator
from collections.abc import Callable
from typing import Any

from openai import OpenAI

from spanlab.sdk import agent, tool

TAG = "spanlab-demo"
FORECASTS = {
    "Oslo": (4, "rain"),
    "Lisbon": (17, "sun"),
    "Kyoto": (8, "cloud"),
    "Nairobi": (24, "showers"),
    "Lima": (26, "haze"),
    "Toronto": (-6, "snow"),
}
SIGHTS = {
    "Oslo": "the Vigeland sculpture park",
    "Lisbon": "the Belém Tower",
    "Kyoto": "the Fushimi Inari shrine",
    "Nairobi": "Nairobi National Park",
    "Lima": "the Larco Museum",
    "Toronto": "the CN Tower",
}
_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_MOST_TURNS = 6


@tool
def weather(city: str) -> dict[str, Any]:
    """Today's weather in a city, from sample data."""
    if city not in FORECASTS:
        raise LookupError(f"There is no forecast for {city}.")
    celsius, sky = FORECASTS[city]
    return {"celsius": celsius, "sky": sky}


@tool
def calculator(expression: str) -> float:
    """Work out an expression of numbers, brackets, +, -, * and /."""
    return round(_value(ast.parse(expression, mode="eval").body), 6)


@tool
def search(query: str) -> list[str]:
    """Search a small travel guide."""
    return [sight for city, sight in SIGHTS.items() if city.lower() in query.lower()]


def _value(node: ast.expr) -> float:
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        return _ARITHMETIC[type(node.op)](_value(node.left), _value(node.right))
    return float(ast.literal_eval(node))


TOOLS: dict[str, tuple[Callable[..., object], str]] = {
    "weather": (weather, "city"),
    "calculator": (calculator, "expression"),
    "search": (search, "query"),
}


def _definition(name: str) -> Any:
    function, argument = TOOLS[name]
    schema = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return {"type": "function", "function": {"name": name, "description": function.__doc__, "parameters": schema}}


def travel_agent(client: OpenAI, model: str, tools: tuple[str, ...] = tuple(TOOLS)) -> Callable[[str], str]:
    @agent(name="Travel", tags=[TAG])
    def answer(question: str) -> str:
        messages: list[Any] = [
            {"role": "system", "content": "You help travellers. Use the tools for facts and sums. Answer briefly."},
            {"role": "user", "content": question},
        ]
        for _ in range(_MOST_TURNS):
            completion = client.chat.completions.create(
                model=model, messages=messages, tools=[_definition(name) for name in tools]
            )
            reply = completion.choices[0].message
            if not reply.tool_calls:
                return reply.content or ""
            messages.append(reply.model_dump(exclude_none=True))
            messages += [{"role": "tool", "tool_call_id": call.id, "content": _use(call)} for call in reply.tool_calls]
        raise RuntimeError(f"No answer after {_MOST_TURNS} turns.")

    return answer


def _use(call: Any) -> str:
    """A tool's failure goes back to the model, which may try another way."""
    try:
        return json.dumps(TOOLS[call.function.name][0](**json.loads(call.function.arguments)), ensure_ascii=False)
    except (LookupError, ValueError, TypeError, SyntaxError, ArithmeticError) as error:
        return json.dumps({"error": str(error)})
