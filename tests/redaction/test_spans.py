from dataclasses import replace

from spanlab.model import Batch, Event, Link, LogRecord, RawSpan, Resource, Scope
from spanlab.redaction import Redactor

KEY = "sk-proj-" + "Zx9Kq2Lm8Nv4Bt7Rw1Yc5Hd3"
CLEAN = RawSpan("a" * 32, "b" * 16, None, "chat", 1, 2, {"gen_ai.usage.input_tokens": 5, "note": "my password is safe"})


def everywhere(text):
    fields = {"a": {"b": [text]}}
    resource, scope = Resource(fields), Scope(text, "1", fields)
    span = replace(
        CLEAN,
        name=f"call {text}",
        attributes=fields,
        resource=resource,
        scope=scope,
        status_message=text,
        events=(Event(text, 1, fields),),
        links=(Link("c" * 32, "d" * 16, fields),),
    )
    log = LogRecord("a" * 32, "b" * 16, 1, text, fields, fields, resource, scope)
    return Batch([*[CLEAN] * 300, span, replace(CLEAN, resource=resource)], [log])


def test_every_part_of_a_span_and_a_log_is_redacted():
    assert Redactor().batch(everywhere(KEY)) == everywhere("[REDACTED:api-key]")


def test_clean_spans_are_the_same_objects_and_a_resource_stays_shared():
    spans = Redactor().batch(everywhere(KEY)).spans
    assert spans[0] is CLEAN
    assert spans[-1].resource is spans[-2].resource


def test_without_content_the_model_and_the_usage_stay():
    span = replace(
        CLEAN,
        attributes={
            "gen_ai.input.messages": "[]",
            "gen_ai.prompt.name": "greeting",
            "input.value": "hi",
            "input.mime_type": "text/plain",
            "request_data": '{"model": "m", "messages": ["hi"], "temperature": 0}',
            "mlflow.spanInputs": '{"model": "a car"}',
            "user.id": "7",
        },
        events=(Event("gen_ai.user.message", 1, {"content": "hi", "role": "user"}),),
    )
    log = LogRecord("a" * 32, "b" * 16, 1, "gen_ai.choice", {"message": "hi"}, {"gen_ai.output.messages": []})
    batch = Redactor(capture_content=False).batch(Batch([span], [log]))
    assert batch.spans[0].attributes == {
        "gen_ai.prompt.name": "greeting",
        "input.mime_type": "text/plain",
        "request_data": '{"model":"m","temperature":0,"messages":[]}',
        "user.id": "7",
    }
    assert batch.spans[0].events == (Event("gen_ai.user.message", 1, {"role": "user"}),)
    assert batch.logs == [replace(log, body=None, attributes={})]
