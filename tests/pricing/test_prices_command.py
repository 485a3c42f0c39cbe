import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from spanlab.config import home_folder
from spanlab.pricing import openrouter

MODELS = {
    "data": [
        {
            "id": "acme/new",
            "context_length": 8000,
            "pricing": {"prompt": "0.0000002", "completion": "0.000001", "input_cache_read": "0.00000005"},
        },
        {"id": "acme/router", "pricing": {"prompt": "-1", "completion": "-1"}},
        {"id": "acme/\x1b[2Jodd", "pricing": {"prompt": "nan", "completion": []}},
        "not a model",
    ]
}


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            listening.seen.append((self.path, self.headers.get("Authorization")))
            self.send_response(listening.status)
            self.end_headers()
            self.wfile.write(listening.later if "?" in self.path else listening.body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.seen, listening.status, listening.body = [], 200, json.dumps(MODELS).encode()
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENROUTER_BASE_URL", f"http://127.0.0.1:{listening.server_port}/api/v1")
        monkeypatch.setenv("OPENROUTER_API_KEY", "not-to-be-sent")
        yield listening
        listening.shutdown()


def rows(cli, *words):
    result = cli("prices", "--format", "json", *words)
    assert result.exit_code == 0
    return json.loads(result.stdout)


def test_search_is_offline_and_shows_own_prices_first(cli, project, server):
    (project / "spanlab.toml").write_text('[prices."gpt-4o-mini-ours"]\ninput = 1\noutput = 2\n')
    found = rows(cli, "--search", "GPT-4o-mini")
    assert (found[0]["model"], found[0]["input"], found[0]["source"]) == ("gpt-4o-mini-ours", 1, "configuration")
    assert {
        "provider": "openai",
        "model": "gpt-4o-mini",
        "input": 0.15,
        "output": 0.6,
        "cache_read": 0.075,
        "cache_write": None,
        "context_window": 128000,
        "varies": False,
        "source": "bundled",
    } in found
    assert server.seen == []


def test_no_match_says_how_to_set_a_price(cli):
    result = cli("prices", "--search", "no-such-model")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "[prices" in result.stderr


def test_the_live_list_is_kept_for_an_hour(cli, server):
    found = {row["model"]: row for row in rows(cli, "--refresh", "--search", "openrouter:")}
    assert [found["acme/new"][key] for key in ("input", "output", "cache_read", "source")] == [0.2, 1, 0.05, "live"]
    assert (len(found), found["acme/router"]["input"]) == (3, None)
    assert "\x1b" not in cli("prices", "--refresh", "--search", "acme/").stdout
    assert len(rows(cli, "--search", "acme/")) == 3
    assert server.seen == [("/api/v1/models", None)]

    os.utime(home_folder() / "openrouter-prices.json", (time.time() - 3601,) * 2)
    assert rows(cli, "--search", "acme/") == []
    assert len(rows(cli, "--refresh", "--search", "acme/")) == 3
    assert len(server.seen) == 2


def test_every_page_of_the_live_list_is_fetched(cli, server):
    server.body = json.dumps(MODELS | {"links": {"next": "/api/v1/models?offset=4&limit=4"}}).encode()
    server.later = json.dumps({"data": [{"id": "acme/last"}], "links": {"next": None}}).encode()
    assert len(rows(cli, "--refresh", "--search", "acme/")) == len(rows(cli, "--search", "acme/")) == 4
    assert [path for path, _ in server.seen] == ["/api/v1/models", "/api/v1/models?offset=4&limit=4"]


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (503, b"", "it answered 503"),
        (200, b"<html>", "not a list of models"),
        (200, b'{"data": []}', "not a list of models"),
        (200, b" " * 2000, "its answer is over"),
    ],
)
def test_a_failed_refresh_falls_back_and_says_why(cli, server, monkeypatch, status, body, reason):
    monkeypatch.setattr(openrouter, "MAX_BYTES", 1000)
    server.status, server.body = status, body
    result = cli("prices", "--refresh", "--search", "openrouter:openai/gpt-4o-mini", "--format", "json")
    assert (result.exit_code, {row["source"] for row in json.loads(result.stdout)}) == (0, {"bundled"})
    assert reason in result.stderr
    assert not home_folder().exists()
