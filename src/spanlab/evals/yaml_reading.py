"""A dataset's YAML, read in one pass, without the slips and the blow-ups that the format allows."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import Resolver

from spanlab.evals.rows import quoted_place
from spanlab.model import Json, SpanlabError

MAX_DEPTH = 200
MAX_VALUES = 20_000_000
_CHARACTERS_A_VALUE = 16
_CASE_DEPTH = 4  # The file, its mapping, the list of cases, and a case.
_NOT_AS_IT_LOOKS = re.compile(r"yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|0[0-7]+|[1-9]\d*(:[0-5]?\d)+")


class _Loader(Composer, SafeConstructor, Resolver):
    """The safe loader, but each case is built as it ends. A file's nodes take far more room than its values."""

    def __init__(self, events: Iterator[Any]) -> None:
        Composer.__init__(self)
        SafeConstructor.__init__(self)
        Resolver.__init__(self)
        self._events, self._next = events, next(events)
        self._in_cases = False
        # Only a node with an anchor outlives its case, so that its aliases still share one value.
        self.constructed_objects = WeakKeyDictionary()  # type: ignore[assignment]

    def check_event(self, *kinds: type) -> bool:
        return isinstance(self._next, kinds)

    def peek_event(self) -> Any:
        return self._next

    def get_event(self) -> Any:
        event, self._next = self._next, next(self._events, None)
        return event

    def compose_node(self, parent: Any, index: Any) -> Any:
        if not (self._in_cases and isinstance(parent, yaml.SequenceNode)):
            self._in_cases = parent is None or getattr(index, "value", None) == "cases"
            return super().compose_node(parent, index)
        case = self.construct_object(super().compose_node(parent, index), deep=True)
        self.constructed_objects[built := yaml.ScalarNode("", "")] = case
        self._in_cases = True
        return built


def parse_yaml(text: str, path: Path, as_written: Collection[str]) -> Json:
    """A case's keys in `as_written` may not hold a value that YAML would turn into another."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        return _Loader(
            _within_limits(_without_slips(yaml.parse(text, loader), path, as_written), path)
        ).get_single_data()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, near = (f", line {mark.line + 1}", quoted_place(text, mark.line, mark.column)) if mark else ("", "")
        raise SpanlabError(f"{path}{line}: not valid YAML ({error.problem}){near}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise SpanlabError(f"{path}: not valid YAML ({str(error).splitlines()[0]}).") from None


def _without_slips(events: Iterable[Any], path: Path, as_written: Collection[str]) -> Iterator[Any]:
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
            elif is_plain and len(keys) <= _CASE_DEPTH and key in as_written and _NOT_AS_IT_LOOKS.fullmatch(text):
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


def _within_limits(events: Iterable[Any], path: Path) -> Iterator[Any]:
    """Deep nesting overflows the stack, and a few aliases of aliases can stand for billions of values."""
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
        yield event
