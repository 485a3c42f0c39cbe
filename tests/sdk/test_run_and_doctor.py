import json
import os
import subprocess
import sys

import pytest

import spanlab
from spanlab.sdk import reset
from tests.support.provider import Provider
from tests.support.tracing import program


def spanlab_command(*words, **environment):
    command = [sys.executable, "-m", "spanlab", *words]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)


def findings(result):
    return [(found["topic"], found["status"], found["detail"]) for found in json.loads(result.stdout)]


def problems(result):
    return [detail for _, status, detail in findings(result) if status == "problem"]


def test_run_traces_a_program_that_does_not_know_of_spanlab(project):
    (project / "site").mkdir()
    (project / "site/sitecustomize.py").write_text("MINE = 'kept'")
    command = program("""
        import os, sys, sitecustomize
        from openai import OpenAI
        os.chdir(os.path.expanduser("~"))
        reply = OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}])
        print(reply.choices[0].message.content, sitecustomize.MINE, sys.argv[1:])
        sys.exit(9)
    """)
    with Provider("Hello") as provider:
        done = spanlab_command("run", "-q", "--", *command, "--store", PYTHONPATH="site", **provider.environment)
    assert (done.returncode, done.stdout, done.stderr) == (9, "Hello kept ['--store']\n", "")
    with spanlab.open_store() as store:
        assert [(span.input, span.output) for span in store.spans()] == [("hi", "Hello")]


def test_run_takes_a_bare_script_a_store_and_no_content(project):
    program("import spanlab; spanlab.tool(len)('abc')")
    done = spanlab_command("run", "--store", "s.db", "--no-content", "app.py")
    assert done.stderr == f"spanlab: recording in {project / 's.db'}. See it with `spanlab traces`.\n"
    with spanlab.open_store("s.db") as store:
        assert [(span.step, span.output) for span in store.spans()] == [("len", None)]


def test_run_names_a_missing_program(cli):
    result = cli("run", "--", "no-such-program")
    assert (result.exit_code, "There is no program 'no-such-program'" in result.stderr) == (2, True)


def test_doctor_explains_an_empty_store_and_settings_that_record_nothing(cli, monkeypatch, project):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    result = cli("doctor", "--format", "json")
    empty, disabled = problems(result)
    assert result.exit_code == 1
    assert empty.startswith(f"{project / '.spanlab' / 'spans.db'} (default) holds no spans.")
    assert disabled.startswith("OTEL_SDK_DISABLED is true")


def test_doctor_is_content_with_a_working_store_and_shows_no_password(cli, monkeypatch):
    spanlab.instrument()
    spanlab.tool(len)("abc")
    reset()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://me:hunter2@127.0.0.1:1")
    result = cli("doctor")
    assert (result.exit_code, "spanlab (1)" in result.stdout, "hunter2" in result.stdout) == (0, True, False)


def test_doctor_looks_inside_a_program():
    forgetful = program("import spanlab; print(spanlab.tool(len)('abc'))")
    result = spanlab_command("doctor", "--format", "json", "--", *forgetful)
    assert (result.returncode, result.stderr) == (1, "3\n")
    assert problems(result)[-1].startswith("The program has no TracerProvider")

    working = program("import spanlab; spanlab.instrument(); spanlab.tool(len)('abc')")
    result = spanlab_command("doctor", "--format", "json", "--", *working)
    assert (result.returncode, problems(result)) == (0, [])
    assert [detail.rpartition(": ")[2] for topic, _, detail in findings(result) if topic == "exporter"] == [
        "spans written 1, lost 0"
    ]


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("step('a'); spanlab.instrument()", "None was recorded in the program's own process."),
        ("spanlab.instrument('other.db'); step('a')", "The program records in "),
        ("os.environ['OTEL_SDK_DISABLED'] = 'true'; spanlab.instrument(); step('a')", "OTEL_SDK_DISABLED was true"),
        ("os.environ['OTEL_TRACES_SAMPLER'] = 'parentbased_always_off'; spanlab.instrument()", "No trace is kept"),
    ],
    ids=["instrumented too late", "another store", "disabled", "sampled out"],
)
def test_doctor_names_the_cause_first(source, problem, cli):
    command = program(f"import os, spanlab; step = spanlab.tool(len); {source}")
    result = cli("doctor", "--format", "json", "--", *command)
    assert (result.exit_code, problems(result)[0][: len(problem)]) == (1, problem)


def test_doctor_looks_inside_a_program_that_spanlab_run_starts(cli):
    command = [sys.executable, "-m", "spanlab", "run", "-q", "--", *program("import spanlab; spanlab.tool(len)('a')")]
    result = cli("doctor", "--format", "json", "--", *command)
    assert (result.exit_code, "spans written 1, lost 0" in result.stdout) == (0, True)
