"""Reports made inside an evaluator, by `evaluate` or `spanlab.score`: returned as its verdict, or never looked at."""

import functools
from contextvars import ContextVar
from typing import Any, Protocol, runtime_checkable

from spanlab.model import Score

_MOST_REASONS = 5


@runtime_checkable
class Report(Protocol):
    @property
    def passed(self) -> bool: ...
    @property
    def scores(self) -> tuple[Score, ...]: ...


not_passed: ContextVar[list[Report] | None] = ContextVar("not_passed", default=None)
"""While an evaluator runs, the reports that it has made and that did not pass."""


class _Unread:
    """Reading any attribute turns a report back into its plain class. Printing it is not reading it."""

    __slots__ = ()

    def __getattribute__(self, name: str) -> Any:
        object.__setattr__(self, "__class__", type(self).__bases__[-1])
        return getattr(self, name)

    def __repr__(self) -> str:
        unread, text = type(self), self.__repr__()
        object.__setattr__(self, "__class__", unread)
        return text


@functools.cache
def _unread(kind: type) -> type:
    return type(kind.__name__, (_Unread, kind), {"__slots__": ()})


def watched[R: Report](report: R) -> R:
    """`assert not evaluate(...)` is a fair check, so a failing report counts only if the evaluator never reads it."""
    if (reports := not_passed.get()) is not None and not report.passed:
        reports.append(report)
        object.__setattr__(report, "__class__", _unread(type(report)))
    return report


def discarded(reports: list[Report]) -> Score | None:
    """The verdict of those that were never read."""
    unread = [report for report in reports if issubclass(type(report), _Unread)]
    return _not_a_pass([score for report in unread for score in report.scores]) if unread else None


def verdict_of_report(report: Report) -> Score:
    return Score("", 1.0, True) if report.passed else _not_a_pass(list(report.scores))


def _not_a_pass(scores: list[Score]) -> Score:
    """An error stays one, so that a judge that was down is neither cached nor counted as a failure."""
    if errors := [score for score in scores if score.error is not None]:
        return Score("", error=_reasons(errors))
    if failures := [score for score in scores if score.passed is False]:
        return Score("", 0.0, False, reason=_reasons(failures))
    return Score("", reason="no check in the report gave a verdict", skipped=True)


def _reasons(scores: list[Score]) -> str:
    lines = list(dict.fromkeys(f"{score.name}: {score.error or score.reason or 'failed'}" for score in scores))
    return "; ".join(lines[:_MOST_REASONS]) + ("; …" if len(lines) > _MOST_REASONS else "")
