"""Judges items with one library, and prints the CPU and the time that it took as JSON. judging.py runs it."""

import asyncio
import json
import sys
import time

CRITERION = "The answer is correct and addresses the question."
MODEL = "gpt-4o-mini"
LOOP = asyncio.Runner()


def items(count):
    return [
        (f"Question {n}: where is order {n}? " * 5, f"Order {n} left the warehouse today. " * 12) for n in range(count)
    ]


def with_spanlab(pairs, concurrency):
    """Includes reading the spans from the store, and saving the scores and the judge's own traces."""
    import spanlab
    from spanlab.evals import Judge

    answers = dict(pairs)
    with spanlab.capture() as captured:
        for question in answers:
            spanlab.llm(lambda prompt: answers[prompt])(question)
    store = spanlab.open_store(f"judging-{time.time_ns()}.db")
    store.add(captured.batch)
    judge = Judge(CRITERION, model=MODEL, concurrency=concurrency)
    return lambda: sum(score.passed for score in spanlab.score(store.spans(kind="llm"), [judge]).scores)


def with_pydantic_evals(pairs, concurrency):
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import LLMJudge

    answers = dict(pairs)
    judge = LLMJudge(CRITERION, model=OpenAIChatModel(MODEL), include_input=True)
    dataset = Dataset(name="judging", cases=[Case(inputs=question) for question in answers], evaluators=[judge])

    async def task(question):
        return answers[question]

    def run():
        report = dataset.evaluate_sync(task, max_concurrency=concurrency, progress=False)
        return sum(case.assertions["LLMJudge"].value for case in report.cases)

    return run


def with_phoenix_evals(pairs, concurrency):
    import pandas
    from phoenix.evals import LLM, async_evaluate_dataframe, create_classifier

    # Its rate limiter starts at 5 requests a second, which would be all that was measured.
    model = LLM(provider="openai", model=MODEL, initial_per_second_request_rate=100_000)
    template = CRITERION + "\nInput: {input}\nOutput: {output}"
    judge = create_classifier(name="judge", prompt_template=template, llm=model, choices={"pass": 1, "fail": 0})
    frame = pandas.DataFrame(pairs, columns=["input", "output"])

    def run():
        options = {"concurrency": concurrency, "hide_tqdm_bar": True}
        judged = LOOP.run(async_evaluate_dataframe(dataframe=frame, evaluators=[judge], **options))
        return sum(score["score"] for score in judged["judge_score"])

    return run


def main():
    """One round for each line of standard input."""
    library, count, concurrency = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    prepare = globals()["with_" + library.replace("-", "_")]
    for _ in sys.stdin:
        run = prepare(items(count), concurrency)
        cpu, wall = time.process_time(), time.perf_counter()
        passed = run()
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        assert passed == count, f"{library} passed {passed} of {count} items"
        print(json.dumps({"cpu_ms": cpu / count * 1000, "items_per_s": count / wall}), flush=True)


if __name__ == "__main__":
    main()
