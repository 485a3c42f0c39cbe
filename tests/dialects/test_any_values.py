"""Real spans with their values replaced, which reaches far more of each dialect than random attributes would."""

import json
import random
from dataclasses import astuple, replace

import orjson
import pytest

from spanlab.dialects import read_span
from spanlab.dialects.reader import build_span
from spanlab.model import KINDS, RawSpan, as_text
from tests.support import corpus

ODD = [
    *(None, True, 0, -1, 2**63 - 1, 1.5, float("nan"), float("inf"), b"\xff", "", " ", "x", "-", "7", "null", "NaN"),
    *("[", "{", '"', "[]", "{}", "[[]]", "[{}]", "[null]", '"\\ud800"', '{"a": NaN}', "{'a': {1}}", "http://[", "\0"),
    *([], {}, [[]], [{}], [None], ["a", "b"], [1, 2], [["user", {}]], {"type": []}, {"role": [], "parts": [[]]}),
]


def damaged(value, chance):
    """The value with one thing in it replaced, which may be inside JSON text."""
    if chance.random() < 0.85:
        if isinstance(value, str) and value[:1] in "[{":
            try:
                return json.dumps(damaged(json.loads(value), chance), default=str)
            except ValueError:
                return value[: len(value) // 2]
        if isinstance(value, dict) and value:
            key = chance.choice(list(value))
            rest = {name: item for name, item in value.items() if name != key}
            return rest if chance.random() < 0.1 else {**value, key: damaged(value[key], chance)}
        if isinstance(value, list) and value:
            at = chance.randrange(len(value))
            return [*value[:at], damaged(value[at], chance), *value[at + 1 :]]
    return chance.choice(ODD)


def damaged_attributes(attributes, chance):
    return {key: damaged(value, chance) if chance.random() < 0.25 else value for key, value in attributes.items()}


def check_recording(name, seed, rounds):
    chance, batch = random.Random(seed), corpus.batch(name)
    for _ in range(rounds):
        raw = chance.choice(batch.spans)
        logs = [replace(log, body=damaged(log.body, chance)) for log in batch.logs if log.span_id == raw.span_id]
        raw = replace(
            raw,
            attributes=damaged_attributes(raw.attributes, chance),
            events=tuple(replace(each, attributes=damaged_attributes(each.attributes, chance)) for each in raw.events),
            dropped_attributes=chance.choice([0, 0, 0, 3]),
        )
        # Without the guard in `read_span`, which would hide a failure.
        span = build_span(raw, logs)
        assert span.kind in KINDS
        assert all(n is None or (type(n) is int and 0 <= n < 2**40) for n in astuple(span.usage))
        texts = span.error, span.model, span.response_model, span.provider, span.endpoint, span.response_id
        texts += span.finish_reason, span.tool_call_id, span.conversation, span.interrupt, span.system, *span.tags
        assert all(text is None or type(text) is str for text in (*texts, span.name, span.step))
        assert span.cost_usd is None or span.cost_usd >= 0
        as_text([span.input, span.output, [message.text for message in span.messages]]).encode()


@pytest.mark.parametrize("name", [name for name in corpus.recordings() if "overflow" not in name])
def test_no_value_breaks_a_dialect(name):
    check_recording(name, seed=name, rounds=150)


def test_a_value_too_deep_to_write_back_stays_text():
    deep = "[" * 900 + "]" * 900
    attributes = {"gen_ai.tool.name": "t", "gen_ai.tool.call.result": deep}
    span = read_span(RawSpan("a" * 32, "b" * 16, None, "t", 0, 1, attributes))
    assert orjson.loads(orjson.dumps(span.output)) == deep
