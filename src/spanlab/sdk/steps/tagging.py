"""`context()`: tags and a conversation for every span in a block or a function."""

from collections.abc import Callable
from dataclasses import replace
from types import TracebackType
from typing import Any, cast

from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN

from spanlab.sdk.provider import current_tracer
from spanlab.sdk.scope import Entries, TagBlock, Tags, as_tags, current_scope, with_scope
from spanlab.sdk.steps.wrapping import Call, traced


class Tagging:
    def __init__(self, tags: tuple[str, ...], conversation: str | None) -> None:
        self._tags, self._conversation = tags, conversation
        self._entries: Entries[TagBlock] = Entries()

    def __enter__(self) -> None:
        self._entries.enter(*self._open())

    def __exit__(self, *_: object) -> None:
        self._entries.leave().end()

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        return cast("Function", traced(function, lambda *_: _TaggedCall(function, *self._open())))

    def _open(self) -> tuple[TagBlock, Context]:
        current_tracer()  # joins the program's provider, so that other libraries' spans are tagged too
        outer = current_scope()
        tags = tuple(dict.fromkeys(outer.tags + self._tags))
        conversation = outer.conversation if self._conversation is None else self._conversation
        block = TagBlock(tags, conversation, outer.block)
        return block, with_scope(replace(outer, tags=tags, conversation=conversation, block=block))


class _TaggedCall(Call):
    """A call with no span of its own."""

    __slots__ = ("_block",)

    def __init__(self, function: Callable[..., Any], block: TagBlock, within: Context) -> None:
        self.function, self._block, self.context, self.span = function, block, within, INVALID_SPAN

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        super().__exit__(kind, error, traceback)
        if error is not None:
            self.finish_stream()

    def yielded(self, item: object) -> None:
        pass

    def finish(self, result: object) -> None:
        self.finish_stream()

    def finish_stream(self) -> None:
        self._block.end()


def context(*, tags: Tags = (), conversation: str | int | None = None) -> Tagging:
    """Tag every span that starts inside the block or the decorated function, whoever writes it. Nested tags add up."""
    return Tagging(as_tags(tags), None if conversation is None else str(conversation))
