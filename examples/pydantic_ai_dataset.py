"""Turn a Pydantic AI agent's runs into a dataset, and run that under plain pydantic-evals.

TestModel stands in for a real model, so no key is needed.
"""

from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
from pydantic_evals import Dataset
from pydantic_evals.evaluators import EqualsExpected

import spanlab
from spanlab.exporters import DatasetExporter

cases = DatasetExporter()
spanlab.instrument(exporters=[cases])
Agent.instrument_all()

agent = Agent(TestModel(custom_output_text="Take an umbrella."), instructions="You give travel advice.")


@agent.tool_plain
def weather(city: str) -> str:
    """Today's weather in a city."""
    return "rain"


async def answer(question: str) -> str:
    return (await agent.run(question)).output


for question in ("What should I pack for Oslo?", "What should I pack for Bergen?"):
    agent.run_sync(question)
spanlab.flush()
cases.to_dataset(name="packing").to_file("packing.yaml")

dataset = Dataset[str, str, dict].from_file("packing.yaml")
dataset.add_evaluator(EqualsExpected())
report = dataset.evaluate_sync(answer, progress=False)
print(f"{len(report.cases)} cases in packing.yaml, {report.averages().assertions:.0%} passed")
