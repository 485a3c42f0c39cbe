"""`recorded()`: a block in which model calls and tool calls are answered from a trace."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from opentelemetry.context import create_key, get_value, set_value

from spanlab.exporters.policy import current_redactor
from spanlab.files import replacing
from spanlab.model import SpanlabError, UsageError
from spanlab.recordings.comparable import Patterns
from spanlab.recordings.environment import dummy_keys, recording_again
from spanlab.recordings.files import is_recording, recording_text
from spanlab.recordings.making import recording_of
from spanlab.recordings.player import Player
from spanlab.recordings.sources import Source, load_recording
from spanlab.recordings.steps import Recording
from spanlab.sdk.answers import ToolRequest, answering_tools, everywhere, marked_tools
from spanlab.sdk.capturing import capture
from spanlab.sdk.clients import Asked, answering
from spanlab.sdk.recorded_tools import ToolTypes
from spanlab.sdk.scope import current_scope, inside, with_scope
from spanlab.wire import Answer

type Mode = Literal["recorded", "live"]

_REPLAY = create_key("spanlab-replay")


@contextmanager
def recorded(
    source: Source,
    *,
    models: Mode = "recorded",
    tools: Mode = "recorded",
    live_tools: Collection[str] = (),
    ignore: Patterns = (),
) -> Iterator[None]:
    """Answer the block's model calls and `@tool` calls from a recording file, a trace file or a Trace.

    Raises Divergence for a call that is not in the recording, even if the program catches it, and for a recorded
    call that is never made. The tools in `live_tools` run for real. What the `ignore` patterns match may differ.
    """
    __tracebackhide__ = True
    for option, mode in (("models", models), ("tools", tools)):
        if mode not in ("recorded", "live"):
            raise UsageError(f"{option} should be 'recorded' or 'live', not {mode!r}.")
    if recording_again() and isinstance(source, (str, os.PathLike)) and _may_replace(path := Path(source).expanduser()):
        with capture(everywhere=True) as captured:
            captured._sink.reaches_workers = False  # a replay cannot answer them
            yield
        if not captured.traces:
            raise SpanlabError(f"The block made no model call and no tool call, so {path} was not recorded.")
        text = recording_text(recording_of(*captured.traces))
        with replacing(path) as file:
            file.write(text)
        return
    recording = load_recording(source)
    live = frozenset([live_tools] if isinstance(live_tools, str) else live_tools)
    if tools == "recorded" and (unmarked := unmarked_tools(recording, live)):
        raise SpanlabError(f"{how_to_mark(unmarked)} To run them for real, pass live_tools={unmarked!r}.")
    replay = _Replay(recording, models == "recorded", tools == "recorded", live, ignore)
    try:
        with replay.answering():
            yield
    except BaseException as error:
        # Whatever followed the first divergence is only its effect.
        first = replay.player.divergence
        if first is None or first is error or isinstance(error, (KeyboardInterrupt, GeneratorExit)):
            raise
        raise first from None
    replay.player.finish()


@contextmanager
def offline() -> Iterator[None]:
    """For importing a program under test: a model client can be made with no key, and no model call is sent."""
    with dummy_keys(), answering(_refuse):
        yield


def _refuse(asked: Asked) -> None:
    raise SpanlabError(
        f"A model was called at {asked.path} under spanlab.offline(), and the call was not sent. "
        'If a module makes it when it is imported, put it under `if __name__ == "__main__":`.'
    )


def _may_replace(path: Path) -> bool:
    """A trace file is the user's own data, and is replayed whatever the option says."""
    return not path.exists() or is_recording(path)


def unmarked_tools(recording: Recording, live: Collection[str] = ()) -> list[str]:
    """The tools that a replay would have to answer, but that no imported function is marked as."""
    names = dict.fromkeys(step.name for step in recording.tool_steps(live))
    return [name for name in names if name not in marked_tools and name not in live]


def how_to_mark(names: list[str]) -> str:
    return (
        f"The recording holds tools that are not marked, and so cannot be replayed: {', '.join(names)}. "
        "Put @spanlab.tool on each function, under any framework's decorator, with name= if the function's name "
        "differs, and import it before the replay starts."
    )


class _Replay:
    def __init__(self, recording: Recording, models: bool, tools: bool, live: frozenset[str], ignore: Patterns) -> None:
        self._models, self._tools, self._live = models, tools, live
        self._types: dict[object, ToolTypes] = {}
        self.player = Player(
            recording, models=models, tools=tools, live_tools=live, ignore=ignore, redactor=current_redactor()
        )

    @contextmanager
    def answering(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(inside(set_value(_REPLAY, self)))
            stack.enter_context(answering(self._answer_in_context))
            stack.enter_context(answering_tools(self))
            everywhere.append(self)
            stack.callback(everywhere.remove, self)
            if self._models:
                stack.enter_context(dummy_keys())
                stack.enter_context(inside(with_scope(replace(current_scope(), replayed=True))))
            yield

    def _answer_in_context(self, asked: Asked) -> Answer | None:
        """Replays that run side by side each answer their own tasks. A thread that knows of none gets the latest."""
        own = get_value(_REPLAY)
        return (own if isinstance(own, _Replay) else self)._answer(asked)

    def _answer(self, asked: Asked) -> Answer | None:
        __tracebackhide__ = True
        if not self._models or current_scope().judge:
            return None
        if asked.api is None or asked.api == "embeddings":
            raise self.player.diverge(
                f"The run called {asked.path}, which was not sent. A recording cannot answer it: it answers the chat "
                "calls of the OpenAI and Anthropic clients. Make that call inside a function marked @spanlab.tool, "
                'whose result is recorded, or pass models="live".'
            )
        return self.player.model_call(asked.api, asked.request)

    def answers(self, name: str) -> bool:
        return self._tools and name not in self._live

    def __call__(self, request: ToolRequest) -> object:
        __tracebackhide__ = True
        if (types := self._types.get(request.function)) is None:
            types = self._types[request.function] = ToolTypes(request.function)
        return types.result(self.player.tool_call(types.asked(request.name, request.arguments)))
