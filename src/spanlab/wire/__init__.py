"""The bodies of OpenAI Chat Completions, OpenAI Responses and Anthropic Messages calls, as messages and back.

The readers take parsed JSON of any shape, tell the formats apart by themselves, and do not raise.
"""

from typing import TYPE_CHECKING

from spanlab._exports import lazy_exports

if TYPE_CHECKING:
    from spanlab.wire.bodies import PATHS, Api, Reply, Request, api_of, read_reply, read_request
    from spanlab.wire.encodings import LARGEST_BODY, Heard, decoded
    from spanlab.wire.genai import genai_message, genai_messages, genai_part, genai_tools
    from spanlab.wire.messages import make_prompt, read_message, read_messages, read_tool, read_tools
    from spanlab.wire.parts import media_at, read_arguments, read_part, read_parts, read_result, read_tool_call
    from spanlab.wire.shapes import dump_json, parse_json
    from spanlab.wire.spans import (
        Failure,
        Outcome,
        call_attributes,
        outcome_attributes,
        read_outcome,
        request_attributes,
        span_name,
        without_credentials,
    )
    from spanlab.wire.streams import read_stream
    from spanlab.wire.usage import read_cost, read_usage
    from spanlab.wire.writing import Answer, answer_error, answer_with, write_request
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "spanlab.wire.bodies": "PATHS Api Reply Request api_of read_reply read_request",
            "spanlab.wire.encodings": "LARGEST_BODY Heard decoded",
            "spanlab.wire.genai": "genai_message genai_messages genai_part genai_tools",
            "spanlab.wire.messages": "make_prompt read_message read_messages read_tool read_tools",
            "spanlab.wire.parts": "media_at read_arguments read_part read_parts read_result read_tool_call",
            "spanlab.wire.shapes": "dump_json parse_json",
            "spanlab.wire.spans": "Failure Outcome call_attributes outcome_attributes "
            "read_outcome request_attributes span_name without_credentials",
            "spanlab.wire.streams": "read_stream",
            "spanlab.wire.usage": "read_cost read_usage",
            "spanlab.wire.writing": "Answer answer_error answer_with write_request",
        },
    )

__all__ = [
    "LARGEST_BODY",
    "PATHS",
    "Answer",
    "Api",
    "Failure",
    "Heard",
    "Outcome",
    "Reply",
    "Request",
    "answer_error",
    "answer_with",
    "api_of",
    "call_attributes",
    "decoded",
    "dump_json",
    "genai_message",
    "genai_messages",
    "genai_part",
    "genai_tools",
    "make_prompt",
    "media_at",
    "outcome_attributes",
    "parse_json",
    "read_arguments",
    "read_cost",
    "read_message",
    "read_messages",
    "read_outcome",
    "read_part",
    "read_parts",
    "read_reply",
    "read_request",
    "read_result",
    "read_stream",
    "read_tool",
    "read_tool_call",
    "read_tools",
    "read_usage",
    "request_attributes",
    "span_name",
    "without_credentials",
    "write_request",
]
