"""The whole loop on the sample agent: trace it, make a dataset, score it, and compare it with a changed version."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import click
from openai import OpenAI, OpenAIError
from pydantic_evals.evaluators import EvaluatorContext

from spanlab import sdk
from spanlab.demo.agent import FORECASTS, travel_agent
from spanlab.demo.scripted import MODEL, scripted_model
from spanlab.evals import Judge, expect_completed, expect_ordered, score
from spanlab.experiments import compare
from spanlab.exporters import to_dataset
from spanlab.llm.endpoint import openai_endpoint
from spanlab.model import SpanlabError, short_id
from spanlab.reports.comparison import write_comparison
from spanlab.reports.runs import write_run
from spanlab.reports.spans import write_trace
from spanlab.store import Store

_QUESTIONS = ("How warm is it in {} in Fahrenheit, and what should I see?", "What is the weather in {}, in Fahrenheit?")


def gives_fahrenheit(ctx: EvaluatorContext) -> bool:
    return "°F" in ctx.output


def give_tour(file: TextIO, store: Store, dataset_path: Path, model: str | None) -> None:
    def step(title: str, *lines: str) -> None:
        click.echo(click.style(f"\n{title}", bold=True), file)
        click.echo("".join(f"{line}\n" for line in lines), file)

    with _client(model) as (client, name):
        sdk.instrument(store=store.location)
        agent = travel_agent(client, name)
        how = f"The model is {model}." if model else "The model and the judge are scripted and local, not real ones."
        cost = () if model else (f"Nothing is sent or spent; costs are what {MODEL} would charge.",)
        step("1. Trace a ReAct agent that has weather, calculator and search tools", how, *cost)
        try:
            for city in FORECASTS:
                for question in _QUESTIONS:
                    agent(question.format(city))
        except (OpenAIError, RuntimeError) as error:
            raise SpanlabError(f"The sample agent failed with {model or name}: {error}") from error
        if not sdk.flush():
            raise SpanlabError(f"The demo's spans could not be written to {store}.")
        traces = store.traces(order="start")
        write_trace(file, traces[2])

        dataset = to_dataset(traces, name="travel", level="run")
        dataset.to_file(dataset_path)
        wrote = f"{len(dataset.cases)} cases, each with its answer and its tool calls: {_short(dataset_path)}"
        click.echo(f"\n{click.style('2. Turn the runs into a pydantic-evals dataset', bold=True)}\n{wrote}", file)

        step("3. Score them with code and with a judge")
        path, judge = expect_ordered("weather", "calculator"), Judge("faithfulness", model=model or name)
        write_run(file, score(traces, [expect_completed(), path, gives_fahrenheit, judge], name="travel", store=store))

        step("4. Would the agent do as well without its calculator?")
        variants = {"with calculator": agent, "without": travel_agent(client, name, ("weather", "search"))}
        result = compare(dataset, variants, criteria="correctness", judge=model or name, seed=1, store=store)
        write_comparison(file, result, (), verbose=False)

    at = f"--store {shlex.quote(_short(Path(store.location)))}"
    step(
        "Next",
        f"  spanlab dashboard {at}",
        f"  spanlab traces {at}",
        f"  spanlab trace {short_id(traces[2].trace_id)} --verbose {at}",
        "  spanlab run -- python your_agent.py",
        "  spanlab init",
    )


@contextmanager
def _client(model: str | None) -> Iterator[tuple[OpenAI, str]]:
    """The demo's spans are not for the user's collector, and the scripted model needs none of the user's settings."""
    before = dict(os.environ)
    for name in [name for name in before if name.startswith(("OTEL_", "TRACEPARENT", "SPANLAB_WORKFLOW"))]:
        del os.environ[name]
    try:
        if model:
            base_url, key, name = openai_endpoint(model)
            yield OpenAI(base_url=base_url, api_key=key), name
        else:
            with scripted_model() as base_url:
                os.environ.update(OPENAI_BASE_URL=base_url, OPENAI_API_KEY="scripted", no_proxy="127.0.0.1")
                yield OpenAI(), MODEL
    finally:
        sdk.reset()
        os.environ.clear()
        os.environ.update(before)


def _short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
