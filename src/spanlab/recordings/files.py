"""The recording file: JSON lines, a header and then one line for each step. Later releases must read every version."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from pydantic import BaseModel, ValidationError

from spanlab.model import Json, Message, Prompt, SpanlabError, Text, Usage
from spanlab.recordings.comparable import as_history
from spanlab.recordings.steps import ModelStep, Recording, Step, ToolStep
from spanlab.wire import genai_message, genai_tools, parse_json, read_message, read_tools
from spanlab.wire.shapes import object_of, present

MARK = "spanlab_recording"
VERSION = 1
MAX_BYTES = 256 * 2**20
_BASES_TRIED = 16
# As a key of the first object. A trace may mention the word, and is never to be written over.
_HAS_MARK = re.compile(rb'[^{]*\{[^{]*"%b"\s*:' % MARK.encode()).match


class _Header(BaseModel):
    spanlab_recording: int
    name: str | None = None
    trace_id: str | None = None
    ordered: bool = True


class _Line(BaseModel, extra="forbid"):
    step: int
    exact: bool = False
    inside: tuple[str, ...] = ()
    error: str | None = None
    error_type: str | None = None


class _ToolLine(_Line):
    tool: str
    arguments: Json = None
    result: Json = None


class _ModelLine(_Line):
    model: str | None
    continues: int | None = None
    keeps: int | None = None
    system: str | None = None
    instructions: str | None = None
    tools: list[dict[str, Json]] = []
    parameters: dict[str, Json] = {}
    messages: list[dict[str, Json]] = []
    reply: dict[str, Json] | None = None
    finish_reason: str | None = None
    response_model: str | None = None
    usage: Usage = Usage()
    status: int | None = None
    partial: bool = False
    one_try: bool = False


def recording_text(recording: Recording) -> str:
    header = {MARK: VERSION, **present(name=recording.name, trace_id=recording.trace_id), "ordered": recording.ordered}
    return "".join(json.dumps(line, ensure_ascii=False, default=str) + "\n" for line in (header, *_lines(recording)))


def _lines(recording: Recording) -> Iterator[Json]:
    earlier: list[ModelStep] = []
    for step in recording.steps:
        if isinstance(step, ToolStep):
            line = {"tool": step.name, **present(arguments=step.arguments, result=step.result)}
        else:
            line = {"model": step.model, **_request_fields(step, earlier[-_BASES_TRIED:]), **_reply_fields(step)}
            earlier.append(step)
        flags = present(exact=step.exact or None, inside=step.inside or None)
        yield {"step": step.number, **line, **present(error=step.error, error_type=step.error_type), **flags}


def _said(step: ModelStep) -> tuple[Message, ...]:
    return (*step.prompt.messages, *([as_history(step.reply)] if step.reply else []))


def _shared(step: ModelStep, base: ModelStep) -> int:
    pairs = list(zip(step.prompt.messages, _said(base), strict=False))
    return next((index for index, (one, other) in enumerate(pairs) if one != other), len(pairs))


def _request_fields(step: ModelStep, earlier: Sequence[ModelStep]) -> dict[str, Json]:
    """Only what is new since the earlier call that has the most in common with this one."""
    prompt, base, kept = step.prompt, ModelStep(number=0), 0
    fields: dict[str, Json] = {}
    if earlier:
        base = earlier[-1]
        if (kept := _shared(step, base)) < len(_said(base)):
            kept, _, base = max((_shared(step, other), other.number, other) for other in earlier)
        fields = present(continues=base.number, keeps=kept if kept < len(_said(base)) else None)
    before = base.prompt
    if step.instructions != base.instructions:
        fields["instructions"] = step.instructions
    if prompt.system != before.system:
        fields["system"] = prompt.system
    if prompt.tools != before.tools:
        fields["tools"] = [{k: v for k, v in tool.items() if k != "type"} for tool in genai_tools(prompt.tools)]
    if prompt.parameters != before.parameters:
        fields["parameters"] = dict(prompt.parameters)
    return fields | {"messages": [_message(message) for message in prompt.messages[kept:]]}


def _reply_fields(step: ModelStep) -> dict[str, Json]:
    return present(
        reply=step.reply and _message(step.reply),
        finish_reason=step.finish_reason,
        response_model=step.response_model if step.response_model != step.model else None,
        usage=present(**asdict(step.usage)) or None,
        status=step.status,
        partial=step.partial or None,
        one_try=step.one_try or None,
    )


def _message(message: Message) -> Json:
    if len(message.parts) == 1 and type(part := message.parts[0]) is Text and message.role != "tool":
        return {"role": message.role, "content": part.text}
    return genai_message(message)


def is_recording(path: Path) -> bool:
    with path.open("rb") as file:
        return _HAS_MARK(file.read(1000)) is not None


def read_recording(path: str | os.PathLike[str]) -> Recording:
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SpanlabError(f"The recording {path} is larger than {MAX_BYTES >> 20} MB.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SpanlabError(f"The recording {path} is not UTF-8 text. Save it as UTF-8.") from None
    header: _Header | None = None
    steps: dict[int, Step] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            if not (fields := object_of(parse_json(line))):
                raise ValueError("it is not a JSON object")
            if header is None:
                header = _read_header(fields)
            elif (step := _read_step(fields, steps)) is not steps.setdefault(step.number, step):
                raise ValueError(f"step {step.number} comes twice")
        except ValidationError as error:
            first = error.errors()[0]
            raise SpanlabError(f"{path}, line {number}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
        except ValueError as error:
            raise SpanlabError(f"{path}, line {number}: {error}.") from None
    if header is None or not steps:
        raise SpanlabError(f"The recording {path} has no steps. Write it again with `spanlab pin`.")
    return Recording(tuple(steps.values()), header.name, header.trace_id, header.ordered)


def _read_header(fields: Mapping[str, Json]) -> _Header:
    if isinstance(version := fields.get(MARK), int) and version > VERSION:
        raise ValueError(f"the recording is in format {version}; upgrade spanlab to read it")
    return _Header.model_validate(fields)


def _read_step(fields: Mapping[str, Json], earlier: Mapping[int, Step]) -> Step:
    line = (_ToolLine if "tool" in fields else _ModelLine).model_validate(fields)
    common: dict[str, Json] = {name: getattr(line, name) for name in _Line.model_fields if name != "step"}
    if isinstance(line, _ToolLine):
        return ToolStep(number=line.step, name=line.tool, arguments=line.arguments, result=line.result, **common)
    assert isinstance(line, _ModelLine)
    base = ModelStep(number=0) if line.continues is None else earlier.get(line.continues)
    if not isinstance(base, ModelStep):
        raise ValueError(f"it continues step {line.continues}, which is not an earlier model call")
    prompt = Prompt(
        line.system if "system" in fields else base.prompt.system,
        (*_said(base)[: line.keeps], *map(read_message, line.messages)),
        read_tools(line.tools) if "tools" in fields else base.prompt.tools,
        line.parameters if "parameters" in fields else base.prompt.parameters,
    )
    return ModelStep(
        number=line.step,
        model=line.model,
        prompt=prompt,
        instructions=line.instructions if "instructions" in fields else base.instructions,
        reply=read_message(line.reply, "assistant") if line.reply else None,
        finish_reason=line.finish_reason,
        response_model=line.response_model,
        usage=line.usage,
        status=line.status,
        partial=line.partial,
        one_try=line.one_try,
        **common,
    )
