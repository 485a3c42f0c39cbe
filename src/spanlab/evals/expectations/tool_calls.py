"""The expectation of which tools a run called, in what order and with what arguments."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from spanlab.evals.expectations.base import CannotTell, Expectation, require_every_step, step_names, truth_of
from spanlab.evals.expectations.pairing import largest_pairing
from spanlab.model import Json, Trace, UsageError
from spanlab.recordings.comparable import canonical
from spanlab.recordings.tool_uses import ToolUse, tool_uses

MATCHES = ("exact", "in_order", "any_order", "subset", "superset")
ARGUMENT_MATCHES = ("exact", "subset", "ignore")


class _Wanted(NamedTuple):
    name: str
    arguments: Json


@dataclass(repr=False)
class expect_tool_calls(Expectation):
    """The run's tool calls match `calls`: each is a name, `(name, arguments)` or `{"name": ..., "arguments": ...}`.

    `match` is `exact` (these calls in this order), `in_order` (others may lie between), `any_order` (these and no
    others), `subset` (none but these) or `superset` (at least these). An expected argument may be a function or a
    compiled pattern that the actual one must satisfy. `only` and `exclude` pick the tools that matter.
    """

    calls: Sequence[Any]
    match: str = "exact"
    _: KW_ONLY
    arguments: str = "exact"
    only: Sequence[str] | None = None
    exclude: Sequence[str] = ()
    include_failed: bool = True

    def __post_init__(self) -> None:
        self.match = str(self.match).lower().replace("-", "_")
        for option, value, choices in (("match", self.match, MATCHES), ("arguments", self.arguments, ARGUMENT_MATCHES)):
            if value not in choices:
                raise UsageError(f"{option} should be one of {', '.join(choices)}, not {value!r}.")
        self.calls = [_entry(call) for call in _listed(self.calls)]
        self.exclude = step_names(_listed(self.exclude))
        self.only = None if self.only is None else step_names(_listed(self.only))
        if left_out := [call.name for call in self._wanted() if not self._matters(call.name)]:
            raise UsageError(f"{left_out[0]} is expected, but `only` or `exclude` leaves it out.")
        if self.only == () or (not self.calls and self.match in ("in_order", "superset")):
            raise UsageError("This expect_tool_calls names no tool to look for, so it could never fail.")

    def _matters(self, name: str) -> bool:
        return name not in self.exclude and (self.only is None or name in self.only)

    def _wanted(self) -> list[_Wanted]:
        return [_Wanted(c, None) if isinstance(c, str) else _Wanted(c["name"], c["arguments"]) for c in self.calls]

    def _fits(self, wanted: _Wanted, use: ToolUse) -> bool:
        if wanted.name != use.name:
            return False
        if wanted.arguments is None or self.arguments == "ignore":
            return True
        if use.arguments is None and use.span is not None and not use.span.content_captured:
            raise CannotTell(f"the arguments of {use.name} were not captured")
        return _agrees(wanted.arguments, {} if use.arguments is None else use.arguments, self.arguments == "subset")

    def problem(self, trace: Trace) -> str | None:
        uses = [use for use in tool_uses(trace) if use.answered and self._matters(use.name)]
        uses = [use for use in uses if self.include_failed or use.error is None]
        check = {"exact": self._exact, "in_order": self._in_order}.get(self.match, self._order_free)
        if problem := check(self._wanted(), uses):
            return problem
        if self.match not in ("in_order", "superset"):
            require_every_step(trace, self._matters)
        return None

    def _exact(self, wanted: list[_Wanted], uses: list[ToolUse]) -> str | None:
        for number, (want, use) in enumerate(zip(wanted, uses, strict=False), 1):
            if not self._fits(want, use):
                return f"Tool call {number} should be {_calls([want])}, but it is {_calls([use])}"
        return _leftovers(wanted[len(uses) :], uses[len(wanted) :])

    def _in_order(self, wanted: list[_Wanted], uses: list[ToolUse]) -> str | None:
        remaining = iter(uses)
        for index, want in enumerate(wanted):
            if not any(self._fits(want, use) for use in remaining):
                after = f" after {wanted[index - 1].name}" if index else ""
                return f"No call of {_calls([want])}{after}; the calls were {_calls(uses) or 'none'}"
        return None

    def _options(self, wanted: list[_Wanted], uses: list[ToolUse]) -> list[list[int]]:
        """For each wanted call, the uses that fit it. Equal calls share one list, and plain values are looked up."""
        alike: dict[object, list[int]] = defaultdict(list)
        for index, use in enumerate(uses):
            alike[use.name].append(index)
            alike[_key(use.name, {} if use.arguments is None else use.arguments)].append(index)
            for argument in _plain_arguments(use.arguments):
                alike[use.name, argument].append(index)
        captured = all(use.arguments is not None for use in uses)
        found: dict[object, list[int]] = {}
        options = []
        for want in wanted:
            is_open = want.arguments is None or self.arguments == "ignore"
            key = want.name if is_open else _key(*want)
            if (same := key or (want.name, id(want.arguments))) not in found:
                narrower: list[object] = [(want.name, argument) for argument in _plain_arguments(want.arguments)]
                narrower += [key] if key and self.arguments == "exact" else []
                lists = [alike[one] for one in narrower if captured and not is_open]
                candidates = min(lists, key=len, default=alike[want.name])
                found[same] = [index for index in candidates if self._fits(want, uses[index])]
            options.append(found[same])
        return options

    def _order_free(self, wanted: list[_Wanted], uses: list[ToolUse]) -> str | None:
        partner = largest_pairing(self._options(wanted, uses))
        met = set(partner.values())
        missing = [want for index, want in enumerate(wanted) if index not in met]
        extra = [use for index, use in enumerate(uses) if index not in partner]
        if self.match == "subset":
            return _leftovers([], extra)
        names = {want.name for want in missing}
        return _leftovers(missing, [use for use in extra if self.match == "any_order" or use.name in names])


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, (str, Mapping)) else list(given)


def _entry(call: Any) -> Any:
    """A name, or a dict that a dataset file can hold."""
    match call:
        case str():
            return step_names([call])[0]
        case (str() as name, arguments) if not isinstance(arguments, str):
            return {"name": name, "arguments": arguments}
        case {"name": str() as name} if call.keys() <= {"name", "arguments", "id"}:
            return {"name": name, "arguments": call.get("arguments")}
    raise UsageError(f"A tool call is a name, (name, arguments), or a dict of name and arguments, not {call!r}.")


def _agrees(wanted: Any, actual: Json, partly: bool) -> bool:
    if isinstance(wanted, re.Pattern):
        return isinstance(actual, str) and wanted.search(actual) is not None
    if isinstance(wanted, type):
        return isinstance(actual, wanted)
    if callable(wanted):
        return truth_of(wanted(actual))
    if isinstance(wanted, Mapping):
        if not isinstance(actual, dict) or not (partly or len(actual) == len(wanted)):
            return False
        return all(key in actual and _agrees(value, actual[key], partly) for key, value in wanted.items())
    if isinstance(wanted, (list, tuple)):
        same_length = isinstance(actual, list) and len(actual) == len(wanted)
        return same_length and all(_agrees(one, other, partly) for one, other in zip(wanted, actual, strict=True))
    return isinstance(wanted, bool) == isinstance(actual, bool) and bool(wanted == actual)


def _key(name: str, arguments: Json) -> str | None:
    """The same for calls with equal arguments. None when a pattern or a function stands among them."""
    try:
        return name + canonical(json.loads(json.dumps(arguments), parse_float=_number))
    except TypeError, ValueError:
        return None


def _plain_arguments(arguments: Json) -> list[tuple[str, str | float]]:
    items = arguments.items() if isinstance(arguments, Mapping) else ()
    return [(name, value) for name, value in items if type(value) in (str, int, float)]


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def _leftovers(missing: Sequence[_Wanted], extra: Sequence[ToolUse]) -> str | None:
    groups = (("Missing", missing), ("Unexpected", extra))
    return ". ".join(f"{title}: {_calls(calls)}" for title, calls in groups if calls) or None


def _calls(calls: Sequence[_Wanted] | Sequence[ToolUse]) -> str:
    words = [
        call.name if call.arguments is None else f"{call.name}({_arguments(call.arguments)})" for call in calls[:8]
    ]
    return ", ".join(words) + (f" and {len(calls) - 8:,} more" if len(calls) > 8 else "")


def _arguments(given: Json) -> str:
    text = ", ".join(f"{key}={value!r}" for key, value in given.items()) if isinstance(given, dict) else repr(given)
    return text if len(text) <= 200 else text[:199] + "…"
