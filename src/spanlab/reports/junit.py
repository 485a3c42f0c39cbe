"""JUnit XML, which CI systems show as test results."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from spanlab.model.printing import printable
from spanlab.model.report import CaseReport, GateResult, MetricReport, RunReport
from spanlab.reports.run_words import failure_text, pass_rate_text, repeats_text
from spanlab.reports.text import counted

_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


class TestCase(NamedTuple):
    name: str
    outcome: Literal["failure", "error", "skipped"] | None = None
    message: str = ""
    detail: str = ""
    seconds: float = 0.0


def run_junit(report: RunReport) -> str:
    """A test for each case of a task, for each metric of stored spans, and for each gate."""
    suites = {}
    for name, suite in report.suites.items():
        tests = [*map(_of_case, suite.cases)] or [_of_metric(*metric) for metric in suite.metrics.items()]
        suites[name] = tests or [TestCase(name, "skipped", "It selected nothing.")]
    gates = list(gate_cases(report.gates))
    if not report.scored and not report.errors:
        gates.append(TestCase("something was scored", "failure", "Nothing was scored."))
    return junit(f"spanlab {report.kind}", suites | ({"spanlab gates": gates} if gates else {}), report.duration_s)


def gate_cases(gates: Iterable[GateResult]) -> Iterator[TestCase]:
    return (TestCase(gate.name, None if gate.passed else "failure", gate.detail) for gate in gates)


def junit(title: str, suites: Mapping[str, Sequence[TestCase]], seconds: float) -> str:
    everything = [test for tests in suites.values() for test in tests]
    root = ElementTree.Element("testsuites", _totals(title, everything) | {"time": f"{seconds:.3f}"})
    for name, tests in suites.items():
        suite = ElementTree.SubElement(root, "testsuite", _totals(name, tests))
        for test in tests:
            names = {"classname": _clean(name), "name": _clean(test.name), "time": f"{test.seconds:.3f}"}
            case = ElementTree.SubElement(suite, "testcase", names)
            if test.outcome:
                ElementTree.SubElement(case, test.outcome, message=_clean(test.message)).text = _clean(test.detail)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _totals(name: str, tests: Sequence[TestCase]) -> dict[str, str]:
    outcomes = [test.outcome for test in tests]
    counts = {
        "failures": outcomes.count("failure"),
        "errors": outcomes.count("error"),
        "skipped": outcomes.count("skipped"),
    }
    totals = {"name": _clean(name), "tests": len(tests), **counts, "time": f"{sum(t.seconds for t in tests):.3f}"}
    return {key: str(value) for key, value in totals.items()}


def _of_case(case: CaseReport) -> TestCase:
    test = TestCase(
        case.name,
        None,
        case.reason or "",
        f"{repeats_text(case)} passed. Trace {case.trace_id}",
        case.duration_ms / 1000,
    )
    if case.error:
        return test._replace(outcome="error")
    return test if case.passed else test._replace(outcome="skipped" if case.passed is None else "failure")


def _of_metric(name: str, metric: MetricReport) -> TestCase:
    detail = "\n".join(f"{failure.item}: {failure_text(failure)}" for failure in metric.failures)
    if metric.errors:
        return TestCase(name, "error", f"{counted(metric.errors, 'item')} could not be scored", detail)
    if not metric.total:
        return TestCase(name, "skipped", metric.skip_reason or "It gave only labels.")
    message = f"{metric.passed:,} of {metric.total:,} passed: {pass_rate_text(metric)}"
    return TestCase(name, "failure" if metric.passed < metric.total else None, message, detail)


def _clean(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return _NOT_XML.sub("\ufffd", printable(text))
