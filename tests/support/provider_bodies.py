"""What the scripted provider says, in each API's format. A stream is pairs of (is a word of the text, event)."""

import json
import re

CREATED = 1_790_000_000
_APIS = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
    "/embeddings": "embeddings",
    "/completions": "completions",
}
_ERRORS = {401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error", 500: "api_error"}


def api_at(path):
    return next((api for ending, api in _APIS.items() if path.partition("?")[0].endswith(ending)), None)


def whole(api, turn, request, number):
    write = {"chat": _chat, "responses": _response, "messages": _message, "embeddings": _embeddings}.get(api, _legacy)
    return write(turn, request, number) | {"model": turn.model or request.get("model")}


def events(api, turn, request, number):
    body = whole(api, turn, request, number)
    if api == "chat":
        return _chat_events(body, (request.get("stream_options") or {}).get("include_usage"))
    if api == "messages":
        return _message_events(body)
    return ((word, event | {"sequence_number": n}) for n, (word, event) in enumerate(_response_events(body)))


def error(api, status, message):
    kind = _ERRORS.get(status, "invalid_request_error" if status < 500 else "api_error")
    if api == "messages":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def error_event(api, message):
    if api == "responses":
        return {"type": "error", "code": "server_error", "message": message, "param": None, "sequence_number": 99}
    return error(api, 500, message)


def _words(text):
    return re.findall(r"\s*\S+|\s+", text or "")


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _calls(turn, number):
    """Each call's id, name and arguments as text."""
    for index, (name, arguments, *given_id) in enumerate(turn.tools):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        yield given_id[0] if given_id else f"call_{number}_{index}", name, text


def _openai_usage(turn, sent, written):
    return {
        f"{sent}_tokens": turn.input_tokens,
        f"{written}_tokens": turn.output_tokens,
        "total_tokens": turn.input_tokens + turn.output_tokens,
        f"{sent}_tokens_details": {"cached_tokens": turn.cache_read_tokens},
        f"{written}_tokens_details": {"reasoning_tokens": turn.reasoning_tokens},
        **({} if turn.cost is None else {"cost": turn.cost}),
    }


def _chat(turn, request, number):
    message = {"role": "assistant", "content": turn.text, "refusal": None}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.tools:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for call_id, name, arguments in _calls(turn, number)
        ]
    reason = "length" if turn.truncated else "tool_calls" if turn.tools else "stop"
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": CREATED,
        "choices": [{"index": n, "message": message, "finish_reason": reason} for n in range(request.get("n") or 1)],
        "usage": _openai_usage(turn, "prompt", "completion"),
    }


