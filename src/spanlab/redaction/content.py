"""Where each framework keeps prompts, replies, arguments and results, for when content is not to be captured."""

import re
from functools import lru_cache

import orjson

from spanlab.model import Attributes, Json

_CONTENT = re.compile(
    r"""(?x)(?:
      spanlab\.(?:input|output)
    | gen_ai\.(?:input\.messages|output\.messages|system_instructions|prompt(?!\.name)|completion|content|event\.content
        |tool\.(?:definitions|description|json_schema|call\.arguments|call\.result|\d+)|agent\.description
        |request\.structured_output_schema|retrieval\.(?:documents|query)|memory\.(?:records|query)
        |evaluation\.explanation|task\.(?:input|output))
    | (?:input|output)\.(?:value|images) | (?:retrieval|reranker)\.(?:\w*documents|query) | embedding\.embeddings
    | llm\.(?:input_messages|output_messages|prompts|choices|prompt_template|function_call|tools|request\.functions)
    | llm\.(?!token_count|cost)\w+\.(?:content|messages|system|choices|input|output|instructions|prompt
        |tools|text|response_format|extra_body|contents|candidates|prediction|data)
    | tool\.(?:description|parameters|json_schema|result) | tool_arguments | tool_response
    | ai\.(?:prompt|values?|embeddings?|schema|documents|toolCall\.(?:args|result|input|output)
        |(?:response|result)\.(?:text|object|toolCalls|reasoning|files))
    | gcp\.vertex\.agent\.(?:tool_call_args|tool_response|data)
    | langfuse\.(?:(?:observation|trace)\.(?:input|output)
        |observation\.metadata\.(?:instructions|tools|response_format|text_format|prompt))
    | mlflow\.(?:span(?:In|Out)puts|chat\.(?:messages|tools)|chunk\.value)
    | traceloop\.(?:entity\.(?:input|output)|prompt\.template\w*)
    | pydantic_ai\.(?:all_messages|instructions) | all_messages_events | model_request_parameters | logfire\.msg
    | crew_(?:agents|tasks|inputs) | task_description | formatted_(?:description|expected_output)
    | final_result | system_prompt | instructions | events | embeddings | tools | inputs? | outputs? | prompt
    | completion | messages? | content
    )(?:\.(?!mime_type|type$)|$)"""
)
# Whole requests and replies, which are the only place where some frameworks keep the model's name and the usage.
_PAYLOADS = frozenset(
    {
        "spanlab.request.parameters",
        "llm.invocation_parameters",
        "request_data",
        "response_data",
        "gcp.vertex.agent.llm_request",
        "gcp.vertex.agent.llm_response",
    }
)
# On any other span these hold a function's arguments or result, where even a `model` is the user's own data.
_MODEL_PAYLOADS = _PAYLOADS | {"input.value", "output.value", "mlflow.spanInputs", "mlflow.spanOutputs"}
_MODEL_KINDS = ("LLM", "EMBEDDING", '"LLM"', '"CHAT_MODEL"', '"EMBEDDING"')
_SETTINGS = re.compile(
    r"model(?:_name|_version)?|usage(?:_metadata)?|stream|temperature|top_[pk]|seed|n|max_\w*tokens|\w+_penalty"
    r"|reasoning_effort|service_tier|finish_reason|chunk_count"
)


@lru_cache(maxsize=4096)
def _is_content(key: str) -> bool:
    return _CONTENT.match(key) is not None


def without_content(attributes: Attributes) -> Attributes:
    """The same mapping when it holds no content."""
    kind = attributes.get("openinference.span.kind") or attributes.get("mlflow.spanType")
    payloads = _MODEL_PAYLOADS if kind in _MODEL_KINDS else _PAYLOADS
    kept = {}
    for key, value in attributes.items():
        if key in payloads:
            if settings := _settings(value):
                kept[key] = settings
        elif not _is_content(key):
            kept[key] = value
    return attributes if kept == attributes else kept


def _settings(payload: Json) -> str | None:
    try:
        fields = orjson.loads(payload)
    except orjson.JSONDecodeError:
        return None
    if not isinstance(fields, dict):
        return None
    kept = {key: value for key, value in fields.items() if _SETTINGS.fullmatch(key)}
    # Emptied and not removed, so that what is left still reads as a request or a reply.
    emptied: dict[str, Json] = {
        key: [] for key in ("messages", "input", "choices", "output", "content") if key in fields
    }
    return orjson.dumps(kept | emptied).decode() if kept else None
