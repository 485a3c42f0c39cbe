"""A scripted provider that the environment points to, and a judge that reads what it is shown."""

import re

import pytest

import spanlab.sdk
from tests.support.provider import Provider

PRICES = '[prices."*"]\ninput = 1.0\noutput = 2.0\n'
"""Makes one scripted call cost $0.000022."""


@pytest.fixture(name="provider")
def provider_fixture(monkeypatch):
    with Provider(default='{"reason": "Right.", "score": 9}') as running:
        for name, value in (running.environment | {"SPANLAB_JUDGE": "referee"}).items():
            monkeypatch.setenv(name, value)
        yield running
    spanlab.sdk.reset()


def sections(request):
    """What a judge's request shows, by section."""
    material = request.json["messages"][1]["content"]
    return {name: text for name, _, text in re.findall(r"<(\w+)-(\w+)>\n(.*?)\n</\1-\2>", material, re.DOTALL)}
