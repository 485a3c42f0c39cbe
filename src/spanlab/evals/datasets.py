"""Datasets from pydantic-evals' own YAML and JSON files, and from plain tables."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_evals import Dataset
from pydantic_evals.evaluators import ReportEvaluator

from spanlab.evals.expectations import answers, steps, tool_calls
from spanlab.evals.judging.judge import Judge
from spanlab.evals.rows import (
    JSON_LINES,
    SHEETS,
    Row,
    list_records,
    name_fields,
    parse_json,
    read_rows,
    read_text,
)
from spanlab.evals.yaml_reading import parse_yaml
from spanlab.model import Json, SpanlabError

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
_INPUT_OR_ANSWER = {heading for field in ("inputs", "expected_output") for heading in (field, *COLUMNS[field])}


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
    document = parse_json(text, path) if suffix == ".json" else parse_yaml(text, path, _INPUT_OR_ANSWER)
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
