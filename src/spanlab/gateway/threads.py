"""Finds the earlier call that a request continues, from the history that the request repeats."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

from spanlab.gateway.calls import Call
from spanlab.model import Json, Message, ToolResult
from spanlab.wire import dump_json
from spanlab.wire.shapes import string_of

_REMEMBERED = 30_000
"""Keys, of which a call leaves up to three."""


class Threads[T]:
    """Remembers one value for each reply. Only digests of the messages are kept."""

    def __init__(self) -> None:
        self._by_key: dict[bytes, list[T]] = {}

    def remember(self, call: Call, value: T) -> None:
        reply = call.outcome.reply
        keys = [_key("response", reply.id)] if reply.id else []
        if reply.message is not None:
            keys += _history_keys(call, (*call.request.prompt.messages, reply.message))
        if _on_server(call):
            keys.append(_key("conversation", call.conversation))
        for key in keys:
            # A server that repeats itself gives many runs one key, and each needs its own value back.
            self._by_key[key] = [*self._by_key.pop(key, ())[-255:], value]
        while len(self._by_key) > _REMEMBERED:
            del self._by_key[next(iter(self._by_key))]

    def continued_by(self, call: Call) -> Sequence[T]:
        """The values of the replies that this call may be following, oldest first."""
        prompt = call.request.prompt
        keys: Iterable[bytes] = ()
        if previous := string_of(prompt.parameters.get("previous_response_id")):
            keys = [_key("response", previous)]
        elif _on_server(call):
            return self._by_key.get(_key("conversation", call.conversation), [])[-1:]
        elif answered := len(prompt.messages) - len(news(call)):
            keys = _history_keys(call, prompt.messages[:answered])
        return next((self._by_key[key] for key in keys if key in self._by_key), ())


def news(call: Call) -> tuple[Message, ...]:
    """The messages that follow the model's last one."""
    messages = call.request.prompt.messages
    last = next((n for n in reversed(range(len(messages))) if messages[n].role == "assistant"), -1)
    return messages[last + 1 :]


def results(call: Call) -> list[ToolResult]:
    return [part for message in news(call) for part in message.parts if type(part) is ToolResult]


def _on_server(call: Call) -> bool:
    return bool(call.request.prompt.parameters.get("conversation"))


def _history_keys(call: Call, history: Sequence[Message]) -> Iterator[bytes]:
    """The system text is left out, because agents change it from turn to turn and when they hand over."""
    yield _key("history", call.conversation, [_gist(message) for message in history if message.role != "system"])
    if history[-1].tool_calls:
        # The calls' ids still tell the run when a program has trimmed or summarised what came before them.
        yield _key("tools", call.conversation, _gist(history[-1])[-1])


def _gist(message: Message) -> list[Json]:
    """What survives being sent back: programs drop reasoning, and trim or reformat the rest."""
    answers = [part.id for part in message.parts if type(part) is ToolResult]
    return [message.role, (message.text or "").strip(), answers, [[c.id, c.name] for c in message.tool_calls]]


def _key(*parts: Json) -> bytes:
    return hashlib.blake2b(dump_json(parts), digest_size=16).digest()
