import random
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from spanlab.model import ModelPrice, Usage
from spanlab.pricing import Prices
from spanlab.pricing.bundled import Schedule

NOW = 1_790_000_000 * 10**9
MILLION = Usage(1_000_000, 0)


def cost(model, usage=MILLION, custom=None, **where):
    return Prices(custom or {}).cost(usage, model=model, time_ns=NOW, **where)


def test_our_sums_agree_with_genai_prices_on_every_model():
    chance, compared = random.Random(1), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            sent, seconds = chance.choice([900, 200_000, 200_001, 600_000]), chance.randrange(17 * 10**8, 18 * 10**8)
            if (rates := Schedule(model).rates(seconds * 10**9, sent)) is None:
                continue
            theirs = genai_prices.Usage(
                input_tokens=sent, output_tokens=70, cache_read_tokens=300, cache_write_tokens=200
            )
            price = model.calc_price(theirs, provider, genai_request_timestamp=datetime.fromtimestamp(seconds, UTC))
            assert rates.cost(Usage(sent, 70, 300, 200)) == pytest.approx(float(price.total_price)), model.id
            compared += 1
    assert compared > 2000


@pytest.mark.parametrize(
    ("model", "where"),
    [
        ("gpt-4o-mini", {}),
        ("gpt-4o-mini-2031-01-01", {}),
        ("GPT-4o-mini-2024-07-18", {"provider": "openai", "endpoint": "api.openai.com"}),
        ("gpt-4o-mini", {"provider": "openai", "endpoint": "127.0.0.1"}),
        ("openai/gpt-4o-mini", {"provider": "some-framework"}),
        ("openai/gpt-4o-mini", {"provider": "openai", "endpoint": "openrouter.ai"}),
        ("my-deployment", {"provider": "azure.ai.openai", "response_model": "gpt-4o-mini"}),
    ],
)
def test_one_model_by_its_many_names(model, where):
    assert cost(model, **where) == 0.15


def test_the_endpoint_outranks_the_clients_name():
    at_groq = cost("llama-3.3-70b-versatile", provider="groq")
    assert at_groq
    assert cost("llama-3.3-70b-versatile", provider="openai", endpoint="api.groq.com") == at_groq


@pytest.mark.parametrize(
    ("model", "usage", "where"),
    [
        ("our-own-model", MILLION, {}),
        (None, MILLION, {}),
        ("gpt-4o-mini", Usage(), {}),
        ("gpt-4o-mini", Usage(10, None), {}),
        ("deepseek-chat", MILLION, {"provider": "ollama"}),
        ("deepseek-chat", MILLION, {"provider": "openai", "endpoint": "localhost"}),
    ],
)
def test_unknown_is_never_zero(model, usage, where):
    assert cost(model, usage, **where) is None


def test_an_embedding_needs_no_output_count():
    assert cost("text-embedding-3-small", Usage(1_000_000)) == 0.02


def test_own_prices_come_first_and_the_closest_name_wins():
    custom = {
        "gpt-4o-mini": ModelPrice(1),
        "llama*": ModelPrice(2),
        "Llama3*": ModelPrice(3),
        "vllm:llama3": ModelPrice(0),
    }
    assert cost("gpt-4o-mini", custom=custom, response_model="gpt-4o-mini-2024-07-18") == 1
    assert [cost(name, custom=custom) for name in ("llama2", "llama3:8b")] == [2, 3]
    assert cost("llama3", custom=custom, provider="vllm") == 0


def test_cached_tokens_cost_as_input_unless_they_have_a_price():
    usage = Usage(1_000_000, 100_000, 500_000, 100_000)
    assert cost("m", usage, {"m": ModelPrice(2, 10)}) == 3
    assert cost("m", usage, {"m": ModelPrice(2, 10, cache_read=0.2, cache_write=2.5)}) == 2.15
