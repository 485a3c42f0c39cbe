"""Datasets from pydantic-evals' own YAML and JSON files, and from plain tables."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_evals import Dataset
from pydantic_evals.evaluators import ReportEvaluator

from spanlab.evals.expectations import answers, steps, tool_calls
from spanlab.evals.judging.judge import Judge
from spanlab.evals.rows import JSON_LINES, SHEETS, Row, list_records, name_fields, parse_json, read_rows, read_text
from spanlab.model import Json, SpanlabError

MAX_DEPTH = 200
MAX_VALUES = 20_000_000
_CHARACTERS_A_VALUE = 16

EXPECTATIONS = tuple(
    kind
    for module in (steps, answers, tool_calls)
    for name, kind in vars(module).items()
    if name.startswith("expect_") and name != "expect_that"
)
"""The expectations that a file can name, for `custom_evaluator_types` too."""

COLUMNS = {
    "inputs": ("input", "prompt", "question", "query"),
    "expected_output": ("expected", "expected_answer", "reference", "ground_truth", "ideal", "target", "answer"),
    "name": ("case", "case_name", "id", "case_id"),
    "metadata": (),
    "evaluators": (),
}
_CASE_DEPTH = 4  # The file, its mapping, the list of cases, and a case.
_INPUT_OR_ANSWER = {heading for field in ("inputs", "expected_output") for heading in (field, *COLUMNS[field])}
_NOT_AS_IT_LOOKS = re.compile(r"yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|0[0-7]+|[1-9]\d*(:[0-5]?\d)+")


def load_dataset(path: str | os.PathLike[str], *, custom_evaluator_types: Sequence[Any] = ()) -> Dataset[Any, Any, Any]:
    """The cases in a .yaml, .json, .jsonl, .csv or .tsv file. A file with no cases is an error.

    The file may name pydantic-evals' evaluators, spanlab's expectations and Judge, and `custom_evaluator_types`.
    """
    path = Path(path).expanduser()
    document = _read_document(path)
    if not document.get("cases"):
        raise SpanlabError(f"{path} has no cases.")
    of_reports = [one for one in custom_evaluator_types if isinstance(one, type) and issubclass(one, ReportEvaluator)]
    of_cases = [*EXPECTATIONS, Judge, *(one for one in custom_evaluator_types if one not in of_reports)]
    try:
        return Dataset[Any, Any, Any].from_dict(document, of_cases, of_reports, default_name=path.stem)
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(str(step + 1 if isinstance(step, int) else step) for step in first["loc"])
        raise SpanlabError(f"{path}: {place.replace('cases ', 'case ', 1)}: {first['msg']}.") from None
    except ExceptionGroup as group:
        raise SpanlabError(f"{path}: {group.exceptions[0]}") from None
    except ValueError as error:
        raise SpanlabError(f"{path}: {error}") from None


def _read_document(path: Path) -> dict[str, Json]:
    """Any supported file, in the shape of a pydantic-evals file."""
    suffix = path.suffix.lower()
    if suffix in (*SHEETS, *JSON_LINES):
        return _from_rows(read_rows(path, COLUMNS, required=["inputs"]))
    if suffix not in (".yaml", ".yml", ".json"):
        raise SpanlabError(f"Cannot tell which format {path} has. Use .yaml, .json, .jsonl, .csv or .tsv.")
    text = read_text(path)
    if not text.strip():
        return {}
    document = parse_json(text, path) if suffix == ".json" else _parse_yaml(text, path)
    if isinstance(document, dict) or document is None:
        return document or {}
    return _from_rows(name_fields(list_records(document, path), COLUMNS))


def _from_rows(rows: Sequence[Row]) -> dict[str, Json]:
    cases = [_case(row) for row in rows]
    # A table's ids often repeat, as a label for a group of rows, but a dataset's names may not.
    seen: Counter[str] = Counter()
    for case in cases:
        if (name := case.get("name")) is not None:
            seen[name] += 1
            case["name"] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return {"cases": cases}


def _case(row: Row) -> dict[str, Json]:
    case = dict(row.fields)
    if "inputs" not in case:
        names = ", ".join(("inputs", *COLUMNS["inputs"]))
        raise SpanlabError(f"{row.place}: the row has no input. Give it one of: {names}.")
    if "name" in case:
        case["name"] = str(case["name"])
    if row.others:
        given = case.get("metadata", {})
        case["metadata"] = {**(given if isinstance(given, dict) else {"metadata": given}), **row.others}
    return case


def _parse_yaml(text: str, path: Path) -> Json:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _check_yaml_size(_without_slips(yaml.parse(text, loader), path), path)
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SpanlabError(f"{path}{line}: not valid YAML ({error.problem}).") from None
    except (yaml.YAMLError, ValueError) as error:
        raise SpanlabError(f"{path}: not valid YAML ({str(error).splitlines()[0]}).") from None


def _without_slips(events: Iterable[Any], path: Path) -> Iterator[Any]:
    """YAML keeps only the last of a repeated key, and reads no as false, 010 as 8 and 12:30 as 750."""
    keys: list[set[str | None] | None] = [None]  # For each open mapping. A list has None.
    waiting: list[str | None] = [None]  # At each level, the key whose value comes next.
    for event in events:
        text: Any = getattr(event, "value", None)
        is_plain = text and event.implicit[0]
        if (seen := keys[-1]) is not None and not isinstance(event, yaml.CollectionEndEvent):
            problem = None
            if (key := waiting[-1]) is None:
                if text in seen and text not in (None, "<<"):
                    problem = f"{text[:60]!r} is given twice. Remove one, or start a new case with '- '"
                seen.add(text)
            elif is_plain and len(keys) <= _CASE_DEPTH and key in _INPUT_OR_ANSWER and _NOT_AS_IT_LOOKS.fullmatch(text):
                problem = f"YAML reads {text} as {yaml.safe_load(text)}. Put it in quotes, or write that value"
            if problem:
                raise SpanlabError(f"{path}, line {event.start_mark.line + 1}: {problem}.")
            waiting[-1] = (text or "") if key is None else None
        if isinstance(event, yaml.CollectionStartEvent):
            keys.append(set() if isinstance(event, yaml.MappingStartEvent) else None)
            waiting.append(None)
        elif isinstance(event, yaml.CollectionEndEvent):
            del keys[-1], waiting[-1]
        yield event


def _check_yaml_size(events: Any, path: Path) -> None:
    """libyaml overflows the stack on deep nesting, and a few aliases of aliases can stand for billions of values."""
    values = 0
    open_at: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}
    for event in events:
        values += 1
        if type(event) is yaml.ScalarEvent:
            anchored[event.anchor] = len(event.value) // _CHARACTERS_A_VALUE
            values += anchored[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            open_at.append((event.anchor, values))
            anchored[event.anchor] = MAX_VALUES  # An alias inside its own anchor has no end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_at.pop()
            anchored[anchor] = values - start
        elif isinstance(event, yaml.AliasEvent):
            values += anchored.get(event.anchor, 0)
        if len(open_at) > MAX_DEPTH or values > MAX_VALUES:
            size = f"{MAX_VALUES:,} values or {MAX_VALUES * _CHARACTERS_A_VALUE:,} characters"
            raise SpanlabError(f"{path} nests deeper than {MAX_DEPTH} levels, or holds over {size}.")
