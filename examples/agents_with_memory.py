"""Several agents that share a memory, traced into the store and gathered as one workflow.

A plain function stands in for the model, so no key is needed.
"""

import asyncio

import spanlab
from spanlab.exporters import WorkflowExporter

workflow = WorkflowExporter()
spanlab.instrument(exporters=[workflow])


class Notebook:
    def __init__(self) -> None:
        self.notes: dict[str, str] = {}

    @spanlab.memory("write")
    def save(self, topic: str, note: str) -> None:
        self.notes[topic] = note

    @spanlab.memory("read")
    def recall(self) -> list[str]:
        return [self.notes[topic] for topic in sorted(self.notes)]


@spanlab.tool
async def search(topic: str) -> str:
    await asyncio.sleep(0.01)
    return {"moon": "The moon pulls the sea.", "sun": "The sun pulls about half as hard."}[topic]


@spanlab.llm(model="scripted")
def summarise(prompt: str) -> str:
    return prompt.removeprefix("Summarise: ")


@spanlab.agent(name="Researcher")
class Researcher:
    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook

    async def study(self, topic: str) -> None:
        self.notebook.save(topic, await search(topic))


@spanlab.agent(name="Writer", id="writer")
def write(notebook: Notebook) -> str:
    return summarise("Summarise: " + " ".join(notebook.recall()))


@spanlab.agent(name="Editor", id="editor")
async def edit(topics: list[str]) -> str:
    notebook = Notebook()
    await asyncio.gather(*(Researcher(notebook).study(topic) for topic in topics))
    return write(notebook)


with spanlab.context(tags=["tides"], conversation="c-1"):
    print(asyncio.run(edit(["moon", "sun"])))

for agent in workflow.workflow()["agents"]:
    print(agent["agent_id"], *(step["type"] for step in agent["steps"]))
workflow.save("workflow.json")
print("Wrote workflow.json. Next: spanlab traces")
