import sys
import time

import pytest

import spanlab
from tests.support.judging import provider_fixture  # noqa: F401

pytestmark = pytest.mark.usefixtures("provider")

AGENT = """
import sys
import spanlab

spanlab.instrument()

@spanlab.tool
def echo(text):
    return text

print(echo(sys.stdin.read()))
"""


def python(code, **options):
    return spanlab.Command([sys.executable, "-c", code], **options)


def only_attempt(command):
    (run,) = spanlab.compare("hello", {"agent": command}, runs=1, evaluators=lambda ctx: True).runs
    return run.attempt


def test_the_case_is_text_on_standard_input_and_each_run_has_its_own_spans(project):
    cases = ["$(touch made); `touch made`", "blåbær 🫐", "two\nlines"]
    result = spanlab.compare(cases, {"agent": python(AGENT)}, evaluators=lambda ctx: ctx.output == ctx.inputs)
    assert result.variants[0].mean == 1
    assert [[tool.output for tool in result.traces[run.attempt.trace_id].tool_calls] for run in result.runs] == [
        [case] for case in cases
    ]
    assert not (project / "made").exists()


def test_a_failure_gives_the_exit_code_and_the_last_line():
    assert only_attempt(python("print('half'); raise KeyError('order')")).error.endswith(
        "exit code 1: KeyError: 'order'"
    )


def test_endless_output_is_stopped():
    assert "more than 16 MB" in only_attempt(python("while True: print('x' * 9999)")).error


@pytest.mark.skipif(sys.platform == "win32", reason="Only the process itself is ended there.")
def test_the_time_limit_ends_what_the_command_started_too(project):
    child = "import time\nwhile True: open('beats', 'a').write('.'); time.sleep(0.01)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    (project / "beats").touch()
    assert only_attempt(python(parent, timeout=1)).error.endswith("no answer within 1 s")
    beats = (project / "beats").read_text()
    time.sleep(0.2)
    assert (project / "beats").read_text() == beats
