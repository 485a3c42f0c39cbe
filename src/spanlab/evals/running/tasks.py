"""Calling the user's task, whatever its shape: sync, async or a generator, with the inputs or the whole case."""

import asyncio
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from pydantic_evals import Case

from spanlab.model.signatures import signature_of

type AnyCase = Case[Any, Any, Any]


class Workers:
    """Threads for sync tasks. Unlike an executor's, one that hangs can be left behind, and does not delay exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._started = 0

    async def run(self, function: Callable[[], Any]) -> Any:
        future: Future[Any] = Future()
        self._calls.put((functools.partial(contextvars.copy_context().run, function), future))
        if not self._idle.acquire(blocking=False):
            self._started += 1
            threading.Thread(target=self._serve, name="spanlab-task", daemon=True).start()
        result, error = await asyncio.wrap_future(future)
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        for _ in range(self._started):
            self._calls.put(None)

    def _serve(self) -> None:
        while call := self._calls.get():
            function, future = call
            if not future.set_running_or_notify_cancel():
                self._idle.release()
                continue
            # The exception travels as a value, because an asyncio future cannot hold StopIteration.
            outcome: tuple[object, BaseException | None]
            try:
                outcome = function(), None
            except BaseException as error:
                outcome = None, error
            self._idle.release()
            future.set_result(outcome)


class Task:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
        try:
            parameters = dict(signature_of(function).parameters)
        except TypeError, ValueError:  # Some built-in functions have no signature.
            parameters = {"inputs": inspect.Parameter("inputs", inspect.Parameter.POSITIONAL_ONLY)}
        self._wants_case = parameters.pop("case", None) is not None
        self._parameters = parameters

    async def call(self, case: AnyCase, workers: Workers) -> Any:
        call = self._bound(case)
        result = call() if self._is_async else await workers.run(call)
        if inspect.isawaitable(result):
            result = await result
        if inspect.isasyncgen(result):
            return _joined([piece async for piece in result])
        return _joined(await workers.run(lambda: list(result))) if inspect.isgenerator(result) else result

    def _bound(self, case: AnyCase) -> Callable[[], Any]:
        named = {"case": case} if self._wants_case else {}
        inputs = _own_copy(case.inputs)
        if not self._parameters:
            return functools.partial(self._function, **named)
        if self._takes_by_name(inputs):
            return functools.partial(self._function, **inputs, **named)
        return functools.partial(self._function, inputs, **named)

    def _takes_by_name(self, inputs: object) -> bool:
        """Whether the inputs are the task's arguments by name, as a recorded agent's are, and not one argument."""
        if not isinstance(inputs, Mapping) or not inputs or not inputs.keys() <= self._parameters.keys():
            return False
        return len(inputs) > 1 or self._parameters[next(iter(inputs))].annotation in (str, "str")


def _own_copy(value: Any) -> Any:
    """An agent that appends to a list of messages must not change what the next repeat or variant is given."""
    if type(value) is dict:
        return {key: _own_copy(member) for key, member in value.items()}
    return [_own_copy(member) for member in value] if type(value) is list else value


def _joined(pieces: list[Any]) -> Any:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces
