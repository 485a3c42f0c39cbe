"""What pytest loads in every run, wherever spanlab is installed. So it imports nothing until a test asks for it."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from spanlab.pytest_plugin.fixture import SpanlabEvals

_EVALS: pytest.StashKey[SpanlabEvals] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("spanlab").addoption(
        "--spanlab-record",
        action="store_true",
        help="Run each spanlab.recorded() block against the real models and tools, and write its recording again.",
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--spanlab-record"):
        from spanlab.recordings.environment import RECORD_AGAIN

        patch = pytest.MonkeyPatch()
        patch.setenv(RECORD_AGAIN, "1")
        config.add_cleanup(patch.undo)


@pytest.fixture
def spanlab_evals(request: pytest.FixtureRequest) -> Iterator[SpanlabEvals]:
    """Captures this test's spans. `.expect(...)` checks them, and the test fails with one summary at its end."""
    from spanlab.pytest_plugin.fixture import SpanlabEvals
    from spanlab.sdk import capture

    # An event loop or a server that an earlier fixture started does not run in this context.
    with capture(everywhere=True) as captured:
        evals = request.node.stash[_EVALS] = SpanlabEvals(captured, request.function)
        yield evals
    del request.node.stash[_EVALS]
    if summary := evals.take_failures():  # from another fixture's teardown, or a test that never ran
        pytest.fail(summary, pytrace=False)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Failing here and not in the fixture's teardown makes it the test's own failure."""
    __tracebackhide__ = True
    try:
        yield
    except BaseException as error:
        if _EVALS not in item.stash or not (summary := item.stash[_EVALS].take_failures()):
            raise
        if not isinstance(error, pytest.skip.Exception):
            error.add_note(summary)
            raise
    else:
        summary = item.stash[_EVALS].take_failures() if _EVALS in item.stash else None
    if summary:
        raise pytest.fail.Exception(summary, pytrace=False)
