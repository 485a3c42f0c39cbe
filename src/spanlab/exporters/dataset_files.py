"""Writes pydantic-evals dataset files one case at a time, so that time and memory stay small."""

import functools
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

import yaml

from spanlab.files import replacing
from spanlab.model import Json, UsageError, as_text

_TEXT = "tag:yaml.org,2002:str"
_RESOLVER = yaml.resolver.Resolver()
_REPRESENTER = yaml.representer.SafeRepresenter()
_OPEN_MAP, _CLOSE_MAP = yaml.MappingStartEvent(None, None, True), yaml.MappingEndEvent()
_OPEN_LIST, _CLOSE_LIST = yaml.SequenceStartEvent(None, None, True), yaml.SequenceEndEvent()


def dataset_format(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".yaml", ".yml", ".json"):
        raise UsageError(f"Cannot tell which format {path} should have. End it in .yaml or .json.")
    return "json" if suffix == ".json" else "yaml"


def write_dataset(path: Path, name: str, cases: Iterable[Json]) -> None:
    as_json = dataset_format(path) == "json"
    with replacing(path) as file:
        if not as_json:
            write_yaml({"name": name, "cases": iter(cases)}, file)
            return
        import orjson

        file.write(f'{{\n  "name": {json.dumps(name)},\n  "cases": [')
        for index, case in enumerate(cases):
            try:
                text = orjson.dumps(case, default=str, option=orjson.OPT_INDENT_2).decode()
            except orjson.JSONEncodeError:  # an integer past 64 bits
                text = json.dumps(case, default=str, indent=2)
            file.write((",\n    " if index else "\n    ") + text.replace("\n", "\n    "))
        file.write("\n  ]\n}\n")


def write_yaml(document: Json, file: TextIO) -> None:
    """Feeds events straight to libyaml, since `yaml.dump` spends most of its time building a tree of nodes."""
    events = itertools.chain(
        (yaml.StreamStartEvent(), yaml.DocumentStartEvent()),
        _events(document),
        (yaml.DocumentEndEvent(), yaml.StreamEndEvent()),
    )
    yaml.emit(events, file, getattr(yaml, "CSafeDumper", yaml.SafeDumper), allow_unicode=True, width=120)


def _events(document: Json) -> Iterator[yaml.Event]:
    stack: list[tuple[Iterator[Json], yaml.Event | None]] = [(iter([document]), None)]
    while stack:
        for value in stack[-1][0]:
            if isinstance(value, str):
                yield _short_text(value) if len(value) < 100 else _text(value)
            elif isinstance(value, dict):
                yield _OPEN_MAP
                stack.append((itertools.chain.from_iterable(value.items()), _CLOSE_MAP))
                break
            elif value is None or isinstance(value, (int, float)):
                yield yaml.ScalarEvent(None, None, (True, False), _REPRESENTER.represent_data(value).value)
            elif isinstance(value, (list, tuple, Iterator)):
                yield _OPEN_LIST
                stack.append((iter(value), _CLOSE_LIST))
                break
            else:
                yield _text(as_text(value))
        else:
            if close := stack.pop()[1]:
                yield close


def _text(text: str) -> yaml.ScalarEvent:
    """Text that would read back as a number, a date or a boolean is quoted. Several lines make a block."""
    plain = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False)) == _TEXT
    return yaml.ScalarEvent(None, _TEXT, (plain, True), text, style="|" if "\n" in text else None)


_short_text = functools.lru_cache(maxsize=4096)(_text)
