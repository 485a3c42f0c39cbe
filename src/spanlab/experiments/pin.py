"""A trace as a recording and a pytest file that replays it."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanlab.evals.suites.loading import load_function
from spanlab.experiments.pin_source import PinnedTest, check_importable, source_of
from spanlab.exporters.dataset_rows import tool_order_varies
from spanlab.files import replacing
from spanlab.model import Json, SpanlabError, Trace, UsageError, attributes
from spanlab.model.signatures import signature_of
from spanlab.recordings import Recording, recording_of
from spanlab.recordings.comparable import Ignore
from spanlab.recordings.files import recording_text
from spanlab.recordings.making import tools_around
from spanlab.sdk.recording import how_to_mark, offline, unmarked_tools
from spanlab.wire import parse_json


@dataclass(frozen=True, slots=True)
class Pinned:
    test_path: Path
    recording_path: Path
    recording: Recording
    live_tools: tuple[str, ...]


def pin(
    trace: Trace,
    call: str,
    output: Path,
    *,
    input: str | None = None,
    live_tools: bool = False,
    ignore: Sequence[str] = (),
    force: bool = False,
) -> Pinned:
    """Writes the test at `output`, and its recording in `recordings/` beside it. The function is imported, not run."""
    if output.suffix != ".py":
        raise UsageError(f"The test file {output} should end in .py.")
    name = output.stem.removeprefix("test_").removesuffix("_test")
    recording_path = output.parent / "recordings" / f"{name}.jsonl"
    if not force and (taken := next((path for path in (output, recording_path) if path.exists()), None)):
        raise SpanlabError(f"{taken} already exists. Choose another name, or give --force to replace it.")
    Ignore(ignore)
    recording = recording_of(trace)
    module, attribute = check_importable(call)
    with offline():
        function = load_function(call)
    live: list[str] = []
    while unmarked := unmarked_tools(recording, live):  # A live tool may call further tools.
        live += unmarked
    if live and not live_tools:
        raise SpanlabError(f"{how_to_mark(live)} To have the test run them for real, give --live-tools.")
    _refuse_embeddings(trace, live)
    args, kwargs = _arguments(trace, function, call, input)
    steps = recording.tool_steps(live)
    include_failed = not any(step.optional for step in steps)
    test = PinnedTest(
        name=name,
        trace_id=trace.trace_id,
        module=module,
        attribute=attribute,
        import_from=_import_root(module, output),
        recording=recording_path.relative_to(output.parent),
        args=args,
        kwargs=kwargs,
        live_tools=live,
        all_tools_live=bool(live) and all(step.name in live for step in steps),
        ignore=ignore,
        tools=[step.name for step in steps if step.error is None or include_failed],
        include_failed=include_failed,
        any_order=not recording.ordered or tool_order_varies(trace),
        status=trace.status,
        error=trace.error,
        answer=_answer(trace),
    )
    for path, text in ((recording_path, recording_text(recording)), (output, source_of(test))):
        with replacing(path) as file:
            file.write(text)
    return Pinned(output, recording_path, recording, tuple(live))


def _refuse_embeddings(trace: Trace, live: Sequence[str]) -> None:
    around = tools_around(trace)
    for span in trace.model_calls:
        if span.kind == "embedding" and all(tool in live for tool in around[span.span_id]):
            raise SpanlabError(
                f"{span.name!r} ({span.span_id}) is an embeddings call, and traces do not keep vectors. "
                "Mark the function that searches with @spanlab.tool, and trace the run again."
            )


def _arguments(
    trace: Trace, function: Callable[..., Any], call: str, given: str | None
) -> tuple[list[Json], dict[str, Json]]:
    """The first reading of the run's input that the function's signature accepts."""
    signature = signature_of(function)
    first = next(iter(signature.parameters.values()), None)
    wants_text = first is not None and first.annotation in (str, "str")
    question = next((span.input for span in trace.model_calls if span.kind == "llm"), None)
    if given is None:
        recorded, by_name = trace.input, attributes.INPUT in trace.root.attributes
    else:
        parsed = parse_json(given)
        recorded, by_name = parsed if isinstance(parsed, (dict, list)) else given, True
    readings: list[tuple[list[Json], dict[str, Json]]] = []
    if by_name and isinstance(recorded, dict):
        readings.append(([], recorded))
        if given is None:
            recorded = next(iter(recorded.values())) if len(recorded) == 1 else None
    wants_structure = first is not None and not wants_text and (by_name or first.annotation is not first.empty)
    if given is not None and wants_text:
        readings.append(([given], {}))
    elif isinstance(recorded, str) or (recorded is not None and (wants_structure or question is None)):
        readings.append(([recorded], {}))
    elif question is not None:
        readings.append(([question], {}))
    for args, kwargs in readings if given is not None else [*readings, ([], {})]:
        try:
            signature.bind(*args, **kwargs)
        except TypeError:
            continue
        return args, kwargs
    raise UsageError(
        f"{call} takes {signature}, which the run's input does not fit. "
        """Give the input with --input: text, or arguments by name as in '{"question": "..."}'."""
    )


def _answer(trace: Trace) -> Json:
    """A graph's output is its whole state, whose last message is the answer."""
    output = trace.output
    if isinstance(output, dict) and "messages" in output:
        return next((call.output for call in reversed(trace.model_calls) if call.kind == "llm"), None)
    return output


def _import_root(module: str, output: Path) -> Path | None:
    """The way from the test's folder to the working folder, when that is where the module was found."""
    file = getattr(sys.modules.get(module), "__file__", None)
    local = Path.cwd().joinpath(*module.split(".")).resolve()
    if file is None or Path(file).resolve() not in (local.with_suffix(".py"), local / "__init__.py"):
        return None
    return Path(os.path.relpath(Path.cwd().resolve(), output.parent.resolve()))
