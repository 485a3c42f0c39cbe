"""What a function's code shows of whether it can fail."""

import dis
import functools
import inspect
import re
import sys
import types
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

from spanlab.model.signatures import returns_none

_ASSERTING = re.compile("assert|raises|fail|expect|verify|validate|ensure", re.IGNORECASE)
_COMPARISONS = frozenset({"COMPARE_OP", "CONTAINS_OP", "IS_OP", "UNARY_NOT"})
_CALLS = frozenset({"CALL", "CALL_KW", "CALL_FUNCTION_EX"})
_ONLY_ANSWERS = re.compile(
    r"all|any|bool|callable|hasattr|isinstance|(math\.)?isclose|re\.(search|match|fullmatch|findall)"
    r"|.*\.(startswith|endswith|is(alnum|alpha|ascii|digit|lower|numeric|upper|subset|superset|disjoint))"
)
_LAZY_IMPORT: Any = getattr(types, "LazyImportType", ())  # From Python 3.15.


def resolved(value: Any) -> Any:
    """A module's variable as its code would see it, which for a lazy import is what that imports."""
    with suppress(Exception):  # The code itself will meet this error, and report it.
        return value.resolve() if isinstance(value, _LAZY_IMPORT) else value
    return value


def only_asserts(function: Any) -> bool:
    """Whether returning nothing is how this function says that all is well."""
    if (routine := _routine(function)) is None or checks_nothing(routine):
        return False
    if returns_none(routine):
        return True
    code = routine.__code__
    raises = any(step.opname == "RAISE_VARARGS" for step in dis.get_instructions(code))
    return not returns_values(code) and (raises or any(map(_ASSERTING.search, code.co_names)))


def returns_values(code: CodeType) -> bool:
    return any(
        step.is_jump_target or "CONST" not in before.opname or before.argval is not None
        for before, step in pairwise(dis.get_instructions(code))
        if step.opname == "RETURN_VALUE"
    )


def checks_nothing(function: Any) -> bool:
    """It returns nothing, raises nothing and calls only `print`. Under `python -O` its assertions cannot be seen."""
    if (routine := _routine(function)) is None or sys.flags.optimize or returns_values(routine.__code__):
        return False
    steps = list(dis.get_instructions(routine))
    return not any(
        step.opname in ("RAISE_VARARGS", "YIELD_VALUE") or (step.opname in _CALLS and _callee(steps, at) != "print")
        for at, step in enumerate(steps)
    )


def dropped_check(function: Any) -> str | None:
    """A line that looks like a check and throws its result away, as the rest of a sentence about the function."""
    return (routine := _routine(function)) and _dropped_check(routine)


def dropped_expectation(function: Any) -> str | None:
    """The name of an expectation that is made on a line of its own, where it checks nothing."""
    return (routine := _routine(function)) and _dropped_expectation(routine)


@functools.lru_cache(maxsize=256)
def _dropped_check(routine: FunctionType) -> str | None:
    steps = list(dis.get_instructions(routine))
    for last in _thrown_away(steps):
        # A tuple here is a check and its message, without the `assert`.
        at = max(_starting_with(steps, last), default=last) if steps[last].opname == "BUILD_TUPLE" else last
        if steps[at].opname in _COMPARISONS:
            return "makes a comparison and ignores it. Put `assert` before it."
        if (steps[at].opname, steps[at].argval) == ("LOAD_ATTR", "passed"):
            return "reads `.passed` and ignores it. Put `assert` before it."
        if _ONLY_ANSWERS.fullmatch(name := _callee(steps, at)):
            return f"calls {name.lstrip('.')}(...) and ignores the answer. Put `assert` before it."
        if inspect.iscoroutinefunction(_named(routine, name)):
            return f"calls {name}(...) and never awaits it. Put `await` before it."
    if any((step.opname, following.opname) == ("BUILD_TUPLE", "TO_BOOL") for step, following in pairwise(steps)):
        return "asserts a tuple, which is always true. Remove its parentheses."
    made = _dropped_expectation(routine)
    return made and f"makes {made}(...) and never runs it. Write `assert evaluate(trace, {made}(...))`."


@functools.lru_cache(maxsize=256)
def _dropped_expectation(routine: FunctionType) -> str | None:
    steps = list(dis.get_instructions(routine))
    for name in (_callee(steps, at) for at in _thrown_away(steps)):
        if str(getattr(_named(routine, name), "__module__", None)).startswith("spanlab.evals.expectations."):
            return name
    return None


def _routine(function: Any) -> FunctionType | None:
    """The function that a call runs, unless that is not written in Python."""
    function = inspect.unwrap(getattr(function, "func", function))
    routine = getattr(function, "__func__", function) if inspect.isroutine(function) else type(function).__call__
    return routine if isinstance(routine, FunctionType) else None


def _thrown_away(steps: Sequence[dis.Instruction]) -> list[int]:
    return [at for at, following in enumerate(steps[1:]) if following.opname == "POP_TOP"]


def _starting_with(steps: Sequence[dis.Instruction], at: int) -> list[int]:
    """The earlier steps whose source starts where this one's does: a call's function, or a tuple's first member."""
    starts = [step.positions and (step.positions.lineno, step.positions.col_offset) for step in steps[: at + 1]]
    return [index for index in range(at) if starts[index] == starts[at]]


def _callee(steps: Sequence[dis.Instruction], at: int) -> str:
    """What a call names: `re.search`, or `.strip` for a method of anything but a global. Empty for other steps."""
    name = ""
    for step in (steps[index] for index in _starting_with(steps, at)) if steps[at].opname in _CALLS else ():
        if step.opname == "LOAD_GLOBAL":
            name = step.argval
        elif step.opname == "LOAD_ATTR":
            name += f".{step.argval}"
    return name


def _named(routine: FunctionType, name: str) -> object:
    first, *rest = name.split(".")
    value = resolved(routine.__globals__.get(first))
    for part in rest:
        value = getattr(value, part, None) if isinstance(value, ModuleType) else None
    return value
