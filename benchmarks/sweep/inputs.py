"""The stores of the sweep: a help desk's runs in three dialects, with errors, tags, sessions and repeated calls."""

import base64
import itertools
import json
import random
from collections.abc import Iterator
from functools import cache

from spanlab.model import RawSpan, Resource, Scope
from spanlab.model.raw import STATUS_ERROR

RESOURCE = Resource({"service.name": "help-desk", "deployment.environment.name": "staging"})
SCOPES = {
    "openinference": Scope("openinference.instrumentation.openai", "0.1.40"),
    "vercel": Scope("ai"),
    "genai": Scope("help.desk", "2.3"),
}
MODELS = ("claude-haiku-4-5", "gpt-5-mini", "gemini-2.5-flash", "in-house-7b")
TOOLS = ("find_invoice", "reset_password", "search_manual", "open_ticket", "check_outage", "send_mail")
FAILURES = ("TimeoutError: no answer after {} ms", "KeyError: 'account-{}'", "HTTP 503 from billing-{}")
COMMON_WORD = "invoice"
START_NS, SECOND = 1_780_000_000 * 10**9, 10**9


def desk(spans: int) -> Iterator[RawSpan]:
    """Runs of ten spans, half a minute apart. Four in a row make a session."""
    runs = (Run(number, session=f"session-{number // 4}").spans(steps=9) for number in itertools.count())
    return itertools.islice(itertools.chain.from_iterable(runs), spans)


def long_traces(spans: int = 10_000) -> Iterator[RawSpan]:
    """Two, so that one can be compared with the other. The agent keeps only its last few messages."""
    for number in (0, 1):
        yield from Run(number, dialect="openinference", session="session-0", window=4).spans(steps=spans - 1)


def conversation(turns: int = 200) -> Iterator[RawSpan]:
    """A trace a turn. Each call repeats all that was said before."""
    history = []
    for number in range(turns):
        yield from Run(number, dialect="openinference", session="session-0", history=history).spans(steps=3)


def images(runs: int = 5, size: int = 5_000_000) -> Iterator[RawSpan]:
    """Each run's two calls both hold its image."""
    for number in range(runs):
        picture = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(number).randbytes(size)).decode()
        yield from Run(number, dialect="genai", session=f"session-{number // 4}", image=picture).spans(steps=3)


@cache
def _sentences():
    """Made-up words, some of them not ASCII, as unevenly frequent as a language's."""
    rng = random.Random(41)
    syllables = [a + b for a in "bdfgklmnprstvz" for b in ("a", "e", "i", "o", "u", "en", "ar", "ö")]
    words = [COMMON_WORD, "支払い", *("".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(30_000))]
    weights = list(itertools.accumulate(1 / rank for rank in range(20, 20 + len(words))))
    return [" ".join(rng.choices(words, cum_weights=weights, k=rng.randint(6, 16))) + "." for _ in range(20_000)]