def _chat_events(body, with_usage):
    head = {"id": body["id"], "object": "chat.completion.chunk", "created": CREATED, "model": body["model"]}

    def chunk(index, delta, reason=None):
        return head | {"choices": [{"index": index, "delta": delta, "logprobs": None, "finish_reason": reason}]}

    for n, choice in enumerate(body["choices"]):
        message = choice["message"]
        yield False, chunk(n, {"role": "assistant", "content": None if message["content"] is None else ""})
        yield from ((False, chunk(n, {"reasoning_content": w})) for w in _words(message.get("reasoning_content")))
        yield from ((True, chunk(n, {"content": word})) for word in _words(message["content"]))
        for index, call in enumerate(message.get("tool_calls", ())):
            opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
            yield False, chunk(n, {"tool_calls": [opening]})
            for piece in _halves(call["function"]["arguments"]):
                yield False, chunk(n, {"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        yield False, chunk(n, {}, choice["finish_reason"])
    if with_usage:
        yield False, head | {"choices": [], "usage": body["usage"]}
    yield False, "[DONE]"


def _response(turn, request, number):
    output = []
    if turn.reasoning:
        summary = [{"type": "summary_text", "text": turn.reasoning}]
        output.append({"type": "reasoning", "id": f"rs_{number}", "summary": summary})
    if turn.text is not None:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
        output.append(item | {"content": content})
    for call_id, name, arguments in _calls(turn, number):
        item = {"type": "function_call", "id": f"fc_{call_id}", "status": "completed"}
        output.append(item | {"call_id": call_id, "name": name, "arguments": arguments})
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": CREATED,
        "status": "incomplete" if turn.truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if turn.truncated else None,
        "error": None,
        "instructions": request.get("instructions"),
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": request.get("tools", []),
        "usage": _openai_usage(turn, "input", "output"),
    }


def _response_events(body):
    begun = body | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield False, {"type": "response.created", "response": begun}
    for index, item in enumerate(body["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "reasoning": {"summary": []}}.get(item["type"], {"arguments": ""})
        yield False, {"type": "response.output_item.added", "output_index": index, "item": item | empty}
        if item["type"] == "message":
            part, at = item["content"][0], at | {"content_index": 0}
            yield False, {"type": "response.content_part.added", **at, "part": part | {"text": ""}}
            for word in _words(part["text"]):
                yield True, {"type": "response.output_text.delta", **at, "delta": word, "logprobs": []}
            yield False, {"type": "response.output_text.done", **at, "text": part["text"], "logprobs": []}
            yield False, {"type": "response.content_part.done", **at, "part": part}
        elif item["type"] == "reasoning":
            part, at = item["summary"][0], at | {"summary_index": 0}
            yield False, {"type": "response.reasoning_summary_part.added", **at, "part": part | {"text": ""}}
            for word in _words(part["text"]):
                yield False, {"type": "response.reasoning_summary_text.delta", **at, "delta": word}
        else:
            for piece in _halves(item["arguments"]):
                yield False, {"type": "response.function_call_arguments.delta", **at, "delta": piece}
            yield False, {"type": "response.function_call_arguments.done", **at, "arguments": item["arguments"]}
        yield False, {"type": "response.output_item.done", "output_index": index, "item": item}
    yield False, {"type": f"response.{body['status']}", "response": body}


def _message(turn, request, number):
    content = []
    if turn.reasoning:
        content.append({"type": "thinking", "thinking": turn.reasoning, "signature": "c2lnbmVk"})
    if turn.text is not None:
        content.append({"type": "text", "text": turn.text})
    for call_id, name, arguments in _calls(turn, number):
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)})
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "max_tokens" if turn.truncated else "tool_use" if turn.tools else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": turn.input_tokens - turn.cache_read_tokens - turn.cache_write_tokens,
            "output_tokens": turn.output_tokens,
            "cache_read_input_tokens": turn.cache_read_tokens,
            "cache_creation_input_tokens": turn.cache_write_tokens,
            "output_tokens_details": {"thinking_tokens": turn.reasoning_tokens},
        },
    }


def _message_events(body):
    totals = {name: body["usage"][name] for name in ("output_tokens", "output_tokens_details")}
    usage = body["usage"] | {"output_tokens": 1, "output_tokens_details": None}
    yield False, {"type": "message_start", "message": body | {"content": [], "stop_reason": None, "usage": usage}}
    yield False, {"type": "ping"}
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": word} for word in _words(block["text"])]
        elif block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": word} for word in _words(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in _halves(json.dumps(block["input"]))]
        yield False, {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from (("text" in d, {"type": "content_block_delta", "index": index, "delta": d}) for d in deltas)
        yield False, {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield False, {"type": "message_delta", "delta": stop, "usage": totals}
    yield False, {"type": "message_stop"}


def _embeddings(turn, request, number):
    count = len(request["input"]) if isinstance(request["input"], list) else 1
    return {
        "object": "list",
        "data": [{"object": "embedding", "index": n, "embedding": [0.25, -0.5, 1.0]} for n in range(count)],
        "usage": {"prompt_tokens": turn.input_tokens, "total_tokens": turn.input_tokens},
    }


def _legacy(turn, request, number):
    return {
        "id": f"cmpl-{number}",
        "object": "text_completion",
        "created": CREATED,
        "choices": [{"index": 0, "text": turn.text, "finish_reason": "stop"}],
        "usage": _openai_usage(turn, "prompt", "completion"),
    }
