from collections import Counter

import pytest

from spanlab.redaction import Redactor
from spanlab.store import to_spans
from tests.support import corpus

CONTENT = ("last_user", "output_text", "system", "tool_result")


@pytest.mark.parametrize("name", corpus.names())
def test_a_real_recording_has_no_secret_and_hides_its_content_on_request(name):
    batch = corpus.batch(name)
    assert list(Redactor().batch(batch).spans) == list(batch.spans)

    hidden = Redactor(capture_content=False).batch(batch)
    said = {span[key][:24] for span in corpus.expected(name)["spans"] for key in CONTENT if span.get(key)}
    left = repr(
        [(s.name, s.attributes, s.events) for s in hidden.spans] + [(g.body, g.attributes) for g in hidden.logs]
    )
    assert [text for text in said if text in left] == []

    def facts(spans):
        return Counter((s.kind, s.model, s.input_tokens, s.output_tokens, s.cost_usd) for s in spans if s.is_model_call)

    spans = to_spans(hidden)
    assert facts(spans) == facts(to_spans(batch))
    assert not any(span.content_captured for span in spans)