class Run:
    """One trace: model calls and tool calls in turn, then their agent."""

    def __init__(self, number, *, dialect=None, session=None, history=None, window=None, image=None):
        self.rng = rng = random.Random(f"sweep {number}")
        self.number, self.session, self.window, self.image = number, session, window, image
        self.dialect = dialect or rng.choice(list(SCOPES))
        self.history = [] if history is None else history
        self.trace_id, self.root = rng.randbytes(16).hex(), rng.randbytes(8).hex()
        self.model, self.tags = rng.choice(MODELS), [rng.choice(("web", "mail", "phone")), f"team-{number % 12}"]
        self.start = START_NS + number * 30 * SECOND
        self.system = " ".join(_sentences()[:12])

    def spans(self, steps):
        question, answer = f"{self._text(2)} Ticket t{self.number}.", ""
        self.history.append(("user", question))
        for step in range(steps):
            if step % 2:
                yield self._tool(step)
            elif step == 8 and steps == 9 and self.number % 5 == 0:
                yield self._call(step - 2, answer, self.history[:-2], again=True)
            else:
                answer = self._text(3)
                yield self._call(step, answer, self.history[-self.window :] if self.window else self.history)
                self.history.append(("assistant", answer))
        attributes = {"openinference.span.kind": "AGENT", "input.value": question, "output.value": answer}
        error = self._failure() if self.number % 14 == 3 else ""
        times = self.start, self.start + (steps + 1) * SECOND
        yield self._span(self.root, None, "help desk", times, "openinference", attributes, error)

    def _text(self, sentences):
        return " ".join(self.rng.choices(_sentences(), k=sentences))

    def _failure(self):
        return self.rng.choice(FAILURES).format(self.rng.randrange(10_000))

    def _span(self, span_id, parent, name, times, dialect, attributes, error=""):
        attributes["spanlab.tags"] = self.tags
        if self.session:
            attributes["session.id"] = self.session
        status = {"status": STATUS_ERROR, "status_message": error} if error else {}
        return RawSpan(self.trace_id, span_id, parent, name, *times, attributes, RESOURCE, SCOPES[dialect], **status)

    def _step(self, step, name, attributes, error=""):
        start = self.start + step * SECOND + self.rng.randrange(10**8)
        times = start, start + self.rng.randrange(10**7, 8 * 10**8)
        return self._span(self.rng.randbytes(8).hex(), self.root, name, times, self.dialect, attributes, error)

    def _tool(self, step):
        name, error = self.rng.choice(TOOLS), self._failure() if self.rng.random() < 0.04 else ""
        given = json.dumps({"account": self.rng.randrange(10**6), "query": self._text(1)})
        result = json.dumps({"rows": [self._text(1) for _ in range(4)]})
        self.history.append(("user", error or result))
        attributes = {
            "openinference": {"openinference.span.kind": "TOOL", "tool.name": name, "input.value": given},
            "vercel": {"ai.operationId": "ai.toolCall", "ai.toolCall.name": name, "ai.toolCall.args": given},
            "genai": {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name},
        }[self.dialect]
        if self.dialect == "genai":
            attributes["gen_ai.tool.call.arguments"] = given
        if not error:
            key = {"openinference": "output.value", "vercel": "ai.toolCall.result", "genai": "gen_ai.tool.call.result"}
            attributes[key[self.dialect]] = result
        return self._step(step, name, attributes, error)

    def _call(self, step, answer, history, again=False):
        """With `again`, the call before as a second instrumentation records it, inside the first one's span."""
        used = (len(self.system) + sum(len(text) for _, text in history)) // 4, len(answer) // 4
        if again:
            outer, attributes = self.last_call, self._genai(history, answer, used)
            times = outer.start_ns + 1000, outer.end_ns - 1000
            return self._span(self.rng.randbytes(8).hex(), outer.span_id, "chat", times, "genai", attributes)
        self.last_call = self._step(step, "ask the model", getattr(self, f"_{self.dialect}")(history, answer, used))
        return self.last_call

    def _openinference(self, history, answer, used):
        attributes = {
            "openinference.span.kind": "LLM",
            "llm.model_name": self.model,
            "llm.invocation_parameters": json.dumps({"model": self.model, "temperature": 0.7}),
            "llm.token_count.prompt": used[0],
            "llm.token_count.completion": used[1],
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": answer,
        }
        for index, (role, text) in enumerate([("system", self.system), *history]):
            attributes[f"llm.input_messages.{index}.message.role"] = role
            attributes[f"llm.input_messages.{index}.message.content"] = text
        return attributes

    def _vercel(self, history, answer, used):
        said = [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in history]
        return {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.model.id": self.model,
            "ai.prompt.messages": json.dumps([{"role": "system", "content": self.system}, *said]),
            "ai.response.text": answer,
            "ai.response.finishReason": "stop",
            "ai.usage.inputTokens": used[0],
            "ai.usage.outputTokens": used[1],
        }

    def _genai(self, history, answer, used):
        said = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in history]
        if self.image:
            picture = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": self.image}
            said[0]["parts"].append(picture)
        reply = {"role": "assistant", "parts": [{"type": "text", "content": answer}], "finish_reason": "stop"}
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": self.model,
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": self.system}]),
            "gen_ai.input.messages": json.dumps(said),
            "gen_ai.output.messages": json.dumps([reply]),
            "gen_ai.usage.input_tokens": used[0],
            "gen_ai.usage.output_tokens": used[1],
        }
