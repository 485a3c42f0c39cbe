from dataclasses import replace

from tests.real_model.test_tracing import MESSAGES, ask
from tests.support.gateway import Gateway, stored_spans
from tests.support.model_calls import APIS


def test_in_front_of_the_real_model(local_model):
    expected = []
    with Gateway("--upstream", local_model.url) as gateway:
        for api in APIS:
            for stream in (False, True):
                before = local_model.tokens_written()
                text = ask(replace(local_model, root=gateway.root), api, stream)
                assert "Paris" in text
                expected.append((text, local_model.prompt_tokens(MESSAGES), local_model.tokens_written() - before))
    assert [(span.output, span.input_tokens, span.output_tokens) for span in stored_spans(6)] == expected
