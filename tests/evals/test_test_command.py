import pytest

from tests.support.provider import Provider
from tests.support.suites import run_json, write


def cases(report):
    return [(c["name"], c["passed"], c["passes"], c["reason"]) for s in report["suites"].values() for c in s["cases"]]


def test_each_case_is_shown_with_its_verdict_and_reason(cli):
    write(
        "t.py",
        """
        @spanlab.tool
        def forecast(city): return f"Rain in {city}"

        weather = Suite("weather", task=forecast)

        @case(weather, input="Bergen")
        @case(weather, input="Oslo", evaluators=expect_visited("forecast"))
        def test_oslo(response: str) -> None:
            assert "Oslo" in response

        @case(weather, input="Rome", expected="Rain in Rome")
        async def test_named(answer, trace, expected):
            assert (answer, len(trace.tool_calls)) == (expected, 1)

        @case(weather, input="Rome")
        def test_returns_on_one_path(response):
            if "Sun" in response:
                return True
        """,
    )
    found = cases(run_json(cli, "test", "run", "t.py", exit_code=5))
    assert found[:3] == [
        ("test_oslo", True, 1, None),
        ("test_oslo #2", False, 0, 'assertions: assert "Oslo" in response'),
        ("test_named", True, 1, None),
    ]
    assert found[3][:3] == ("test_returns_on_one_path", False, 0)
    lines = [line.split() for line in cli("test", "run", "t.py").stdout.splitlines()]
    assert ["PASS", "test_oslo", "1/1", "1.00"] in lines
    assert cli("eval", "--suites-path", "t.py").exit_code == 5


@pytest.mark.parametrize("setup", ["", "spanlab.instrument()"])
def test_a_tasks_model_calls_are_stored_and_counted_once(cli, monkeypatch, setup):
    write(
        "t.py",
        f"""
        from openai import OpenAI
        {setup}
        def ask(text):
            with OpenAI() as client:
                reply = client.chat.completions.create(model="gpt-4o-mini", messages=[dict(role="user", content=text)])
            return reply.choices[0].message.content
        Suite("chat", [MaxModelRequests(1), Contains("Hello")], task=ask, dataset=[Case(inputs="Hi")], repeat=2)
        """,
    )
    with Provider() as provider:
        for name, value in provider.environment.items():
            monkeypatch.setenv(name, value)
        run_json(cli, "test", "run", "t.py", "--budget", "tokens_in==24,tokens_out==10,cost<=0.01")
    totals = run_json(cli, "metrics")
    assert (totals["traces"], totals["model_calls"], totals["input_tokens"]) == (2, 2, 24)


@pytest.mark.parametrize(("require", "exit_code"), [(2, 0), (3, 5), (None, 5)])
def test_a_case_can_require_k_of_n(cli, require, exit_code):
    write(
        "t.py",
        f"""
        answers = iter([1, 0, 1, "crash"])
        flaky = Suite("flaky", task=lambda: int(next(answers)))

        @case(flaky, repeat=4, require={require})
        def test_flaky(response): assert response
        """,
    )
    assert cases(run_json(cli, "test", "run", "t.py", exit_code=exit_code))[0][1:3] == (exit_code == 0, 2)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Suite('s', task=str, repeat=2, require=3)", "requires 3 passes but runs 2 times"),
        ("Suite('s', task=str, repeat=0)", "repeat= must be a whole number above 0"),
        ("Suite('s', dataset='a.yaml')", "has dataset= but no task="),
        ("Suite('s', task=str, kind='llm')", "kind= has no stored spans"),
        ("Suite('s', task=str, dataset='a.yaml')", "a.yaml, does not exist"),
        ("Suite('s', ['nope'], kind='llm')", "names 'nope'"),
        ("Suite('s', task=str)\nSuite('s', task=str)", "Two suites are named s"),
        ("@case(Suite('s', task=str))\ndef test(response, tmp_path): pass", "cannot be given tmp_path"),
    ],
)
def test_a_mistake_in_the_file_is_named(cli, source, message):
    write("t.py", source)
    result = cli("test", "run", "t.py")
    assert (result.exit_code, len(result.stderr.splitlines())) == (3, 1)
    assert message in result.stderr
