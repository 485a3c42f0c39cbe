"""An agent that handles a planted key and hostile text at every step."""

from contextlib import suppress

import openai

import spanlab
from tests.faults.texts import HOSTILE, key, planted, shapeless


@spanlab.tool
def look_up(order, api_key=None):
    return {"note": planted("result"), planted("field"): [key("nested")], "password": shapeless("named")}


@spanlab.tool(name=HOSTILE)
def refund(order):
    raise ValueError(planted("exception"))


def ask(question, **options):
    messages = [{"role": "system", "content": planted("system")}, {"role": "user", "content": question}]
    extras = {"extra_headers": {"X-Secret": shapeless("header")}, "extra_query": {"api-key": shapeless("query")}}
    with openai.OpenAI(max_retries=0) as client:
        reply = client.chat.completions.create(messages=messages, user=key("user"), **extras, **options)
        return list(reply) if options.get("stream") else reply.choices[0].message.content


@spanlab.agent
def answer(question):
    look_up(planted("argument"), api_key=shapeless("keyword"))
    with suppress(ValueError):
        refund(7)
    return ask(question, model="gpt-5-mini")


def echo(question):
    return f"{question} {planted('candidate')}"


def crash(question):
    raise RuntimeError(planted("crash"))


if __name__ == "__main__":
    from spanlab.exporters import DatasetExporter, JSONLExporter, WorkflowExporter

    cases, workflow = DatasetExporter(), WorkflowExporter()
    spanlab.instrument(exporters=[JSONLExporter("runs.jsonl"), cases, workflow])
    spanlab.on_tool_end(lambda span: crash(""))
    with spanlab.context(tags=[planted("tag")], conversation=planted("conversation")):
        answer(planted("question"))
    with spanlab.trace(planted("name"), metadata={"note": planted("metadata")}) as span:
        span.set_attribute("url.full", f"https://me:{shapeless('url')}@127.0.0.1/?api_key={shapeless('url')}")
        span.add_event(planted("event"), {"note": planted("eventnote")})
        spanlab.interrupt(planted("interrupt"))
        ask("Streamed", model=planted("model"), stream=True)
        with suppress(openai.APIError):
            ask("Refuse", model="gpt-5-mini")
    spanlab.flush()
    workflow.save("workflow.json")
    cases.to_dataset(name="shop").to_file("captured.yaml")
