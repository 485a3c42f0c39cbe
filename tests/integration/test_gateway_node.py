"""The official Node client, through the gateway."""

import base64
import json
import os
import subprocess

from tests.support.components import npm_folder
from tests.support.gateway import Gateway, stored_spans
from tests.support.provider import Provider, Turn

PROGRAM = """
import OpenAI from "openai";

const sent = [], received = [];
const client = new OpenAI({ fetch: (url, init) => (sent.push(init.body), fetch(url, init)) });
const messages = [{ role: "user", content: "Rain in Bø? \\ud83c" }];
for (const stream of [false, true]) {
  for (const call of [
    () => client.chat.completions.create({ model: "gpt-4o-mini", messages, stream }),
    () => client.responses.create({ model: "gpt-4o-mini", input: messages, stream }),
  ]) {
    received.push(Buffer.from(await (await call().asResponse()).arrayBuffer()).toString("base64"));
  }
}
const weather = { name: "weather", parameters: {}, function: () => "rain" };
const run = client.chat.completions.runTools({
  model: "gpt-4o-mini", messages, stream: true, tools: [{ type: "function", function: weather }],
});
console.log(JSON.stringify({ answer: await run.finalContent(), sent, received }));
"""


def test_bodies_are_byte_identical_and_a_tool_loop_is_one_trace():
    plain = "It rains in Bø ☔"
    script = [Turn(plain, gzip=True), plain, plain, plain, Turn(tools=[("weather", {"city": "Bø"})]), "Take a coat."]
    with Provider(*script) as provider, Gateway("--upstream", provider.url) as gateway:
        printed = subprocess.check_output(
            ["node", "--input-type=module", "--eval", PROGRAM],
            cwd=npm_folder("openai", "openai"),
            env=os.environ | provider.environment | {"OPENAI_BASE_URL": gateway.url},
        )
    result = json.loads(printed)
    assert result["answer"] == "Take a coat."
    assert [body.encode() for body in result["sent"]] == [request.body for request in provider.requests]
    assert [base64.b64decode(body) for body in result["received"]] == [
        request.sent for request in provider.requests[:4]
    ]
    spans = stored_spans(8)
    assert [span.output for span in spans] == [*[plain] * 4, "Take a coat.", None, "rain", "Take a coat."]
    assert spans[0].input.startswith("Rain in Bø?")
    assert len({span.trace_id for span in spans[4:]}) == 1
