import asyncio
import itertools
import threading
from contextlib import closing

import pytest
from pydantic_evals import Case, increment_eval_metric
from pydantic_evals.evaluators import EqualsExpected, ToolCorrectness

import spanlab
from spanlab.evals import expect_failed
from spanlab.evals.running.runner import Job, Runner, Variant, case_names
from spanlab.evals.running.scorer import Scoring


def jobs(task, *cases, repeats=1):
    variant = Variant("v", task)
    return [Job(variant, c, name, n) for name, c in zip(case_names(cases), cases, strict=True) for n in range(repeats)]


def run(task, case, evaluators=(), **options):
    (scored,) = Runner(evaluators, **options).run(jobs(task, case))
    return scored


async def awaited(text):
    return text.upper()


async def streamed(text):
    for letter in text:
        yield letter.upper()


def one_text(question: str):
    return question.upper()


@pytest.mark.parametrize(
    ("task", "inputs"),
    [
        (str.upper, "ab"),
        (awaited, "ab"),
        (lambda text: awaited(text), "ab"),  # noqa: PLW0108
        (streamed, "ab"),
        (lambda text: (letter.upper() for letter in text), "ab"),
        (lambda: "AB", None),
        (lambda case: case.expected_output, None),
        (lambda text, case: text + case.metadata, "A"),
        (lambda first, second: first + second, {"second": "B", "first": "A"}),
        (one_text, {"question": "ab"}),
        (lambda query: query["query"], {"query": "AB"}),
    ],
)
def test_a_task_of_any_shape(task, inputs):
    scored = run(task, Case(inputs=inputs, expected_output="AB", metadata="B"), [EqualsExpected()])
    assert (scored.attempt.output, [score.passed for score in scored.scores]) == ("AB", [True])


def test_attempts_run_side_by_side_in_traces_of_their_own():
    together = threading.Barrier(4)

    def task(name):
        together.wait(10)
        return spanlab.tool(name=name)(lambda: name)()

    cases = [Case(inputs=name, evaluators=[ToolCorrectness([name])]) for name in "abcd"]
    with spanlab.open_store() as store:
        results = list(Runner([], Scoring(store, "run")).run(jobs(task, *cases)))
        paths = {one.case: [step.step for step in store.trace(one.trace_id).steps] for one in store.attempts("run")}
        assert paths == {name: [name] for name in "abcd"}
        assert sorted((score.case, score.passed) for score in store.scores(run_id="run")) == [(n, True) for n in "abcd"]
    assert len({scored.trace.trace_id for scored in results}) == 4


def test_a_repeat_does_not_see_what_the_last_did_to_its_inputs():
    def task(messages):
        messages.append("more")
        return len(messages)

    results = Runner([]).run(jobs(task, Case(inputs=["first"]), repeats=3))
    assert [scored.attempt.output for scored in results] == [2, 2, 2]


def test_a_crash_fails_every_check_unless_one_expects_it():
    crashed = run(lambda text: next(iter(())), Case(inputs="a"), [lambda ctx: True])
    assert [(score.value, score.passed) for score in crashed.scores] == [(0, False)]
    assert "StopIteration" in crashed.attempt.error
    assert [score.passed for score in run(int, Case(inputs="a"), [expect_failed(contains="invalid")]).scores] == [True]


def test_a_task_that_hangs_times_out():
    release = threading.Event()

    async def sleeps(_):
        await asyncio.sleep(30)

    errors = [run(task, Case(inputs=30), timeout=0.05).attempt.error for task in (release.wait, sleeps)]
    release.set()
    assert errors == ["TimeoutError: no answer within 0.05 s"] * 2


def test_evaluators_get_the_real_objects_and_what_the_task_noted():
    answer = object()

    def task(_):
        increment_eval_metric("lookups", 2)
        return answer

    scored = run(task, Case(inputs="a"), [lambda ctx: ctx.output is answer and ctx.metrics["lookups"] == 2])
    assert scored.scores[0].passed


def test_a_resumed_run_repeats_nothing():
    seen = []
    planned = jobs(lambda n: seen.append(n) or str(n), *(Case(inputs=n, expected_output=str(n)) for n in range(6)))
    with spanlab.open_store() as store:
        scoring = Scoring(store, "run", concurrency=2)
        with closing(Runner([EqualsExpected()], scoring).run(planned[:4])) as results:
            assert len(list(itertools.islice(results, 4))) == 4
        assert len(list(Runner([EqualsExpected()], scoring, resume=True).run(planned))) == 6
        assert sorted(seen) == list(range(6))
        assert sorted((score.case, score.passed) for score in store.scores()) == [(str(n), True) for n in range(6)]


def test_cases_are_named_for_their_inputs():
    names = case_names(
        [
            Case(inputs="Rain\nin Oslo?"),
            Case(inputs="Rain in Oslo?"),
            Case(inputs={"a": 1}),
            Case(inputs="x" * 99),
            Case(inputs="x" * 98),
        ]
    )
    assert names[:3] == ["Rain in Oslo?", "Rain in Oslo? #2", '{"a":1}']
    assert names[3] != names[4]
    assert len(names[3]) == 60
