"""What a function's code shows of whether it can fail."""

import dis
import inspect
import re
import sys
from itertools import pairwise
from types import CodeType
from typing import Any

from spanlab.model.signatures import returns_none

_ASSERTING = re.compile("assert|raises|fail|expect|verify|validate|ensure", re.IGNORECASE)
_COMPARISONS = frozenset({"COMPARE_OP", "CONTAINS_OP", "IS_OP"})
_DOES_SOMETHING = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "RAISE", "IMPORT", "YIELD")


def _routine(function: Any) -> Any:
    function = inspect.unwrap(getattr(function, "func", function))
    return function if inspect.isroutine(function) else type(function).__call__


def only_asserts(function: Any) -> bool:
    """Whether returning nothing is how this function says that all is well."""
    function = _routine(function)
    if returns_none(function):
        return True
    if (code := getattr(function, "__code__", None)) is None or returns_values(code):
        return False
    raises = any(step.opname == "RAISE_VARARGS" for step in dis.get_instructions(code))
    return raises or any(map(_ASSERTING.search, code.co_names))


def returns_values(code: CodeType) -> bool:
    steps = list(dis.get_instructions(code))
    returned = [before for before, step in pairwise(steps) if step.opname == "RETURN_VALUE"]
    returned += [step for step in steps if step.opname == "RETURN_CONST"]
    return any("CONST" not in step.opname or step.argval is not None for step in returned)


def is_empty(function: Any) -> bool:
    """Under `python -O` a body of assertions looks empty, and must still give its error."""
    code = function.__code__ if inspect.isfunction(function) else None
    if code is None or sys.flags.optimize or returns_values(code):
        return False
    return not any(step.opname.startswith(_DOES_SOMETHING) for step in dis.get_instructions(code))


def dropped_check(function: Any) -> str | None:
    """A line that looks like a check and throws its result away, as the rest of a sentence about the function."""
    for step in _thrown_away(_routine(function)):
        if step.opname in _COMPARISONS:
            return "makes a comparison and ignores it. Put `assert` before it."
        if (step.opname, step.argval) == ("LOAD_ATTR", "passed"):
            return "reads `.passed` and ignores it. Put `assert` before it."
    name = dropped_expectation(function)
    return name and f"makes {name}(...) and never runs it. Write `assert evaluate(trace, {name}(...))`."


def dropped_expectation(function: Any) -> str | None:
    """The name of an expectation that is made on a line of its own, where it checks nothing."""
    function = _routine(function)
    # A call starts where the name that it calls does.
    calls = {_start(step) for step in _thrown_away(function) if step.opname.startswith("CALL")}
    for step in dis.get_instructions(function) if calls else ():
        if step.opname == "LOAD_GLOBAL" and _start(step) in calls:
            home = getattr(function.__globals__.get(step.argval), "__module__", None)
            if str(home).startswith("spanlab.evals.expectations."):
                return str(step.argval)
    return None


def _thrown_away(routine: Any) -> list[dis.Instruction]:
    steps = dis.get_instructions(routine) if hasattr(routine, "__code__") else ()
    return [step for step, following in pairwise(steps) if following.opname == "POP_TOP"]


def _start(step: dis.Instruction) -> object:
    return step.positions and (step.positions.lineno, step.positions.col_offset)
