"""Checks that the user wrote and a run does not make. A run names them, so that none is taken for passed."""

import inspect
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from spanlab.evals.evaluators.evaluator import evaluator_name

if TYPE_CHECKING:
    from spanlab.evals.suites.suite import Suite


def tests_without_case(module: ModuleType, suites: Sequence[Suite]) -> Iterator[str]:
    """What pytest would collect here, other than cases, tasks and evaluators. `__test__ = False` opts out."""
    used = {getattr(suite.task, "__name__", None) for suite in suites}
    for suite in suites:
        given = [*suite.evaluators, *(one for test in suite.tests for one in test.case.evaluators)]
        inner = [getattr(one, part, one) for one in given for part in ("evaluator", "function", "check")]
        used |= {one if isinstance(one, str) else evaluator_name(one) for one in inner}

    def is_test(name: str, value: object, prefix: str) -> bool:
        if not name.startswith(prefix) or name in used or not callable(value):
            return False
        return getattr(value, "__module__", None) == module.__name__ and bool(getattr(value, "__test__", True))

    for name, value in vars(module).items():
        if is_test(name, value, "test_"):
            yield name
        elif inspect.isclass(value) and is_test(name, value, "Test"):
            yield from (f"{name}.{method}" for method, one in vars(value).items() if is_test(method, one, "test_"))
