"""Format 1 is kept for good. The file here holds every field, and is never written again."""

from pathlib import Path

from spanlab.model import (
    Media,
    Message,
    OtherPart,
    Prompt,
    Reasoning,
    Text,
    ToolCall,
    ToolDefinition,
    ToolResult,
    Usage,
)
from spanlab.recordings import Recording, load_recording
from spanlab.recordings.files import recording_text
from spanlab.recordings.steps import ModelStep, ToolStep

FILE = Path(__file__).with_name("format-1-every-field.jsonl")
QUESTION = Message("user", (Text("Bø?"), Media("image", "image/png", uri="sha256:" + "ab" * 32)))
ASKING = (OtherPart("server_tool_use", {"type": "server_tool_use", "id": "s"}), ToolCall("a", "look", {"n": 1}))
HISTORY = (QUESTION, Message("assistant", ASKING), Message("tool", (ToolResult("a", {"rain": True}, "look"),)))
TOOLS = (ToolDefinition("look", "Looks.", {"type": "object"}, strict=True),)
RECORDING = Recording(
    (
        ModelStep(
            number=1,
            exact=True,
            model="m",
            prompt=Prompt("Be brief.", (QUESTION,), TOOLS, {"temperature": 0}),
            instructions="Be kind.",
            reply=Message("assistant", (Reasoning("Hm.", "c2ln"), *ASKING)),
            finish_reason="tool_use",
            response_model="m-1",
            usage=Usage(20, 5, 8, 2, 3),
        ),
        ToolStep(number=2, name="look", arguments={"n": 1}, result={"rain": True}),
        ToolStep(number=3, name="fetch", inside=("look",), error="KeyError: 'n'", error_type="KeyError"),
        ModelStep(
            number=4,
            model="m",
            prompt=Prompt("Be brief.", HISTORY, TOOLS, {"temperature": 0}),
            instructions="Be kind.",
            error="HTTP 429: Slow down",
            error_type="rate_limit_error",
            status=429,
            one_try=True,
        ),
        ModelStep(
            number=5,
            prompt=Prompt(None, (QUESTION, Message("user", (Text("Again"),)))),
            reply=Message("assistant", (Text("It"),)),
            error="The reply was cut.",
            partial=True,
        ),
    ),
    "invoke_agent weather",
    "ab" * 16,
    ordered=False,
)


def test_every_field_is_read():
    assert load_recording(FILE) == RECORDING


def test_every_field_is_written_as_it_was():
    assert recording_text(RECORDING) == FILE.read_text(encoding="utf-8")
