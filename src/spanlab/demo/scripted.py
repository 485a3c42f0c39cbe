"""A stand-in for a model: a few rules behind a Chat Completions endpoint on 127.0.0.1. It is no language model."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from spanlab.demo.agent import FORECASTS
from spanlab.model import Json, Message, Part, Prompt, Text, ToolCall, ToolResult, Usage, as_text
from spanlab.wire import Reply, answer_with, read_request

MODEL = "gpt-6-luna"
"""The name that the scripted calls are recorded and priced under."""
_SECTION = re.compile(r"<(\w+)-(\w{8})>\n(.*?)\n</\1-\2>", re.DOTALL)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def _as_agent(prompt: Prompt) -> tuple[Part, ...]:
    question = prompt.messages[0].text or ""
    city = next((city for city in FORECASTS if city in question), "Atlantis")
    parts = [part for message in prompt.messages for part in message.parts]
    asked = {part.id: part.name for part in parts if isinstance(part, ToolCall)}
    seen = {asked[part.id]: json.loads(as_text(part.result)) for part in parts if isinstance(part, ToolResult)}

    def call(name: str, **arguments: str) -> ToolCall:
        return ToolCall(f"call_{uuid4().hex[:12]}", name, arguments)

    if "weather" not in seen:
        sights = [call("search", query=f"what to see in {city}")] if "see" in question else []
        return Text("I need the forecast first."), call("weather", city=city), *sights
    if "error" in seen["weather"]:
        return (Text("I have no forecast for that place."),)
    celsius, sky = seen["weather"]["celsius"], seen["weather"]["sky"]
    if "calculator" not in seen and any(tool.name == "calculator" for tool in prompt.tools):
        return Text("That is in Celsius."), call("calculator", expression=f"{celsius} * 9 / 5 + 32")
    fahrenheit = seen.get("calculator", celsius * 2 + 30)  # with no calculator, it goes by a rule of thumb
    advice = "".join(f" Go and see {sight}." for sight in seen.get("search", ()))
    return (Text(f"It is {fahrenheit:g}°F in {city}, with {sky}.{advice}"),)


def _as_judge(sections: dict[str, str]) -> tuple[Part, ...]:
    """It only checks numbers: against the reference or, with none, against everything else that it was shown."""
    output = sections.pop("output")
    known = {float(number) for number in _NUMBER.findall(sections.get("reference") or " ".join(sections.values()))}
    wrong = [number for number in _NUMBER.findall(output) if float(number) not in known]
    reason = f"Nothing supports the figure {wrong[0]}." if wrong else "Every figure is supported."
    return (Text(json.dumps({"reason": reason, "score": 2 if wrong else 10})),)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        request = read_request(json.loads(body))
        sections = {name: text for name, _, text in _SECTION.findall(request.prompt.messages[0].text or "")}
        message = Message("assistant", _as_judge(sections) if "output" in sections else _as_agent(request.prompt))
        usage = Usage(len(body) // 4, len(repr(message.parts)) // 4)
        finish = "tool_calls" if message.tool_calls else "stop"
        answer = answer_with("chat", request, Reply((message,), (finish,), usage, id=f"scripted-{uuid4().hex}"))
        time.sleep(0.02)
        self.send_response(answer.status)
        self.send_header("content-type", answer.content_type)
        self.end_headers()
        self.wfile.writelines(answer.chunks)

    def log_message(self, format: str, *args: Json) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def scripted_model() -> Iterator[str]:
    """Gives the base URL for an OpenAI client."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
