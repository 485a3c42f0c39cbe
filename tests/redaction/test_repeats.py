"""Long text that a batch repeats is scanned once, which must never let a secret by."""

import pytest

from spanlab.model import Batch
from spanlab.redaction import Redactor
from tests.support.spans import span

KEY = "sk-proj-Zx9Kq2Lm8Nv4Bt7Rw1Yc5Hd3Fg6Js0Pa"
PROSE = "Be helpful. " * 100
HARMLESS = {"text": PROSE + "." * len(KEY), "value": "x1" * 400}


@pytest.mark.parametrize(
    ("attributes", "secret"),
    [
        ({"text": PROSE + KEY}, KEY),
        ({**HARMLESS, "note": KEY}, KEY),
        ({"password": HARMLESS["value"]}, HARMLESS["value"]),
        ({"name": "password", "value": HARMLESS["value"]}, HARMLESS["value"]),
    ],
    ids=["same length", "beside cleared text", "under another name", "named by a neighbour"],
)
def test_every_repeat_of_a_secret_is_replaced(attributes, secret):
    spans = [span("step", id=str(n), attributes=HARMLESS if n < 40 else attributes) for n in range(80)]
    clean = Redactor().batch(Batch(spans)).spans

    assert clean == [Redactor().batch(Batch([one])).spans[0] for one in spans]
    assert clean[:40] == spans[:40]
    assert secret not in repr(clean[40:])
